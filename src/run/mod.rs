//! vlaprof's own folders: one writer, and one strict reader.

mod clients;
mod folder;
mod line;
mod outputs;
mod resources;
mod samples;
mod scenarios;
mod timings;
mod tuning;
mod writer;

use std::path::Path;

pub use self::clients::{CLIENTS, alone_folder, client_folder, read_clients, write_clients};
pub use self::folder::{holds_run, is_raw_data, is_recording, is_soak, read_manifest};
pub use self::outputs::read_inputs_and_outputs;
pub use self::resources::{ResourceLog, read_resources};
pub use self::samples::SAMPLES;
pub use self::scenarios::{read_scenarios, read_skip, scenario_folder, write_scenarios, write_skip};
pub use self::timings::load_timings;
pub use self::tuning::{TUNING, read_tuning, write_tuning, write_winner};
pub use self::writer::{FolderLock, RunWriter, write_manifest};

/// The run folder that `path` is, or is the `samples.csv` or `run.json` of.
pub fn folder_of(path: &Path) -> Option<&Path> {
    let is_part = path.file_name().is_some_and(|name| name == SAMPLES || name == folder::MANIFEST);
    let parent = path.parent().filter(|parent| is_part && parent.join(folder::MANIFEST).is_file());
    let parent = parent.map(|parent| if parent.as_os_str().is_empty() { Path::new(".") } else { parent });
    path.is_dir().then_some(path).or(parent)
}
