//! How the robot executes actions, and the latency budget that follows.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_text::number::{parse_finite, parse_share};

use crate::lerobot::{DEFAULT_QUEUE_THRESHOLD, DEFAULT_REFILL_S, InferenceType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// As `step`, or for a policy in LeRobot's own code, as --inference-type says
    Auto,
    /// Every tick waits for the policy
    #[default]
    Step,
    /// The robot runs a chunk, then waits for the next
    Sync,
    /// An action queue is refilled while the robot moves
    Async,
    /// Real-time chunking
    Rtc,
    /// LeRobot 0.7's client, which asks for the next chunk earlier if its recent calls were slow
    Lerobot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ControlLoop {
    /// How the robot executes actions, which sets the budget
    #[arg(long, ignore_case = true, default_value = "auto")]
    pub mode: Mode,
    /// How lerobot-rollout will run the policy [default: sync, or remote for its server]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    pub inference_type: Option<InferenceType>,
    /// The control rate
    #[arg(long, value_name = "HZ", value_parser = parse_finite, default_value_t = 10.0)]
    pub target_hz: f64,
    /// The actions of a call that the robot can play. This sets only the budget [default: all that the policy returns,
    /// or as many as LeRobot plays]
    #[arg(long, value_name = "N")]
    pub chunk: Option<u32>,
    /// async: the fraction of the chunk that is left when the next one is requested
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value_t = 0.5)]
    pub threshold: f64,
    /// rtc: the actions executed between calls
    #[arg(long, value_name = "N")]
    pub horizon: Option<u32>,
    /// lerobot and remote: request the next chunk while at least this many seconds of actions are left [default: 0.5]
    #[arg(long, value_name = "SECONDS", value_parser = parse_finite)]
    pub refill_s: Option<f64>,
    /// LeRobot's rtc and rtc-unguided: request the next chunk when this many actions are left [default: 30]
    #[arg(long, value_name = "N")]
    pub queue_threshold: Option<u32>,
    /// sync: the longest pause allowed between chunks [default: one period]
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    pub max_pause_ms: Option<f64>,
    /// async, rtc and lerobot: ticks that the robot's client loses on each call; LeRobot 0.6's client loses 1
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub slack_ticks: u32,
    /// Time for the cameras and actuators, which is subtracted from the budget
    #[arg(long, value_name = "MS", value_parser = parse_finite, default_value_t = 0.0)]
    pub overhead_ms: f64,
}

impl ControlLoop {
    /// The one that `--inference-type` names, or that `--mode` means.
    pub fn asked_inference_type(&self) -> Option<InferenceType> {
        self.inference_type.or(match self.mode {
            Mode::Sync => Some(InferenceType::Sync),
            Mode::Rtc => Some(InferenceType::Rtc),
            Mode::Lerobot => Some(InferenceType::Remote),
            Mode::Auto | Mode::Step | Mode::Async => None,
        })
    }

    /// With the defaults filled in, and the mode that its inference type has. If the chunk leaves a queue no time, the
    /// robot would wait for each call, and so the mode is `sync`.
    pub fn resolved(self) -> Self {
        let mut resolved = Self { refill_s: Some(self.refill_s()), ..self };
        if self.inference_type.is_some_and(InferenceType::runs_in_a_thread) {
            let by_horizon = self.horizon.map(|horizon| self.chunk_actions().saturating_sub(horizon));
            resolved.queue_threshold = self.queue_threshold.or(by_horizon).or(Some(DEFAULT_QUEUE_THRESHOLD));
        }
        let has_time_for_a_queue = Self { mode: Mode::Lerobot, ..resolved }.budget_ticks() > 0;
        resolved.mode = match (self.inference_type, self.mode) {
            (None, Mode::Auto) => Mode::Step,
            (None, mode) => mode,
            (Some(InferenceType::Sync), _) => Mode::Sync,
            (Some(_), _) if has_time_for_a_queue => Mode::Lerobot,
            (Some(_), _) => Mode::Sync,
        };
        resolved
    }

    /// Which of LeRobot's queues the robot has, in `lerobot` mode.
    pub fn lerobot_queue(&self) -> Option<InferenceType> {
        (self.mode == Mode::Lerobot).then_some(self.inference_type.unwrap_or(InferenceType::Remote))
    }

    pub fn refill_s(&self) -> f64 {
        self.refill_s.unwrap_or(DEFAULT_REFILL_S)
    }

    /// Refuses a loop that no robot could run.
    pub fn checked(self) -> Result<Self> {
        let Self { mode, target_hz, chunk, threshold, horizon, max_pause_ms, overhead_ms, .. } = self;
        ensure!(
            (1e-6..=1e6).contains(&target_hz),
            "--target-hz is {target_hz}; give a rate from 0.000001 to 1000000"
        );
        ensure!(overhead_ms >= 0.0, "--overhead-ms is {overhead_ms}; it cannot be negative");
        ensure!(
            threshold > 0.0 && threshold <= 1.0,
            "--threshold is {threshold}; give a fraction above 0, up to 1"
        );
        ensure!(self.refill_s() >= 0.0, "--refill-s is {}; it cannot be negative", self.refill_s());
        ensure!(max_pause_ms.is_none_or(|ms| ms > 0.0), "--max-pause-ms must be above 0");
        ensure!(chunk != Some(0), "--chunk is 0; give the number of actions that one call returns");
        match (mode, chunk, horizon) {
            (Mode::Auto | Mode::Step, ..) => {}
            (_, None, _) => bail!("this --mode needs --chunk, the number of actions that one call returns"),
            (Mode::Rtc, _, None) => bail!("--mode rtc needs --horizon, the actions executed between calls"),
            (Mode::Rtc, Some(chunk), Some(horizon)) if horizon == 0 || horizon >= chunk => {
                bail!("--horizon is {horizon}; it must be above 0 and below --chunk ({chunk})")
            }
            _ => {}
        }
        ensure!(
            self.budget_ticks() > 0,
            "this chunk leaves the policy no tick to work in; raise --chunk or --threshold, \
             or lower --slack-ticks"
        );
        ensure!(
            self.budget_ms() > 0.0,
            "--overhead-ms {overhead_ms} uses up the whole budget of {} ms; lower it or --target-hz",
            self.budget_ms() + overhead_ms
        );
        Ok(self)
    }

