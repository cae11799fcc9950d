//! The numeric columns of a step, each described once. Summaries, tables, plots, the trace and comparisons all
//! follow from these descriptions, so a new column needs only its line here and the code that measures it.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::Stage;

/// Decades: only a timestamp is this large.
const MAX_TIME_MS: f64 = 1e12;

/// No column, but worked out for each step. The towers do not depend on the instruction, and their noise would
/// drown its effect.
pub const PREFILL_WITHOUT_VISION_MS: &str = "prefill_without_vision_ms";

/// The time of the untimed call that gave a server this call's instruction.
pub const NEW_INSTRUCTION_MS: &str = "new_instruction_ms";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ms,
    Mib,
    Count,
    Share,
    Flag,
    Gflop,
    Gb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Tells when a step was taken, or on what. It alone gets no figures.
    Label,
    /// The whole step.
    Total,
    /// One of the consecutive pieces that make up its parent.
    Stage,
    /// Some of its parent's time, with no name for the remainder.
    Part,
    /// What the stages leave of their parent.
    Rest,
    /// Anything else that was measured.
    Measure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColumnInfo {
    pub name: String,
    pub unit: Unit,
    pub role: Role,
    /// The column whose time includes this one's.
    pub parent: Option<String>,
    /// Under half of the steps have it, so its median is no part of a usual step.
    #[serde(default)]
    pub occasional: bool,
}

macro_rules! fields {
    ($($field:ident: $name:literal, $unit:ident, $role:ident $(of $parent:ident)?;)*) => {
        /// A built-in column, in the order of `samples.csv`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Field { $($field,)* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$field,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Field::$field => $name,)* }
            }

            pub fn unit(self) -> Unit {
                match self { $(Field::$field => Unit::$unit,)* }
            }

            pub fn role(self) -> Role {
                match self { $(Field::$field => Role::$role,)* }
            }

            pub fn parent(self) -> Option<Field> {
                match self { $(Field::$field => None$(.or(Some(Field::$parent)))?,)* }
            }
        }
    };
}

fields! {
    Step: "step", Count, Label;
    ScheduledMs: "scheduled_ms", Ms, Label;
    StartMs: "start_ms", Ms, Label;
    AxisValue: "axis_value", Count, Label;
    Repeat: "repeat", Count, Label;
    TargetLInstr: "target_L_instr", Count, Label;
    LInstr: "L_instr", Count, Label;
    LInput: "L_input", Count, Label;
    MultimodalSeqLen: "multimodal_seq_len", Count, Label;
    Truncated: "truncated", Flag, Label;
    DecodeTokens: "decode_tokens", Count, Label;
    TokenizeMs: "tokenize_ms", Ms, Stage of E2eMs;
    ImagePreprocessMs: "image_preprocess_ms", Ms, Stage of E2eMs;
    HostToDeviceMs: "host_to_device_ms", Ms, Stage of E2eMs;
    PrefillMs: "prefill_ms", Ms, Stage of E2eMs;
    DecodeMs: "decode_ms", Ms, Stage of E2eMs;
    PostprocessMs: "postprocess_ms", Ms, Stage of E2eMs;
    E2eMs: "e2e_ms", Ms, Total;
    VisionMs: "vision_ms", Ms, Part of PrefillMs;
    FirstTokenMs: "first_token_ms", Ms, Measure;
    UnaccountedMs: "unaccounted_ms", Ms, Rest of E2eMs;
    PeakGpuMemoryMb: "peak_gpu_memory_mb", Mib, Measure;
    CudaMemoryReservedMb: "cuda_memory_reserved_mb", Mib, Measure;
    PeakHostMemoryMb: "peak_host_memory_mb", Mib, Measure;
    KvCacheMb: "kv_cache_mb", Mib, Measure;
    ActionRows: "action_rows", Count, Measure;
    EncodeMs: "encode_ms", Ms, Stage of E2eMs;
    RoundTripMs: "round_trip_ms", Ms, Stage of E2eMs;
    ServerMs: "server_ms", Ms, Stage of RoundTripMs;
    TransportMs: "transport_ms", Ms, Stage of RoundTripMs;
    KvTransferMs: "kv_transfer_ms", Ms, Part of DecodeMs;
    MaxTokenGapMs: "max_token_gap_ms", Ms, Measure;
    DecodePasses: "decode_passes", Count, Measure;
    DraftAcceptance: "draft_acceptance", Share, Measure;
    PrefillGflop: "prefill_gflop", Gflop, Measure;
    PrefillGb: "prefill_gb", Gb, Measure;
    DecodeGflop: "decode_gflop", Gflop, Measure;
    DecodeGb: "decode_gb", Gb, Measure;
}

