//! Several robots on one server: a soak for each, in a thread of its own.

use std::cell::Cell;
use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_engine::{Progress, ProgressUnit, Silent};

use crate::policy::PolicySpec;
use crate::run::{self, FolderLock};
use crate::soak::shared_server::timing_of_clients;
use crate::soak::{self, RunStatus, Settings, SoakOptions};
use crate::sweep::{self, Session, StopAt};
use crate::workload::Inputs;

/// Each has a thread, a connection and its own frames.
const MAX_CLIENTS: u32 = 128;

/// `--clients 4`, or for a search `--clients 1,16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Clients {
    pub fewest: Option<u32>,
    pub most: u32,
}

impl FromStr for Clients {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |part: &str| part.trim().parse().ok().filter(|count| (1..=MAX_CLIENTS).contains(count));
        match text.split(',').map(count).collect::<Option<Vec<u32>>>().as_deref() {
            Some(&[most]) => Ok(Self { fewest: None, most }),
            Some(&[one, other]) => Ok(Self { fewest: Some(one.min(other)), most: one.max(other) }),
            _ => Err(format!("give a number from 1 to {MAX_CLIENTS}, or for `limit` two, as in 1,16")),
        }
    }
}

impl TryFrom<Value> for Clients {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.to_string().trim_matches(['"', '[', ']']).parse()
    }
}

impl From<Clients> for Value {
    fn from(clients: Clients) -> Value {
        clients.fewest.into_iter().chain([clients.most]).collect()
    }
}

/// Enough calls to estimate a median.
const CALLS_ALONE: usize = 24;
const LAST_CLIENT_DELAY_MS: f64 = 1.0;
const POLL: Duration = Duration::from_millis(100);

pub fn refuse_other_policies(settings: &Settings) -> Result<()> {
    ensure!(
        PolicySpec::parse(&settings.policy.model)?.kind.serves_several_clients(),
        "--clients needs a server that they can share: --model openpi:, openvla: or gr00t: with its address"
    );
    Ok(())
}

/// Completes the settings with what only the server knows, so that all clients use the same settings.
pub fn completed(settings: &Settings, inputs: Inputs) -> Result<Settings> {
    let mut session = Session::open(inputs, settings, &Silent)?;
    let settings = session.without_cut_lengths(settings)?;
    session.with_chunk(&settings)
}

/// What the clients share.
struct Fleet<'a> {
    settings: &'a Settings,
    plan: &'a SoakOptions,
    inputs: Inputs,
    folder: &'a Path,
    clients: u32,
    /// The clients wait here twice: until all are connected, since a busy server answers no handshake, and until
    /// all have warmed up.
    meeting: Barrier,
    first_due: OnceLock<Instant>,
    must_stop: AtomicBool,
    calls_made: AtomicU64,
}

/// One client's progress, which only the calling thread may show.
struct Relay<'a> {
    fleet: &'a Fleet<'a>,
    notices: Sender<String>,
    is_soaking: Cell<bool>,
}

impl Progress for Relay<'_> {
    fn advance(&self, amount: u64) {
        if self.is_soaking.get() {
            self.fleet.calls_made.fetch_add(amount, Relaxed);
        }
    }

    fn notice(&self, message: &str) {
        if self.is_soaking.get() {
            let _ = self.notices.send(message.to_owned());
        }
    }

    fn interrupted(&self) -> bool {
        self.fleet.must_stop.load(Relaxed)
    }
}

