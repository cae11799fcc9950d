//! What goes into one call of a model, its stages, and what comes out.

use crate::layers::work::Work;

/// A decoded camera frame: rows of RGB bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub width: u32,
    pub height: u32,
    pub rgb: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub instruction: &'a str,
    /// In the policy's camera order.
    pub images: &'a [Frame],
    pub state: &'a [f32],
}

/// The six built-in stages of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// From the instruction to token ids.
    Tokenize,
    /// From frames to normalised pixels.
    ImagePreprocess,
    /// The copy to the device.
    HostToDevice,
    /// Up to the first action token, or the finished prefix.
    Prefill,
    /// The other tokens, the denoising steps or the action head.
    Decode,
    /// The copy back, and un-normalising.
    Postprocess,
}

/// Where a policy marks its stages. It calls these only once the device has finished the work.
pub trait StageSink {
    /// `stage` covers the time since the previous one ended.
    fn end(&mut self, stage: Stage);
    /// The same for a stage of any name.
    fn end_named(&mut self, name: &str);
    fn mark(&mut self, mark: Mark);
}

/// A moment inside a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    VisionEnd,
    CacheHandedOver,
    /// One or more tokens after the first have come out.
    NewTokens,
}

#[derive(Clone, Debug, Default)]
pub struct Prediction {
    /// The prompt's token ids, without padding.
    pub input_ids: Vec<u32>,
    /// The generated token ids.
    pub tokens: Vec<u32>,
    /// The generated text, for a model that does not act.
    pub text: Option<String>,
    /// One row for each time step of the chunk.
    pub actions: Vec<Vec<f64>>,
    pub counts: Counts,
}

/// How much a call did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub prompt_tokens: usize,
    /// The prompt's tokens and those of the images.
    pub sequence_tokens: usize,
    pub is_truncated: bool,
    pub decode_tokens: Option<usize>,
    pub decode_passes: usize,
    pub draft_acceptance: Option<f64>,
    pub kv_cache_bytes: Option<u64>,
    pub prefill_work: Work,
    pub decode_work: Work,
}