    /// `None` if so few actions leave a call no time.
    pub fn in_async_mode(&self, chunk: u32) -> Option<Self> {
        Self { mode: Mode::Async, chunk: Some(chunk), ..*self }.checked().ok()
    }

    pub fn period_ms(&self) -> f64 {
        1000.0 / self.target_hz
    }

    pub fn chunk_actions(&self) -> u32 {
        self.chunk.unwrap_or(1)
    }

    /// The next chunk is requested when this many actions are left in the queue.
    pub fn refill_at_actions(&self) -> u32 {
        let chunk = self.chunk_actions();
        match self.mode {
            Mode::Auto | Mode::Step | Mode::Sync => 0,
            // The nudge keeps 0.29 x 100 from rounding down to 28.
            Mode::Async => (self.threshold * f64::from(chunk) + 1e-9).floor() as u32,
            Mode::Rtc => chunk.saturating_sub(self.horizon.unwrap_or(0)),
            // These are the least, and slow calls raise them.
            Mode::Lerobot if self.inference_type.is_some_and(InferenceType::runs_in_a_thread) => {
                self.queue_threshold.unwrap_or(DEFAULT_QUEUE_THRESHOLD).min(chunk)
            }
            Mode::Lerobot => ((self.refill_s() * self.target_hz + 1e-9).floor() as u32).min(chunk),
        }
    }

    /// How many control periods a call may take.
    pub fn budget_ticks(&self) -> u32 {
        let ticks = match self.mode {
            Mode::Auto | Mode::Step | Mode::Sync => return 1,
            // A new chunk has lost the ticks it waited, so it must outlast two waits.
            Mode::Async => self.refill_at_actions().min(self.chunk_actions() / 2),
            Mode::Rtc => self.refill_at_actions().min(self.horizon.unwrap_or(0)),
            Mode::Lerobot => match self.inference_type {
                Some(InferenceType::Rtc) => self.chunk_actions() / 2,
                // No action is dropped, so a call has as long as the chunk before it plays.
                Some(InferenceType::RtcUnguided) => self.chunk_actions(),
                // Its observation is from before that tick's action, so a chunk loses one action more.
                _ => self.chunk_actions().saturating_sub(1) / 2,
            },
        };
        ticks.saturating_sub(self.slack_ticks)
    }

    /// The time from one call to the next, when every call is on time.
    pub fn call_interval_ms(&self) -> f64 {
        let ticks = match self.mode {
            Mode::Auto | Mode::Step => 1,
            Mode::Sync => {
                return f64::from(self.chunk_actions()) * self.period_ms()
                    + self.budget_ms()
                    + self.overhead_ms;
            }
            Mode::Async | Mode::Rtc => {
                (self.chunk_actions() - self.refill_at_actions()).max(self.budget_ticks())
            }
            Mode::Lerobot => match self.inference_type {
                Some(InferenceType::RtcUnguided) => self.chunk_actions(),
                Some(InferenceType::Rtc) => {
                    (self.chunk_actions() - self.refill_at_actions()).max(self.budget_ticks())
                }
                _ => {
                    self.chunk_actions().saturating_sub(self.refill_at_actions() + 1).max(self.budget_ticks())
                }
            },
        };
        f64::from(ticks) * self.period_ms()
    }

    /// The pause allowed in sync mode, when it does not follow from the rate.
    fn fixed_pause_ms(&self) -> Option<f64> {
        self.max_pause_ms.filter(|_| self.mode == Mode::Sync)
    }

    /// The part of the budget's ticks that a call cannot use. Only unguided RTC has no spare tick to poll in.
    fn unusable_ms(&self) -> f64 {
        let unguided = self.lerobot_queue().filter(|&queue| queue == InferenceType::RtcUnguided);
        self.overhead_ms + unguided.map_or(0.0, InferenceType::polling_ms)
    }

    /// The longest latency that is not a miss.
    pub fn budget_ms(&self) -> f64 {
        let by_rate_ms = f64::from(self.budget_ticks()) * 1000.0 / self.target_hz;
        self.fixed_pause_ms().unwrap_or(by_rate_ms) - self.unusable_ms()
    }

    /// The highest rate whose budget is at least `budget_ms`; `None` when the rate does not set the budget.
    pub fn highest_hz_with(&self, budget_ms: f64) -> Option<f64> {
        let target_hz = f64::from(self.budget_ticks()) * 1000.0 / (budget_ms + self.unusable_ms());
        if self.fixed_pause_ms().is_some() || !target_hz.is_finite() {
            return None;
        }
        let mut faster = Self { target_hz, ..*self };
        // Rounding may leave the budget a hair short, and a check at this rate has to pass.
        while faster.budget_ms() < budget_ms {
            faster.target_hz = faster.target_hz.next_down();
        }
        Some(faster.target_hz)
    }
}
