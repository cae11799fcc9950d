//! Which files of a folder make up a bag.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vlaprof_text::MIB;

use crate::input::DB3_ADVICE;

/// By name, without `.zstd`. Playing a compressed bag leaves an unpacked copy beside each part, which is passed over.
fn files_with(folder: &Path, extension: &str) -> BTreeMap<String, PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let named = paths.into_iter().map(|path| (part_name(&path), path));
    named.filter(|(name, _)| !name.starts_with('.') && name.ends_with(extension)).collect()
}

fn part_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".zstd").into()
}

/// Those that `metadata.yaml` lists, or else all.
pub fn parts(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = files_with(folder, ".mcap");
    ensure!(
        !files.is_empty(),
        "it is a ROS 2 bag in SQLite (.db3), which vlaprof does not read; {DB3_ADVICE}"
    );
    let metadata = folder.join("metadata.yaml");
    let metadata = if metadata.exists() { vlaprof_text::read(&metadata, 64 * MIB)? } else { String::new() };
    let after_key =
        metadata.lines().map(str::trim).skip_while(|line| *line != "relative_file_paths:").skip(1);
    let listed: Vec<String> = after_key
        .map_while(|line| line.strip_prefix("- "))
        .map(|name| part_name(Path::new(name.trim().trim_matches(['"', '\'']))))
        .filter(|name| name.ends_with(".mcap"))
        .collect();
    if listed.is_empty() {
        return Ok(files.into_values().collect());
    }
    let find = |name: &String| {
        files.get(name).cloned().with_context(|| {
            format!("its metadata.yaml lists {name:?}, which is missing; copy that file too, or run `ros2 bag reindex`")
        })
    };
    listed.iter().map(find).collect()
}