/// A soak with as many clients as `plan` asks for.
pub fn soak(settings: &Settings, folder: &Path, plan: &SoakOptions, progress: &dyn Progress) -> Result<()> {
    let Some(Clients { fewest, most: clients }) = plan.clients else {
        ensure!(!plan.stagger, "--stagger spaces the calls of several robots; give --clients, or drop it");
        return soak::run(settings, folder, plan, progress);
    };
    ensure!(fewest.is_none(), "soak takes one number of --clients; `vlaprof limit` searches between two");
    refuse_other_policies(settings)?;
    if clients == 1 {
        return soak::run(settings, folder, plan, progress);
    }
    let settings = &soak::paced(settings);
    settings.check()?;
    let _lock = FolderLock::take_for_several(folder)?;
    let inputs = Inputs::load(&settings.workload, settings.verdict.seed)?;
    let settings = &completed(settings, inputs.clone())?;
    let alone = run::alone_folder(folder);
    for part in (1..=clients).map(|client| run::client_folder(folder, client)).chain([alone.clone()]) {
        ensure!(
            !part.exists(),
            "that would write into {}, which exists already; choose another --out",
            part.display()
        );
    }
    if let Err(error) = measure_alone(settings, &alone, inputs.clone(), progress) {
        // The soak has not started yet, so the same command may use the folder again.
        let _ = std::fs::remove_dir_all(&alone);
        return Err(error);
    }
    run::write_clients(folder, clients)?;
    let fleet = Fleet {
        settings,
        plan,
        inputs,
        folder,
        clients,
        meeting: Barrier::new(clients as usize),
        first_due: OnceLock::new(),
        must_stop: AtomicBool::new(false),
        calls_made: AtomicU64::new(0),
    };
    let calls = soak::calls_within(plan.duration.0, &settings.verdict.control_loop()?) * u64::from(clients);
    progress.begin(&format!("Soaking with {clients} clients"), calls, ProgressUnit::Steps);
    let outcome = fleet.drive_all(progress);
    progress.finish();
    outcome
}

/// Measures one client alone, which meets no queue. The server's own timing cannot separate network time from
/// queue time.
fn measure_alone(settings: &Settings, folder: &Path, inputs: Inputs, progress: &dyn Progress) -> Result<()> {
    let mut short = settings.clone();
    let samples = CALLS_ALONE.div_ceil(settings.workload.variants().len());
    (short.workload.samples, short.workload.repeats, short.workload.paced) = (Some(samples), 1, false);
    let lock = FolderLock::take(folder, None)?;
    let mut session = Session::open(inputs, &short, progress)?;
    let stop_at = StopAt { is_trial: true, ..StopAt::default() };
    let status = sweep::measure(&mut session, &short, &lock, stop_at, progress)?;
    ensure!(status == RunStatus::Complete, "interrupted");
    Ok(())
}

impl Fleet<'_> {
    fn drive_all(&self, progress: &dyn Progress) -> Result<()> {
        std::thread::scope(|scope| {
            let (sender, notices) = mpsc::channel();
            let start = |client: u32| {
                let notices = sender.clone();
                scope.spawn(move || {
                    self.drive(client, &Relay { fleet: self, notices, is_soaking: Cell::new(false) })
                })
            };
            let threads: Vec<_> = (1..=self.clients).map(start).collect();
            drop(sender);
            loop {
                match notices.recv_timeout(POLL) {
                    Ok(notice) => progress.notice(&notice),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                progress.advance(self.calls_made.swap(0, Relaxed));
                self.must_stop.fetch_or(progress.interrupted(), Relaxed);
            }
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a client crashed"))?)
        })
    }

    fn drive(&self, client: u32, relay: &Relay) -> Result<()> {
        let Self { settings, plan, clients, .. } = *self;
        let interval_ms = settings.verdict.control_loop()?.call_interval_ms();
        let offset_ms = match (plan.stagger, client == clients) {
            (true, _) => interval_ms * f64::from(client - 1) / f64::from(clients),
            // Robots with equal periods keep colliding in the same order, so one of them is last every time.
            (false, true) => LAST_CLIENT_DELAY_MS.min(interval_ms / 100.0),
            (false, false) => 0.0,
        };
        let offset = Duration::from_secs_f64(offset_ms / 1000.0);
        let session = Session::open(self.inputs.clone(), settings, relay);
        self.meeting.wait();

        let first_due = || {
            relay.is_soaking.set(true);
            self.meeting.wait();
            *self.first_due.get_or_init(|| Instant::now() + soak::TIME_TO_PREPARE) + offset
        };
        let outcome = session.and_then(|mut session| {
            session
                .notes
                .push(format!("{clients} clients shared the server. {}", timing_of_clients(plan.stagger)));
            let lock = FolderLock::take(&run::client_folder(self.folder, client), None)?;
            soak::measure(&mut session, settings, &lock, plan, &first_due, relay)
        });
        // The others would go on under a lighter load than was asked for.
        self.must_stop.fetch_or(outcome.is_err(), Relaxed);
        if !relay.is_soaking.get() {
            self.meeting.wait();
        }
        outcome.with_context(|| format!("client {client} of {clients}"))
    }
}
