//! The products and the attention that take most of a model's time, at the sizes of a typical step.

use std::collections::HashSet;

use crate::design::{Design, FlowKind, HeadDesign};
use crate::kernels::Mask;
use crate::kernels::check::Case;

/// About what a short instruction takes, with its template.
const TEXT_TOKENS: usize = 32;

/// Each task comes once.
pub fn cases(design: &Design) -> Vec<Case> {
    let product = |rows: usize| move |[inputs, outputs]: [usize; 2]| Case::Product { rows, inputs, outputs };
    let images = design.knobs.cameras + design.masked_images(design.knobs.cameras);
    let (language, keys) = (&design.language.sizes, design.positions_beyond_text() + TEXT_TOKENS);
    let mut cases = Vec::new();
    for (_, tower) in &design.vision.towers {
        cases.extend(tower.matrices().map(product(images * tower.patches_per_side().pow(2))));
    }
    match &design.head {
        HeadDesign::Tokens { .. } => {
            cases.extend(language.matrices().into_iter().map(product(keys - design.knobs.action_tokens)));
            cases.push(Case::Attention {
                sequences: 1,
                heads: language.heads,
                mask: Mask::causal(keys - 1..keys),
            });
        }
        HeadDesign::Regression => cases.extend(language.matrices().into_iter().map(product(keys))),
        HeadDesign::Flow(flow) => {
            // pi0's expert takes the state as one more row.
            let rows = design.knobs.chunk + usize::from(flow.kind == FlowKind::Pi0);
            cases.extend(language.matrices().into_iter().map(product(keys - rows)));
            cases.extend(flow.expert.matrices().into_iter().map(product(rows)));
            let mask = Mask::causal(keys - rows..keys).with_block(0..rows, keys);
            cases.push(Case::Attention { sequences: 1, heads: flow.expert.heads, mask });
        }
    }
    let mut tasks = HashSet::new();
    cases.retain(|case| case.task().is_some_and(|task| tasks.insert(task)));
    cases
}
