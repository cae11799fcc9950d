//! Writes vlaprof's own folders, and reads them strictly.

mod atomic;
mod clients;
mod commands;
mod folder;
mod in_flight;
mod line;
mod lock;
mod manifest;
mod naming;
mod outputs;
mod recording;
mod resources;
mod samples;
mod scenarios;
mod search;
mod timings;
mod unmeasured;
mod writer;

pub use self::atomic::write_atomically;
pub use self::clients::{alone_folder, client_folder, write_clients};
pub use self::folder::{ClientCount, Folder, Resumable, folder_of, read_manifest, runs_in, start_time_utc};
pub use self::in_flight::{CallInFlight, Watchdog};
pub use self::lock::{FolderLock, refuse_foreign_files, wait_until_free};
pub use self::manifest::{
    Compilations, FORMAT_VERSION, Manifest, OwnPeaks, Round, RunStatus, SoakRecord, Together,
};
pub use self::naming::default_folder;
pub use self::outputs::InputsAndOutputs;
pub use self::outputs::read_inputs_and_outputs;
pub use self::recording::{
    ACTION_AGE_MS, BusyProcess, CPU_WAIT, FRAME_AGE_MS, FRAME_INTERVAL_MS, GARBAGE_COLLECTION, Interruption,
    Recording,
};
pub use self::resources::{ResourceLog, read_resources};
pub use self::samples::SAMPLES;
pub use self::scenarios::ScenarioEntry;
pub use self::scenarios::{is_reserved, read_skip, scenario_folder, write_scenarios, write_skip};
pub use self::search::{forget_empty_limit, set_aside, write_search};
pub use self::timings::load_timings;
pub use self::unmeasured::{has_measured_call, may_start_again, remove_if_unmeasured};
pub use self::writer::{RunWriter, write_manifest};
