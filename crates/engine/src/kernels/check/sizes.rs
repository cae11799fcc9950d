//! The sizes at which the kernels are checked. No buffer is above 128 MiB, which every adapter allows.

use super::Case;
use crate::kernels::{Heads, Mask};

const LLAMA: Heads = Heads { query: 32, key_value: 32, size: 128 };
const GEMMA: Heads = Heads { query: 8, key_value: 1, size: 256 };
const SMOLLM: Heads = Heads { query: 15, key_value: 5, size: 64 };
const SIGLIP: Heads = Heads { query: 16, key_value: 16, size: 72 };

/// Small cases that meet every kernel of a model with these heads. Only a head's size can change a kernel.
pub fn quick_cases(model_heads: &[Heads]) -> Vec<Case> {
    let mut cases = vec![
        Case::Product { rows: 1, inputs: 1100, outputs: 70 },
        Case::Product { rows: 51, inputs: 600, outputs: 70 },
        Case::Product { rows: 140, inputs: 200, outputs: 280 },
        Case::Activations { rows: 1, width: 50 },
        Case::Activations { rows: 3, width: 50 },
        Case::Norm { rows: 3, width: 301 },
        Case::Norm { rows: 1, width: 1100 },
        Case::BestToken { vocabulary: 1000 },
        Case::Copies { side: 4, factor: 2, width: 5 },
    ];
    for (index, &Heads { size, .. }) in model_heads.iter().enumerate() {
        if model_heads[..index].iter().any(|earlier| earlier.size == size) {
            continue;
        }
        let heads = Heads { query: 4, key_value: 2, size };
        cases.push(Case::Rope { tokens: 3, heads: Heads { size: size.next_multiple_of(2), ..heads } });
        cases.extend(under_each_mask(heads, 300));
    }
    cases
}

/// A decoded token, a chunk of actions, a padded prompt, and two cameras.
fn under_each_mask(heads: Heads, keys: usize) -> [Case; 4] {
    let padding = keys / 3..keys / 2;
    let masks = [
        (1, Mask::causal(keys - 1..keys)),
        (1, Mask::causal(keys - 19..keys).with_block(1..19, keys).with_padding(padding)),
        (1, Mask::causal(0..70).with_block(0..40, 40).with_padding(30..40)),
        (2, Mask::bidirectional(21)),
    ];
    masks.map(|(sequences, mask)| Case::Attention { sequences, heads, mask })
}

/// Most of these sizes fit no tile and no vector.
pub fn small_cases() -> Vec<Case> {
    let heads = [(1, 1, 2), (6, 2, 10), (2, 1, 48), (2, 1, 256), (2, 1, 266)]
        .map(|(query, key_value, size)| Heads { query, key_value, size });
    let mut cases = quick_cases(&heads);
    let products = [(1, 1, 1), (1, 603, 277), (2, 7, 17), (13, 1601, 33), (205, 530, 419), (1301, 9, 600)];
    cases.extend(products.map(|(rows, inputs, outputs)| Case::Product { rows, inputs, outputs }));
    cases.extend([
        Case::Norm { rows: 1, width: 7 },
        Case::Norm { rows: 1, width: 601 },
        Case::Norm { rows: 3, width: 1100 },
        Case::Norm { rows: 401, width: 139 },
        Case::Activations { rows: 67, width: 139 },
        Case::BestToken { vocabulary: 5 },
        Case::Copies { side: 9, factor: 3, width: 7 },
    ]);
    cases
}

/// Those of OpenVLA, pi0 and SmolVLA. The widest matrices keep their depth, and lose some outputs.
pub fn real_cases() -> Vec<Case> {
    let products = [
        (1, 4096, 4096),
        (1, 11_008, 2048),
        (1, 960, 32_064),
        (287, 4096, 4096),
        (287, 11_008, 1024),
        (256, 588, 1152),
        (768, 1152, 4304),
        (256, 4304, 1152),
        (816, 2048, 2560),
        (51, 4096, 1024),
        (50, 720, 4096),
    ];
    let mut cases =
        Vec::from(products.map(|(rows, inputs, outputs)| Case::Product { rows, inputs, outputs }));
    let attention = [
        (1, LLAMA, Mask::causal(0..287)),
        (1, LLAMA, Mask::causal(1294..1295)),
        (1, GEMMA, Mask::bidirectional(816).with_padding(785..816)),
        (1, GEMMA, Mask::causal(816..867).with_block(1..51, 867).with_padding(785..816)),
        (1, SMOLLM, Mask::causal(241..291).with_padding(209..240)),
        (3, SIGLIP, Mask::bidirectional(256)),
        (3, Heads { query: 12, key_value: 12, size: 64 }, Mask::bidirectional(1024)),
    ];
    cases.extend(attention.map(|(sequences, heads, mask)| Case::Attention { sequences, heads, mask }));
    cases.extend([
        Case::Activations { rows: 1, width: 11_008 },
        Case::Activations { rows: 256, width: 4304 },
        Case::Norm { rows: 1, width: 4096 },
        Case::Norm { rows: 287, width: 4096 },
        Case::Norm { rows: 768, width: 1152 },
        Case::Rope { tokens: 1, heads: LLAMA },
        Case::Rope { tokens: 287, heads: LLAMA },
        Case::Rope { tokens: 51, heads: GEMMA },
        Case::BestToken { vocabulary: 32_064 },
        Case::Copies { side: 32, factor: 4, width: 768 },
    ]);
    cases
}
