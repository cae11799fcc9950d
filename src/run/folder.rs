//! What a folder is. Nothing else looks for the files that tell.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::samples::SAMPLES;
use super::{FORMAT_VERSION, Manifest, ScenarioEntry};
use crate::policy::PolicyInfo;
use crate::settings::Overrides;
use crate::text;

pub const MANIFEST: &str = "run.json";
pub const OUTPUTS: &str = "outputs.jsonl";
pub const VARIANTS: &str = "variants";
pub const CLIENTS: &str = "clients.json";
pub const SCENARIOS: &str = "scenarios.json";
pub const TUNING: &str = "tuning.json";
pub const LIMIT_KEYS: &str = "limit-settings.json";
const LIMIT_RESULT: &str = "limit.json";

pub enum Folder {
    Sweep(Box<Manifest>),
    Soak(Box<Manifest>),
    Recording(Box<Manifest>),
    /// A soak of several clients, with a run folder for each.
    SharedSoak(ClientCount),
    Scenarios(Vec<ScenarioEntry>),
    /// It has the keys that it was asked with, unless an early release wrote it.
    Limit(Option<Overrides>),
    Tuning(Overrides),
    Bag,
    /// Any other folder, a file, or nothing at all.
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct ClientCount {
    pub clients: u32,
}

/// The commands that take `--resume`.
#[derive(Clone, Copy, PartialEq)]
pub enum Resumable {
    Run,
    Limit,
    Tune,
}

impl Resumable {
    pub fn command(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Limit => "limit",
            Self::Tune => "tune",
        }
    }
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let find = |name: &str| Some(path.join(name)).filter(|file| file.exists());
        Ok(if let Some(file) = find(MANIFEST) {
            match parse_manifest(&file)? {
                manifest if manifest.recording.is_some() => Self::Recording(manifest),
                manifest if manifest.soak.is_some() => Self::Soak(manifest),
                manifest => Self::Sweep(manifest),
            }
        } else if let Some(file) = find(CLIENTS) {
            Self::SharedSoak(text::read_json(&file)?)
        } else if let Some(file) = find(SCENARIOS) {
            Self::Scenarios(text::read_json(&file)?)
        } else if let Some(file) = find(TUNING) {
            Self::Tuning(text::read_json(&file)?)
        } else if let Some(file) = find(LIMIT_KEYS) {
            Self::Limit(Some(read_limit_keys(&file)?))
        } else if find(LIMIT_RESULT).is_some() {
            Self::Limit(None)
        } else if holds_a_bag(path) {
            Self::Bag
        } else {
            Self::Other
        })
    }

    /// What vlaprof keeps in it, for a message; `None` if vlaprof did not write it.
    pub fn contents(&self) -> Option<&'static str> {
        match self {
            Self::Sweep(_) => Some("a run"),
            Self::Soak(_) => Some("a soak"),
            Self::Recording(_) => Some("a recorded loop"),
            Self::SharedSoak(_) => Some("a soak of several clients"),
            Self::Scenarios(_) => Some("several scenarios"),
            Self::Limit(_) => Some("a limit search"),
            Self::Tuning(_) => Some("a tuning"),
            Self::Bag | Self::Other => None,
        }
    }

    /// The command that can finish it by its folder alone.
    pub fn resumed_by(&self) -> Option<Resumable> {
        match self {
            Self::Sweep(_) => Some(Resumable::Run),
            Self::Limit(Some(_)) => Some(Resumable::Limit),
            Self::Tuning(_) => Some(Resumable::Tune),
            _ => None,
        }
    }

    /// `None` unless it is a single run.
    pub fn manifest(self) -> Option<Manifest> {
        match self {
            Self::Sweep(manifest) | Self::Soak(manifest) | Self::Recording(manifest) => Some(*manifest),
            _ => None,
        }
    }

    pub fn is_soak(&self) -> bool {
        matches!(self, Self::Soak(_) | Self::SharedSoak(_))
    }
}

/// A search over clients that does not store `stagger` is from a release that always staggered them.
fn read_limit_keys(path: &Path) -> Result<Overrides> {
    let mut keys: Overrides = text::read_json(path)?;
    let has_clients = keys.contains_key("clients");
    keys.entry("stagger").or_insert(has_clients.into());
    Ok(keys)
}

