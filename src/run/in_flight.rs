//! Notes a call that is still running after its budget, so that a kill cannot make the run forget it.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::settings::milliseconds;
use crate::steps::{Field, Phase, Row, Status};
use crate::text::number::short;

pub const IN_FLIGHT: &str = "in-flight.json";
/// Each note covers the one before, so that one write replaces it.
const NOTE_BYTES: usize = 512;
const SHORTEST_SLEEP: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct CallInFlight {
    /// The row that it will have.
    pub step: usize,
    pub is_paced: bool,
    pub sample: usize,
    pub variant_id: String,
    pub axis_value: u32,
    pub repeat: usize,
    pub start_ms: f64,
    /// It has run for at least this long.
    pub elapsed_ms: f64,
}

impl CallInFlight {
    /// The last call of the run in `folder` that was seen to be late. It may have ended since.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(IN_FLIGHT)).ok()?).ok()
    }

    pub fn into_row(self) -> Row {
        let mut row = Row {
            phase: if self.is_paced { Phase::Paced } else { Phase::Measure },
            status: Status::Timeout,
            error: format!(
                "the run was killed while this call had been running for over {} ms",
                short(self.elapsed_ms)
            ),
            sample_id: self.sample.to_string(),
            variant_id: self.variant_id,
            ..Row::default()
        };
        for (field, value) in [
            (Field::Step, self.step as f64),
            (Field::StartMs, self.start_ms),
            (Field::AxisValue, self.axis_value.into()),
            (Field::Repeat, self.repeat as f64),
            (Field::E2eMs, self.elapsed_ms),
        ] {
            row.readings[field] = Some(value);
        }
        row
    }
}

#[derive(Default)]
struct State {
    /// With the moment when it begins.
    call: Option<(CallInFlight, Instant)>,
    budget: Duration,
    is_over: bool,
}

/// A thread that sleeps until the current call's budget has passed. A call never wakes it, and it writes nothing
/// during a call that is on time.
pub struct Watchdog {
    shared: Arc<(Mutex<State>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watchdog {
    pub fn start(folder: &Path) -> std::io::Result<Self> {
        let mut file = File::create(folder.join(IN_FLIGHT))?;
        let shared = Arc::new((Mutex::new(State::default()), Condvar::new()));
        let own = Arc::clone(&shared);
        let thread = std::thread::spawn(move || {
            let mut state = lock(&own.0);
            while !state.is_over {
                let sleep = note_if_late(&mut state, &mut file).clamp(SHORTEST_SLEEP, LONGEST_SLEEP);
                state = own.1.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
            }
        });
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn begin(&self, call: CallInFlight, begins_at: Instant, budget: Duration) {
        let mut state = lock(&self.shared.0);
        (state.call, state.budget) = (Some((call, begins_at)), budget);
    }

    pub fn end(&self) {
        lock(&self.shared.0).call = None;
    }
}

/// Returns the time until it has to look again.
fn note_if_late(state: &mut State, file: &mut File) -> Duration {
    let Some((call, began)) = &mut state.call else { return state.budget };
    let elapsed = began.elapsed();
    if elapsed <= state.budget {
        return (*began + state.budget).saturating_duration_since(Instant::now());
    }
    call.elapsed_ms = milliseconds(elapsed);
    let note = format!("{:NOTE_BYTES$}\n", serde_json::to_string(call).unwrap_or_default());
    // A full disk also stops the run's next row, which reports it.
    let _ = file.rewind().and_then(|()| file.write_all(note.as_bytes()));
    elapsed
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        lock(&self.shared.0).is_over = true;
        self.shared.1.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
