//! Calls from other code must never give a verdict on this code. Runs, scenarios and searches share this rule.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::policy::{SourceModules, file_revision, python_file};
use crate::run::{self, Folder, Manifest};

fn has_changed(file: &Path) -> String {
    format!(
        "{} has changed or is gone, so the stored calls are from other code. Restore the file, or measure again with \
         another --out",
        file.display()
    )
}

/// Compares the files on disk with those that the run in `folder` measured, if it has measured a call.
pub fn refuse_changed_code(model: &str, folder: &Path) -> Result<()> {
    let Some(manifest) = Folder::open(folder)?.manifest() else { return Ok(()) };
    if !run::has_measured_call(folder) {
        return Ok(());
    }
    let policy_file = python_file(model);
    let beside_it = policy_file.and_then(Path::parent).unwrap_or(Path::new(""));
    let own = policy_file
        .map(Path::to_owned)
        .zip(manifest.policy.revision.as_ref().filter(|_| manifest.policy.family == "python"));
    let modules = manifest.source_modules.values().map(|file| (beside_it.join(&file.path), &file.revision));
    for (file, revision) in own.into_iter().chain(modules) {
        ensure!(file_revision(&file).is_ok_and(|now| now == *revision), has_changed(&file));
    }
    Ok(())
}

/// A stored run may lack the checksum of a module, as those of format 1 do. Then the file must be older than the run.
pub fn refuse_newer_modules(model: &str, manifest: &Manifest, imported: &SourceModules) -> Result<()> {
    let Ok(created) = humantime::parse_rfc3339_weak(&manifest.created_utc) else { return Ok(()) };
    let beside_it = python_file(model).and_then(Path::parent).unwrap_or(Path::new(""));
    for (_, module) in imported.iter().filter(|(name, _)| !manifest.source_modules.contains_key(*name)) {
        let file = beside_it.join(&module.path);
        // The time of the run is rounded down to a second.
        ensure!(file.metadata()?.modified()? < created + Duration::from_secs(1), has_changed(&file));
    }
    Ok(())
}

/// Adds the modules that a loaded policy has imported, and returns whether any was new. The same name may now lead
/// to another file, and a policy that was restarted has read its files again.
pub fn add_modules(manifest: &mut Manifest, imported: &SourceModules) -> Result<bool> {
    let mut has_new = false;
    for (name, file) in imported {
        match manifest.source_modules.get(name) {
            Some(known) => ensure!(known.revision == file.revision, has_changed(&file.path)),
            None => {
                manifest.source_modules.insert(name.clone(), file.clone());
                has_new = true;
            }
        }
    }
    Ok(has_new)
}
