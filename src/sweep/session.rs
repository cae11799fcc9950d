//! A loaded policy with its inputs, and what loading it cost.

use std::time::{Instant, SystemTime};

use anyhow::Result;
use vlaprof_engine::device::Device;
use vlaprof_engine::host::memory::keep_freed_memory;
use vlaprof_engine::host::slurm::allocated_cores;
use vlaprof_engine::{Progress, ProgressUnit};

use crate::measure::{self, DeviceLimits, ResidentMemory, device_limits, resident_mb};
use crate::policy::{self, Location, Policy, PolicyInfo, PolicyKind, Purpose, SourceModules};
use crate::run::{FORMAT_VERSION, Manifest, RunStatus};
use crate::settings::{Settings, milliseconds};
use crate::text::secrets::scrub;
use crate::workload::{Inputs, Workload};

pub struct Session<'a> {
    pub policy: Box<dyn Policy + 'a>,
    /// Notes that are added to each run of this session.
    pub notes: Vec<String>,
    inputs: Inputs,
    load_time_ms: f64,
    resident_memory: ResidentMemory,
    device_limits: Option<DeviceLimits>,
}

/// Sizes the engine's thread pool. It applies to the whole process, so only the first call counts.
pub fn set_threads(settings: &Settings) {
    // With this thread in the pool, a small kernel costs no hand-over to another thread.
    let _ = rayon::ThreadPoolBuilder::new()
        .num_threads(settings.policy.threads.or_else(allocated_cores).unwrap_or(0))
        .use_current_thread()
        .build_global();
}

/// Passes progress on, and adds up the time spent on downloads.
struct DownloadWatch<'a> {
    progress: &'a dyn Progress,
    began: std::cell::Cell<Option<Instant>>,
    total_ms: std::cell::Cell<f64>,
}

impl Progress for DownloadWatch<'_> {
    fn begin(&self, task: &str, total: u64, unit: ProgressUnit) {
        self.began.set((unit == ProgressUnit::Bytes).then(Instant::now));
        self.progress.begin(task, total, unit);
    }

    fn advance(&self, amount: u64) {
        self.progress.advance(amount);
    }

    fn finish(&self) {
        self.progress.finish();
        self.total_ms.update(|total_ms| {
            total_ms + self.began.take().map_or(0.0, |began| milliseconds(began.elapsed()))
        });
    }

    fn notice(&self, message: &str) {
        self.progress.notice(message);
    }

    fn interrupted(&self) -> bool {
        self.progress.interrupted()
    }
}

impl<'a> Session<'a> {
    /// Loads the policy that the settings name.
    pub fn open(inputs: Inputs, settings: &Settings, progress: &dyn Progress) -> Result<Self> {
        let kind = settings.check()?;
        // The flag refuses these codes, but a stored sweep file must still open.
        for code in settings.verdict.accept.iter().filter(|code| !code.can_be_accepted()) {
            progress
                .notice(&format!("accept cannot overrule {code}, so you can remove it from the sweep file."));
        }
        set_threads(settings);
        let before_load_mb = resident_mb(Location::ThisProcess);
        progress.part(&format!("Loading {}...", settings.policy.model));
        let (watch, began) = (
            DownloadWatch { progress, began: Default::default(), total_ms: Default::default() },
            Instant::now(),
        );
        let policy = policy::load(&settings.policy_request(), Purpose::Timing, &watch)?;
        let load_time_ms = milliseconds(began.elapsed()) - watch.total_ms.get();
        let mut session = Self { load_time_ms, ..Self::with_policy(policy, inputs) };
        if kind == PolicyKind::BuiltIn {
            let device: Device = settings.policy.device.parse()?;
            session.resident_memory.before_load_mb = before_load_mb;
            session.device_limits = device_limits(device, settings.policy.asked_precision());
            if let Some(limits) = &mut session.device_limits {
                limits.time_over_f32 = measure::time_over_f32(settings.policy.arithmetic);
            }
            keep_freed_memory();
        }
        Ok(session)
    }

    /// For a policy that its caller has loaded.
    pub fn with_policy(policy: Box<dyn Policy + 'a>, inputs: Inputs) -> Self {
        let resident_memory = ResidentMemory {
            after_load_mb: resident_mb(policy.info().location),
            ..ResidentMemory::default()
        };
        Self { policy, notes: Vec::new(), inputs, load_time_ms: 0.0, resident_memory, device_limits: None }
    }

    /// The workload for `settings`, and the manifest of a run that is about to measure it.
    pub fn plan(&self, settings: &Settings) -> Result<(Workload, Manifest)> {
        let image_size = settings.workload.image_size.map(|size| size.0).or(self.policy.info().image_size);
        let info = &PolicyInfo { image_size, ..self.policy.info().clone() };
        let workload = Workload::build(
            &self.inputs,
            &settings.workload,
            settings.verdict.seed,
            info,
            self.policy.counter(),
        )?;
        // A dataset may have decided these.
        let policy = PolicyInfo {
            cameras: workload.variants.iter().map(|variant| variant.cameras).max().unwrap_or(0),
            state_size: workload.samples.first().map_or(0, |sample| sample.state.len()),
            notes: info.notes.iter().map(|note| scrub(note).into()).collect(),
            ..info.clone()
        };
        let source = measure::source_state(policy::python_file(&settings.policy.model));
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            status: RunStatus::Running,
            created_utc: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            host: measure::host_name(),
            source_commit: source.commit,
            source_is_modified: source.is_modified,
            source_modules: SourceModules::new(),
            settings: settings.clone(),
            policy,
            load_time_ms: Some(self.load_time_ms).filter(|&ms| ms > 0.0),
            workload_sha256: workload.sha256(),
            notes: [&workload.notes[..], &self.notes[..]].concat(),
            environment: measure::environment(info),
            other_busy_cores: None,
            cpu_wait_share: None,
            throttling: Default::default(),
            compilations: Default::default(),
            diagnosis: None,
            device_limits: self.device_limits.clone(),
            resident_memory: self.resident_memory,
            own_peaks_mb: Default::default(),
            rounds: Vec::new(),
            watch: None,
            soak: None,
            recording: None,
            layers: None,
            restarts: 0,
        };
        Ok((workload, manifest))
    }
}
