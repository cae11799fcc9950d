//! The work of one step, from a model's shapes alone. `layers::work` counts the same while a step runs.

use super::design::{Design, FlowDesign, FlowKind, HeadDesign};
use super::layers::{DecoderSizes, NormKind, VitLayout};

/// One pass of a stage, and how often it is repeated.
#[derive(Clone, Copy, Debug)]
pub struct StageWork {
    pub name: &'static str,
    pub repeats: usize,
    pub multiply_adds: f64,
    /// Each is read once in a pass.
    pub weights: f64,
    /// The transformer layers of a pass. The number of kernel launches grows with them.
    pub layers: usize,
}

impl StageWork {
    pub fn named(name: &'static str, repeats: usize) -> Self {
        Self { name, repeats, multiply_adds: 0.0, weights: 0.0, layers: 0 }
    }

    pub fn add_product(&mut self, rows: usize, weights: usize) {
        if rows > 0 {
            self.multiply_adds += rows as f64 * weights as f64;
            self.weights += weights as f64;
        }
    }

    /// Of all its passes.
    pub fn gflop(&self) -> f64 {
        2.0 * self.multiply_adds * self.repeats as f64 / 1e9
    }
}

/// DINOv2's class token and registers.
const DINO_LEADING_TOKENS: usize = 5;

/// What goes into a step.
#[derive(Clone, Copy)]
pub struct StepInputs {
    pub images: usize,
    pub text_tokens: usize,
    /// pi0.5's norms depend only on the flow's time. Its own code computes them in every step, and the engine at load.
    pub runs_adaptive_norms: bool,
}

/// The vision towers, the language model's prefill, and decoding.
pub fn of_step(design: &Design, inputs: StepInputs) -> [StageWork; 3] {
    let tokens = inputs.images * design.vision.tokens_per_image() + inputs.text_tokens;
    let [prefill, decode] = match &design.head {
        HeadDesign::Tokens { .. } => token_by_token(design, tokens),
        HeadDesign::Regression => in_one_pass(design, tokens),
        HeadDesign::Flow(flow) => by_flow(design, flow, tokens, inputs.runs_adaptive_norms),
    };
    [vision(design, inputs.images), prefill, decode]
}

/// The weights of a decoder layer: of its queries, keys and values, and of all that follows attention.
fn layer_weights(sizes: &DecoderSizes) -> (usize, usize) {
    let weights: Vec<usize> = sizes.matrices().iter().map(|[inputs, outputs]| inputs * outputs).collect();
    (weights[0], weights[1..4].iter().sum())
}

/// `pairs` counts each key that each query sees.
fn add_attention(work: &mut StageWork, sizes: &DecoderSizes, layers: usize, pairs: f64) {
    work.multiply_adds += (2 * layers * sizes.heads.query * sizes.heads.size) as f64 * pairs;
}

fn vision(design: &Design, images: usize) -> StageWork {
    let mut work = StageWork::named("vision", 1);
    for (_, tower) in &design.vision.towers {
        let patches = tower.patches_per_side().pow(2);
        let tokens = patches + if tower.layout == VitLayout::TimmDinoV2 { DINO_LEADING_TOKENS } else { 0 };
        let blocks = tower.blocks - usize::from(tower.layout != VitLayout::Siglip);
        let block_weights: usize = tower.matrices().iter().map(|[inputs, outputs]| inputs * outputs).sum();
        work.add_product(images * patches, 3 * tower.patch_side.pow(2) * tower.width);
        work.add_product(images * tokens, blocks * block_weights);
        work.multiply_adds += (2 * images * blocks * tower.width) as f64 * (tokens as f64).powi(2);
        work.layers += blocks;
    }
    let tower_widths: usize = design.vision.towers.iter().map(|(_, tower)| tower.width).sum();
    let mut inputs = tower_widths * design.vision.shuffle.pow(2);
    for &(_, outputs) in &design.vision.projector {
        work.add_product(images * design.vision.tokens_per_image(), inputs * outputs);
        inputs = outputs;
    }
    work
}

