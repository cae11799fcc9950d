//! Python's environments. NVIDIA's libraries are often installed in one.

use std::path::{Path, PathBuf};
use std::process::Command;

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
