//! One step as a row of `samples.csv`.

use std::ops::{Index, IndexMut};

use anyhow::{Result, ensure};

/// Decades: only a timestamp is this large.
const MAX_TIME_MS: f64 = 1e12;

macro_rules! fields {
    ($($field:ident = $name:literal,)*) => {
        /// A numeric column of `samples.csv`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($field,)* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$field,)*];

            pub fn name(self) -> &'static str {
                match self { $(Field::$field => $name,)* }
            }
        }
    };
}

fields! {
    Step = "step",
    ScheduledMs = "scheduled_ms",
    StartMs = "start_ms",
    AxisValue = "axis_value",
    Repeat = "repeat",
    TargetLInstr = "target_L_instr",
    LInstr = "L_instr",
    LInput = "L_input",
    MultimodalSeqLen = "multimodal_seq_len",
    Truncated = "truncated",
    DecodeTokens = "decode_tokens",
    TokenizeMs = "tokenize_ms",
    ImagePreprocessMs = "image_preprocess_ms",
    HostToDeviceMs = "host_to_device_ms",
    PrefillMs = "prefill_ms",
    DecodeMs = "decode_ms",
    PostprocessMs = "postprocess_ms",
    E2eMs = "e2e_ms",
    VisionMs = "vision_ms",
    FirstTokenMs = "first_token_ms",
    UnaccountedMs = "unaccounted_ms",
    PeakGpuMemoryMb = "peak_gpu_memory_mb",
    CudaMemoryReservedMb = "cuda_memory_reserved_mb",
    PeakHostMemoryMb = "peak_host_memory_mb",
    KvCacheMb = "kv_cache_mb",
    ActionRows = "action_rows",
    EncodeMs = "encode_ms",
    RoundTripMs = "round_trip_ms",
    ServerMs = "server_ms",
    TransportMs = "transport_ms",
    KvTransferMs = "kv_transfer_ms",
    MaxTokenGapMs = "max_token_gap_ms",
    DecodePasses = "decode_passes",
    DraftAcceptance = "draft_acceptance",
    PrefillGflop = "prefill_gflop",
    PrefillGb = "prefill_gb",
    DecodeGflop = "decode_gflop",
    DecodeGb = "decode_gb",
}

impl Field {
    pub const COUNT: usize = Field::ALL.len();

    pub fn is_time(self) -> bool {
        self.name().ends_with("_ms")
    }

    pub fn named(name: &str) -> Option<Field> {
        Field::ALL.iter().copied().find(|field| field.name() == name)
    }

    /// Refuses what no clock or counter gives.
    pub fn checked(self, value: f64) -> Result<f64> {
        let is_instant = matches!(self, Field::StartMs | Field::ScheduledMs | Field::Step);
        let may_be_negative =
            is_instant || matches!(self, Field::UnaccountedMs | Field::TransportMs | Field::AxisValue);
        ensure!(
            value.is_finite(),
            "the value is infinite; mark a call that never returned with a status of timeout"
        );
        ensure!(
            value >= 0.0 || may_be_negative,
            "the value is negative; check the clock, or mark the row with a status of error"
        );
        ensure!(
            value.abs() < MAX_TIME_MS || is_instant,
            "the value is too large to be a duration or a count; check the column and its unit"
        );
        Ok(value + 0.0)
    }
}

/// The six consecutive parts of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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

impl Stage {
    pub(crate) const ALL: [Stage; 6] = [
        Self::Tokenize,
        Self::ImagePreprocess,
        Self::HostToDevice,
        Self::Prefill,
        Self::Decode,
        Self::Postprocess,
    ];

    pub(crate) fn field(self) -> Field {
        match self {
            Self::Tokenize => Field::TokenizeMs,
            Self::ImagePreprocess => Field::ImagePreprocessMs,
            Self::HostToDevice => Field::HostToDeviceMs,
            Self::Prefill => Field::PrefillMs,
            Self::Decode => Field::DecodeMs,
            Self::Postprocess => Field::PostprocessMs,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.field().name().trim_end_matches("_ms")
    }
}

/// A step's numbers. What was not measured is `None`, never 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Readings([Option<f64>; Field::COUNT]);

impl Default for Readings {
    fn default() -> Self {
        Self([None; Field::COUNT])
    }
}

impl Readings {
    /// The sum of the stages that were measured.
    pub fn stage_total_ms(&self) -> Option<f64> {
        Stage::ALL.iter().filter_map(|stage| self[stage.field()]).reduce(|a, b| a + b)
    }

    /// Memory is in MiB.
    pub fn set_mb(&mut self, field: Field, bytes: u64) {
        self[field] = Some(bytes as f64 / f64::from(1 << 20));
    }

    /// Takes over every number that `other` has.
    pub fn overlay(&mut self, other: &Readings) {
        for (own, theirs) in self.0.iter_mut().zip(other.0) {
            *own = theirs.or(*own);
        }
    }
}

impl Index<Field> for Readings {
    type Output = Option<f64>;

    fn index(&self, field: Field) -> &Option<f64> {
        &self.0[field as usize]
    }
}

impl IndexMut<Field> for Readings {
    fn index_mut(&mut self, field: Field) -> &mut Option<f64> {
        &mut self.0[field as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    Warmup,
    #[default]
    Measure,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warmup => "warmup",
            Self::Measure => "measure",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Ok,
    Error,
    Timeout,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Timeout => "timeout",
        }
    }
}

/// One step. A table from elsewhere may name no sample or variant.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub phase: Phase,
    pub status: Status,
    pub error: String,
    pub sample_id: String,
    pub variant_id: String,
    pub readings: Readings,
}