impl AsRef<str> for Field {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

impl Field {
    pub const COUNT: usize = Field::ALL.len();

    /// Summaries were released with these, so each has their figures, as null where they were not measured.
    pub const IN_EVERY_SUMMARY: [Field; 14] = [
        Self::TokenizeMs,
        Self::ImagePreprocessMs,
        Self::HostToDeviceMs,
        Self::PrefillMs,
        Self::DecodeMs,
        Self::PostprocessMs,
        Self::E2eMs,
        Self::VisionMs,
        Self::FirstTokenMs,
        Self::UnaccountedMs,
        Self::PeakGpuMemoryMb,
        Self::CudaMemoryReservedMb,
        Self::PeakHostMemoryMb,
        Self::KvCacheMb,
    ];

    pub fn named(name: &str) -> Option<Field> {
        Field::ALL.iter().copied().find(|field| field.name() == name)
    }

    /// A span of time, and not a moment.
    pub fn is_duration(self) -> bool {
        self.unit() == Unit::Ms && self.role() != Role::Label
    }

    pub fn info(self) -> ColumnInfo {
        let parent = self.parent().map(|parent| parent.name().into());
        ColumnInfo {
            name: self.name().into(),
            unit: self.unit(),
            role: self.role(),
            parent,
            occasional: false,
        }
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

impl ColumnInfo {
    /// A stage of the step that is not built in. `name` ends in `_ms`.
    pub fn stage(name: &str) -> Self {
        Self { name: name.into(), ..Field::DecodeMs.info() }
    }

    /// A time that is no stage.
    pub fn other_time(name: &str) -> Self {
        Self { name: name.into(), unit: Unit::Ms, role: Role::Measure, parent: None, occasional: false }
    }

    pub fn field(&self) -> Option<Field> {
        Field::named(&self.name)
    }

    pub fn is_duration(&self) -> bool {
        self.unit == Unit::Ms && self.role != Role::Label
    }

    /// Whether it is one of the pieces that add up to the step.
    pub fn is_stage_of_step(&self) -> bool {
        self.role == Role::Stage && self.is_inside(Field::E2eMs.name())
    }

    pub fn is_inside(&self, parent: &str) -> bool {
        self.parent.as_deref() == Some(parent)
    }

    /// The name without its unit.
    pub fn stem(&self) -> &str {
        self.name.strip_suffix("_ms").or(self.name.strip_suffix("_mb")).unwrap_or(&self.name)
    }

    /// For a reader.
    pub fn label(&self) -> &str {
        match self.field() {
            Some(Field::PeakHostMemoryMb) => "host, peak",
            Some(Field::PeakGpuMemoryMb) => "GPU, peak",
            Some(Field::CudaMemoryReservedMb) => "GPU, reserved",
            Some(Field::KvCacheMb) => "KV cache",
            _ => stage_label(self.stem()),
        }
    }
}

/// For a reader. What a round trip spends outside the server's own clock includes any wait behind other clients.
pub fn stage_label(stem: &str) -> &str {
    match stem {
        "transport" => "network and queue",
        "modelled_link" => "modelled link",
        other => other,
    }
}

/// The finest pieces that add up to a step: its stages, or theirs where they have any, and then the rest.
pub fn pieces_of_a_step(columns: &[ColumnInfo]) -> Vec<&ColumnInfo> {
    let mut pieces = Vec::new();
    for stage in columns.iter().filter(|column| column.is_stage_of_step()) {
        let inner: Vec<_> = columns
            .iter()
            .filter(|inner| inner.role == Role::Stage && inner.is_inside(&stage.name))
            .collect();
        pieces.extend(if inner.is_empty() { vec![stage] } else { inner });
    }
    pieces.extend(columns.iter().filter(|column| column.role == Role::Rest));
    pieces
}

impl From<Stage> for Field {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Tokenize => Self::TokenizeMs,
            Stage::ImagePreprocess => Self::ImagePreprocessMs,
            Stage::HostToDevice => Self::HostToDeviceMs,
            Stage::Prefill => Self::PrefillMs,
            Stage::Decode => Self::DecodeMs,
            Stage::Postprocess => Self::PostprocessMs,
        }
    }
}
