//! The stage clock: consecutive laps of one monotonic clock.

use std::time::{Duration, Instant};

use anyhow::Result;
use strum::VariantArray;
use vlaprof_engine::{Mark, Stage, StageSink};

use crate::settings::milliseconds;
use crate::steps::{Field, Readings};

pub struct StageClock {
    laps: [Option<Duration>; Stage::VARIANTS.len()],
    named_laps: Vec<(String, Duration)>,
    vision: Option<Duration>,
    first_token: Option<Duration>,
    kv_transfer: Option<Duration>,
    longest_token_gap: Option<Duration>,
    last_token_at: Instant,
    last_stage: Option<Stage>,
    lap_start: Instant,
    start: Instant,
}

impl StageClock {
    pub fn start() -> Self {
        let start = Instant::now();
        Self {
            laps: Default::default(),
            named_laps: Vec::new(),
            vision: None,
            first_token: None,
            kv_transfer: None,
            longest_token_gap: None,
            last_token_at: start,
            last_stage: None,
            lap_start: start,
            start,
        }
    }

    /// With an error if a stage had a name that none can have.
    pub fn stop(mut self) -> (Readings, Result<()>) {
        let end = match self.last_stage {
            // Handing the actions back is part of the last stage, so the stages add up to the whole step.
            Some(Stage::Postprocess) => {
                self.end(Stage::Postprocess);
                self.lap_start
            }
            _ => Instant::now(),
        };
        let mut readings = Readings::default();
        for (stage, lap) in Stage::VARIANTS.iter().copied().zip(self.laps) {
            readings[Field::from(stage)] = lap.map(milliseconds);
        }
        readings[Field::VisionMs] = self.vision.map(milliseconds);
        readings[Field::FirstTokenMs] = self.first_token.map(milliseconds);
        readings[Field::KvTransferMs] = self.kv_transfer.map(milliseconds);
        readings[Field::MaxTokenGapMs] = self.longest_token_gap.map(milliseconds);
        readings[Field::E2eMs] = Some(milliseconds(end - self.start));
        let named = self
            .named_laps
            .iter()
            .try_for_each(|(name, lap)| readings.add_to_stage(name, milliseconds(*lap)));
        (readings, named)
    }
}

impl StageSink for StageClock {
    fn end(&mut self, stage: Stage) {
        let now = Instant::now();
        *self.laps[stage as usize].get_or_insert_default() += now - self.lap_start;
        if stage == Stage::Prefill {
            (self.first_token, self.last_token_at) = (Some(now - self.start), now);
        }
        (self.lap_start, self.last_stage) = (now, Some(stage));
    }

    fn end_named(&mut self, name: &str) {
        let now = Instant::now();
        self.named_laps.push((name.to_owned(), now - self.lap_start));
        (self.lap_start, self.last_stage) = (now, None);
    }

    fn mark(&mut self, mark: Mark) {
        let now = Instant::now();
        match mark {
            Mark::VisionEnd => self.vision = Some(now - self.lap_start),
            Mark::CacheHandedOver => self.kv_transfer = Some(now - self.lap_start),
            Mark::NewTokens => {
                self.longest_token_gap =
                    self.longest_token_gap.max(Some(now - std::mem::replace(&mut self.last_token_at, now)))
            }
        }
    }
}