/// After its queries, keys and values, the last layer works only on the `kept_rows`.
fn prefill(sizes: &DecoderSizes, tokens: usize, pairs: f64, kept_rows: usize) -> StageWork {
    let (mut work, (before_attention, after_attention)) =
        (StageWork::named("prefill", 1), layer_weights(sizes));
    work.add_product(tokens, sizes.layers * before_attention + (sizes.layers - 1) * after_attention);
    add_attention(&mut work, sizes, sizes.layers - 1, pairs);
    work.add_product(kept_rows, after_attention);
    add_attention(&mut work, sizes, 1, (kept_rows * tokens) as f64);
    work.layers = sizes.layers;
    work
}

fn token_by_token(design: &Design, tokens: usize) -> [StageWork; 2] {
    let (sizes, passes) = (&design.language.sizes, design.knobs.action_tokens - 1);
    let output_layer = sizes.width * design.language.vocabulary;
    let mut first_token = prefill(sizes, tokens, (tokens * (tokens + 1) / 2) as f64, 1);
    first_token.add_product(1, output_layer);

    let (mut decode, (before_attention, after_attention)) =
        (StageWork::named("decode", passes), layer_weights(sizes));
    decode.add_product(1, sizes.layers * (before_attention + after_attention) + output_layer);
    add_attention(&mut decode, sizes, sizes.layers, tokens as f64 + (passes + 1) as f64 / 2.0);
    decode.layers = sizes.layers;
    [first_token, decode]
}

fn in_one_pass(design: &Design, prompt_tokens: usize) -> [StageWork; 2] {
    let (sizes, chunk, action_size) = (&design.language.sizes, design.knobs.chunk, design.actions.size());
    // The state, a placeholder for each value of each action, and the end of the sequence.
    let tokens = prompt_tokens + usize::from(design.state.size() > 0) + chunk * action_size + 1;
    let mut head = StageWork::named("decode", 1);
    head.add_product(chunk, (action_size + 2) * sizes.width.pow(2) + sizes.width * action_size);
    [prefill(sizes, tokens, (tokens as f64).powi(2), tokens), head]
}

fn by_flow(
    design: &Design,
    flow: &FlowDesign,
    prompt_tokens: usize,
    runs_adaptive_norms: bool,
) -> [StageWork; 2] {
    let (expert, chunk) = (&flow.expert, design.knobs.chunk);
    let prefix_tokens = prompt_tokens + usize::from(flow.kind == FlowKind::SmolVla);
    let rows = chunk + usize::from(flow.kind == FlowKind::Pi0);
    let self_layers = expert.layers.div_ceil(expert.self_attention_every);
    let (before_attention, after_attention) = layer_weights(expert);
    let queries_alone = expert.width * expert.heads.query * expert.heads.size;

    let mut step = StageWork::named("decode", design.knobs.denoise_steps);
    step.add_product(rows, self_layers * before_attention + (expert.layers - self_layers) * queries_alone);
    step.add_product(rows, expert.layers * after_attention);
    step.add_product(chunk, 2 * flow.padded_action_size * expert.width);
    if flow.kind != FlowKind::Pi05 {
        step.add_product(chunk, 3 * expert.width.pow(2));
    }
    if expert.norm == NormKind::Adaptive && runs_adaptive_norms {
        step.add_product(1, (2 + 3 * (2 * expert.layers + 1)) * expert.width.pow(2));
    }
    let own_pairs = if flow.kind == FlowKind::SmolVla { rows * (rows + 1) / 2 } else { rows * chunk };
    add_attention(&mut step, expert, expert.layers, (rows * prefix_tokens) as f64);
    add_attention(&mut step, expert, self_layers, own_pairs as f64);
    step.layers = expert.layers;
    [prefill(&design.language.sizes, prefix_tokens, (prefix_tokens as f64).powi(2), 0), step]
}
