//! Chooses the compiler and the headers that the kernels are built with, and hands them to cubecl.

mod alias;
mod search;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};

use self::search::Candidate;
use super::nvrtc::Nvrtc;
use super::version::{self, OLDEST, Version};
use crate::host::cache::user_cache;
use crate::host::python::{default_interpreter, import_folders, is_in_environment};

pub struct Toolkit {
    nvrtc: Nvrtc,
}

impl Toolkit {
    /// The first one that works with this driver and card. A process can have only one, so a later card shares it.
    pub fn for_card(driver: Version, architecture: u32) -> Result<&'static Self> {
        static CHOSEN: OnceLock<Result<Toolkit>> = OnceLock::new();
        let chosen = CHOSEN.get_or_init(|| choose(driver, architecture));
        let toolkit = chosen.as_ref().map_err(|error| anyhow!("CUDA cannot run: {error:#}"))?;
        if let Some(problem) = problem_with_card(&toolkit.nvrtc, architecture) {
            bail!(
                "CUDA cannot run: the NVRTC of another card {problem}; hide that card with CUDA_VISIBLE_DEVICES"
            );
        }
        Ok(toolkit)
    }

    pub fn version(&self) -> Version {
        self.nvrtc.version()
    }
}

fn advice(wanted: Version) -> String {
    let python = default_interpreter();
    // A system's own Python often refuses pip, unless it has NVIDIA's packages from pip already.
    if is_in_environment(&python)
        || import_folders(&python).iter().any(|folder| folder.join("nvidia").is_dir())
    {
        return format!("To fix this, run: {}", version::pip_command(wanted, &python));
    }
    format!(
        "To fix this, run vlaprof again in a Python virtual environment to get a pip command, or with NVIDIA's \
         apt repository run: sudo apt install cuda-toolkit-{}-{}",
        wanted.major, wanted.minor
    )
}

fn choose(driver: Version, architecture: u32) -> Result<Toolkit> {
    ensure!(
        driver >= OLDEST,
        "the driver supports only CUDA {driver}, and the kernels need {OLDEST} or newer. On a Jetson, install \
         JetPack 6 or newer. On Ubuntu, run: sudo ubuntu-drivers install"
    );
    let mut first_problem = None;
    for candidate in search::candidates() {
        let nvrtc = match Nvrtc::open(&candidate.nvrtc) {
            Ok(nvrtc) => nvrtc,
            // A bare name that the loader does not know is no problem to report.
            Err(_) if candidate.nvrtc.is_relative() => continue,
            Err(error) => {
                first_problem.get_or_insert(format!("NVRTC cannot be loaded ({error})"));
                continue;
            }
        };
        let problem = version::mismatch(nvrtc.version(), driver)
            .or_else(|| problem_with_headers(&candidate, &nvrtc))
            .or_else(|| problem_with_card(&nvrtc, architecture));
        if let Some(problem) = problem {
            first_problem.get_or_insert(format!("NVRTC ({}) {problem}", candidate.nvrtc.display()));
            continue;
        }
        hand_to_cubecl(&candidate)?;
        return Ok(Toolkit { nvrtc });
    }
    let problem = first_problem.unwrap_or("its compiler, NVRTC, was not found".into());
    bail!("{problem}. {}", advice(version::newest_usable(driver, architecture)))
}

fn problem_with_headers(candidate: &Candidate, nvrtc: &Nvrtc) -> Option<String> {
    if let Some(header) = candidate.missing_header() {
        return Some(format!(
            "has no header {header} beside it or under CUDA_PATH, CUDA_HOME or CONDA_PREFIX"
        ));
    }
    let folders = candidate.header_folders.iter().flat_map(|folder| [folder.clone(), folder.join("cccl")]);
    let options: Vec<String> = folders.map(|folder| format!("--include-path={}", folder.display())).collect();
    let compiled = nvrtc.compile(c"#include <cuda_runtime.h>\n#include <mma.h>\n", &options);
    compiled.err().map(|error| format!("cannot compile ({error})"))
}

fn problem_with_card(nvrtc: &Nvrtc, architecture: u32) -> Option<String> {
    // cubecl asks for the architecture in this form.
    let suffix = if architecture >= 90 { "a" } else { "" };
    let compiled = nvrtc.compile(c"", &[format!("--gpu-architecture=sm_{architecture}{suffix}")]);
    compiled.err().map(|error| format!("cannot compile for this sm_{architecture} card ({error})"))
}

/// cubecl takes no paths. It loads the library named `libnvrtc.so`, and reads the headers in `$CUDA_PATH/include`.
fn hand_to_cubecl(candidate: &Candidate) -> Result<()> {
    if cfg!(target_os = "linux") {
        alias::load(&candidate.nvrtc, "libnvrtc.so")
            .context("NVRTC cannot be prepared; check that TMPDIR can be written")?;
    }
    let include = match &candidate.header_folders[..] {
        [only] => only.clone(),
        several => merge(several).with_context(|| {
            format!("{} cannot be written; set XDG_CACHE_HOME to a writable folder", user_cache().display())
        })?,
    };
    let root = include.parent().unwrap_or(Path::new(""));
    // SAFETY: Rust's own reads take the same lock as this write, so only C code on another thread could race with
    // it. The only such code is the driver's, which has no context yet, and so no work on any thread.
    unsafe { std::env::set_var("CUDA_PATH", root) };
    Ok(())
}

/// One folder of links to all that these folders hold. Before CUDA 13, each pip package has its own headers.
fn merge(folders: &[PathBuf]) -> std::io::Result<PathBuf> {
    let name = format!("{:x}", Sha256::digest(format!("{folders:?}")));
    let merged = user_cache().join("vlaprof/cuda-headers").join(&name[..16]).join("include");
    std::fs::create_dir_all(&merged)?;
    for folder in folders {
        for entry in folder.read_dir()? {
            let entry = entry?;
            match std::os::unix::fs::symlink(entry.path(), merged.join(entry.file_name())) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
    }
    Ok(merged)
}
