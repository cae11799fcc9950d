//! `record`: becomes the command's own Python, with LeRobot's loop watched.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::json;
use vlaprof_engine::host::python::{default_interpreter, on_path};

use crate::cli::Exit;
use crate::cli::flags::RecordArgs;
use crate::python_package;
use crate::run::{Folder, FolderLock, default_folder};

const START: &str = "start(dict(map(json.loads, sys.argv[2:])), '_record_command', json.loads(sys.argv[1]))";

/// What Python would run.
struct Target<'a> {
    interpreter: PathBuf,
    /// `command`, `script` or `module`.
    kind: &'static str,
    name: PathBuf,
    arguments: &'a [String],
}

fn find_target(command: &[String]) -> Result<Target<'_>> {
    let (program, arguments) = command.split_first().context("give a command after --")?;
    let path = if program.contains('/') { Some(program.into()) } else { on_path(program) };
    let path: PathBuf = path.filter(|path| path.is_file()).with_context(|| {
        format!("there is no command {program}; activate the environment that has LeRobot, or give its path")
    })?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if !file_name.starts_with("python") {
        let interpreter = match interpreter_of_script(&path) {
            Some(interpreter) => interpreter,
            None if file_name.starts_with("lerobot-") => Some(path.with_file_name("python"))
                .filter(|beside| beside.exists())
                .unwrap_or_else(default_interpreter),
            None => bail!(
                "{program} is not a Python program; put `vlaprof record --` right before lerobot-rollout or python"
            ),
        };
        return Ok(Target { interpreter, kind: "command", name: path, arguments });
    }
    // Output is unbuffered in any case.
    match arguments.strip_prefix(&["-u".to_owned()]).unwrap_or(arguments) {
        [flag, module, arguments @ ..] if flag == "-m" => {
            Ok(Target { interpreter: path, kind: "module", name: module.into(), arguments })
        }
        [script, arguments @ ..] if Path::new(script).is_file() => {
            Ok(Target { interpreter: path, kind: "script", name: script.into(), arguments })
        }
        _ => bail!("after {program}, give the file of a script, or -m and a module"),
    }
}

/// From its `#!` line.
fn interpreter_of_script(script: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(std::fs::File::open(script).ok()?.take(4096)).read_line(&mut line).ok()?;
    let is_python =
        |word: &&Path| word.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    line.strip_prefix("#!")?.split_whitespace().map(Path::new).find(is_python).map(Path::to_owned)
}

pub fn record(arguments: &RecordArgs) -> Result<Exit> {
    let target = find_target(&arguments.command)?;
    let folder = arguments.out.clone().unwrap_or_else(|| default_folder(&target.name.to_string_lossy()));
    // So that a folder that is taken or cannot be written is found before the robot moves.
    if let Some(contents) = Folder::open(&folder)?.contents() {
        bail!("{} already contains {contents}; choose another --out", folder.display());
    }
    drop(FolderLock::take(&folder, None)?);
    let config = json!({
        "kind": target.kind,
        "target": target.name.to_string_lossy(),
        "arguments": target.arguments,
        "folder": std::path::absolute(&folder)?.to_string_lossy(),
        "vlaprof": std::env::current_exe()?.to_string_lossy(),
    });
    let interpreter = arguments.python.as_ref().unwrap_or(&target.interpreter);
    let mut python = Command::new(interpreter);
    python.args(["-u", "-c", &format!("{}\n{START}", python_package::LOADER), &config.to_string()]);
    // One argument may have only 128 KiB on Linux, so each module gets its own.
    python.args(python_package::sources().map(|module| json!(module).to_string()));
    // With no process between, the keyboard, every signal and the exit status are the command's own.
    let error = std::cfg_select! {
        unix => { std::os::unix::process::CommandExt::exec(&mut python) }
        _ => { std::io::Error::from(std::io::ErrorKind::Unsupported) }
    };
    Err(error).with_context(|| {
        format!("cannot start {}; name LeRobot's Python with --python", interpreter.display())
    })
}