fn parse_manifest(path: &Path) -> Result<Box<Manifest>> {
    let value: Value = text::read_json(path)?;
    let version = value["format_version"]
        .as_u64()
        .with_context(|| format!("{} has no format_version", path.display()))?;
    ensure!(
        version <= u64::from(FORMAT_VERSION),
        "{} is of format {version}, and this vlaprof reads formats up to {FORMAT_VERSION}; upgrade vlaprof",
        path.display()
    );
    let mut manifest: Box<Manifest> =
        serde_json::from_value(value).with_context(|| format!("{} is not valid", path.display()))?;
    find_prompt_limit_note(&mut manifest.policy);
    Ok(manifest)
}

/// The first runs of format 1 have this note only among the others, in these words.
fn find_prompt_limit_note(policy: &mut PolicyInfo) {
    const BEGINNINGS: [&str; 2] = ["This model pads or truncates every prompt", "Prompts are not padded"];
    if policy.prompt_limit_note.is_none() {
        let is_it = |note: &&String| BEGINNINGS.iter().any(|words| note.starts_with(words));
        policy.prompt_limit_note = policy.notes.iter().find(is_it).cloned();
    }
}

fn holds_a_bag(path: &Path) -> bool {
    let mut entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    entries.any(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let unpacked = name.trim_end_matches(".zstd");
        !name.starts_with('.') && (unpacked.ends_with(".mcap") || unpacked.ends_with(".db3"))
    })
}

/// The manifest of a single run. For any other folder, the error says what to give.
pub fn read_manifest(path: &Path) -> Result<Manifest> {
    let fix = match Folder::open(path)? {
        Folder::Sweep(manifest) | Folder::Soak(manifest) | Folder::Recording(manifest) => {
            return Ok(*manifest);
        }
        Folder::SharedSoak(_) => "contains a soak of several clients; give one client's folder",
        Folder::Scenarios(_) => "contains several scenarios; check one of its folders, or compare them",
        Folder::Limit(_) => {
            "contains a limit search, whose result is limit.json; give one of its probes' folders"
        }
        Folder::Tuning(_) => {
            "contains a tuning, whose result is reports/tune.json; give one of its trials' folders"
        }
        Folder::Bag | Folder::Other => {
            "is not a run folder: it has no run.json. For a timing table, give the file"
        }
    };
    bail!("{} {fix}", path.display())
}

/// The folder that `path` is, or is the `samples.csv` or `run.json` of. `None` for a bag, and for any other file.
pub fn folder_of(path: &Path) -> Option<&Path> {
    if path.is_dir() {
        let is_a_bag = matches!(Folder::open(path), Ok(Folder::Bag));
        return (!is_a_bag).then_some(path);
    }
    let is_part = path.file_name().is_some_and(|name| name == SAMPLES || name == MANIFEST);
    let parent = path.parent().filter(|parent| is_part && parent.join(MANIFEST).is_file())?;
    Some(if parent.as_os_str().is_empty() { Path::new(".") } else { parent })
}

/// The runs and the studies in a plain folder, by their start times and then by name. One that cannot be read counts too.
pub fn runs_in(path: &Path) -> Vec<PathBuf> {
    if !matches!(Folder::open(path), Ok(Folder::Other)) {
        return Vec::new();
    }
    let mut runs = Vec::new();
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
        match Folder::open(&entry.path()) {
            Ok(Folder::Limit(_) | Folder::Tuning(_) | Folder::Bag) => {}
            Ok(Folder::Other) if !entry.path().join(SAMPLES).exists() => {}
            found => runs.push((
                found.ok().and_then(Folder::manifest).map(|manifest| manifest.start_time()),
                entry.path(),
            )),
        }
    }
    runs.sort();
    runs.into_iter().map(|(_, path)| path).collect()
}

/// As its manifest says, or else when the folder was last changed.
pub fn start_time_utc(path: &Path) -> Option<String> {
    let changed =
        || Some(humantime::format_rfc3339_seconds(path.metadata().ok()?.modified().ok()?).to_string());
    read_manifest(path).ok().map(|manifest| manifest.created_utc).or_else(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recorder_knows_every_kind_of_folder() {
        let recorder = include_str!("../../python/vlaprof/_folder.py");
        let taken: String = recorder.lines().filter(|line| line.starts_with("TAKEN_NAMES")).collect();
        for name in [MANIFEST, CLIENTS, SCENARIOS, TUNING, LIMIT_KEYS, LIMIT_RESULT] {
            assert!(taken.contains(&format!("{name:?}")), "{name}");
        }
    }
}
