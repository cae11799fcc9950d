//! The `vlaprof` Python package, embedded so that any interpreter can use it with nothing installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../python/vlaprof/", $name, ".py")))),*]
    };
}

const MODULES: &[(&str, &str)] = modules![
    "__init__",
    "_adapters",
    "_busy_processes",
    "_columns",
    "_commands",
    "_cpu_wait",
    "_devices",
    "_folder",
    "_garbage",
    "_jetson",
    "_layers",
    "_lerobot",
    "_lerobot_commands",
    "_lerobot_inputs",
    "_lerobot_loading",
    "_lerobot_loop",
    "_lerobot_rollout",
    "_lerobot_server",
    "_lerobot_types",
    "_loop_thread",
    "_own_modules",
    "_record_command",
    "_recorder",
    "_reply",
    "_run",
    "_secrets",
    "_source",
    "_stage",
    "_step_clock",
    "_worker",
    "_wrapping"
];

/// Defines `start(sources, module, config)`, which calls that module's `main`. It comes before any installed
/// package, whose version may differ.
pub const LOADER: &str = include_str!("../python/loader.py");

/// The modules for which `is_wanted` holds, as the loader takes them.
pub fn sources(is_wanted: impl Fn(&str) -> bool) -> Value {
    MODULES.iter().copied().filter(|(name, _)| is_wanted(name)).collect()
}

/// Whether `program` lies in the `bin` folder of a virtual or a conda environment.
pub fn is_in_environment(program: &Path) -> bool {
    let Some(environment) = program.ancestors().nth(2) else { return false };
    ["pyvenv.cfg", "conda-meta"].iter().any(|mark| environment.join(mark).exists())
}

/// The interpreter beside `program`, if that was installed in a virtual or a conda environment.
pub fn interpreter_beside(program: &Path) -> Option<PathBuf> {
    let program = program.canonicalize().ok()?;
    Some(program.with_file_name("python")).filter(|python| is_in_environment(&program) && python.exists())
}

/// Where this interpreter finds installed packages. One that cannot run has no such folders.
pub fn import_folders(python: &Path) -> Vec<PathBuf> {
    let Ok(output) = Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output()
    else {
        return Vec::new();
    };
    let listing = String::from_utf8_lossy(&output.stdout);
    listing.lines().map(PathBuf::from).filter(|folder| folder.is_absolute()).collect()
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// That of the environment that vlaprof was installed in, or of the active one, or the one on the PATH.
pub fn default_interpreter() -> PathBuf {
    let installed = || interpreter_beside(&std::env::current_exe().ok()?);
    let active = || {
        Some(PathBuf::from(std::env::var_os("VIRTUAL_ENV")?).join("bin/python")).filter(|path| path.exists())
    };
    installed().or_else(active).or_else(|| on_path("python3")).unwrap_or_else(|| "python".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_module_of_the_wheel_is_embedded() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/python/vlaprof")).unwrap();
        for name in files.map(|file| file.unwrap().file_name().into_string().unwrap()) {
            let Some(module) = name.strip_suffix(".py") else { continue };
            assert!(super::MODULES.iter().any(|(embedded, _)| *embedded == module), "{name}");
        }
    }
}
