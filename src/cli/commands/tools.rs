//! The commands that help to set up: `models`, `init`, `schema` and `completions`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::json;
use vlaprof_engine::Progress;
use vlaprof_engine::device::Device;

use crate::analysis::Summary;
use crate::cli::Exit;
use crate::cli::console::Console;
use crate::cli::flags::{Cli, SchemaKind};
use crate::report::{self, json};
use crate::settings::{Layered, WorkloadSettings};
use crate::text::escape::shell;

pub fn models(device: &str, as_json: bool, console: &Console) -> Result<Exit> {
    let free_bytes = device.parse::<Device>()?.probe()?.free_bytes;
    let longest_tokens = WorkloadSettings::defaults().lengths.range().1 as usize;
    let sizes = vlaprof_engine::preset_sizes(free_bytes, longest_tokens)?;
    console.show(
        &report::models_page(&sizes, device, free_bytes),
        &json!({"device": device, "free_bytes": free_bytes, "models": sizes}),
        as_json,
    )?;
    Ok(Exit::Done)
}

pub fn init(path: &Path, console: &Console) -> Result<Exit> {
    let written = std::fs::File::create_new(path)
        .and_then(|mut file| file.write_all(crate::sweep_file::TEMPLATE.as_bytes()));
    written.with_context(|| format!("cannot create {}; give another name", path.display()))?;
    console.notice(&format!("Wrote {}. Edit it, then: vlaprof run {}", path.display(), shell(path)));
    Ok(Exit::Done)
}

pub fn schema(kind: SchemaKind, console: &Console) -> Result<Exit> {
    let schema = match kind {
        SchemaKind::Summary => schemars::schema_for!(Summary).to_value(),
        SchemaKind::Sweep => crate::sweep_file::json_schema(),
    };
    console.print(&json::pretty(&schema)?).map(|()| Exit::Done)
}

pub fn completions(shell: clap_complete::Shell, console: &Console) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "vlaprof", &mut script);
    console.print(&String::from_utf8_lossy(&script)).map(|()| Exit::Done)
}
