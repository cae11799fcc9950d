//! Where NVRTC and the CUDA headers may be.

use std::path::{Path, PathBuf};

use crate::host::python::{default_interpreter, import_folders};

/// pip's packages for torch lack the second.
const NEEDED_HEADERS: [&str; 2] = ["cuda_runtime.h", "crt/mma.h"];
/// For the system's loader. The name without a version is last, because a library stays loaded under its name.
const LIBRARY_NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];

#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub nvrtc: PathBuf,
    /// Each exists, and is named `include`.
    pub header_folders: Vec<PathBuf>,
}

impl Candidate {
    fn new(nvrtc: PathBuf, roots: &[PathBuf]) -> Self {
        let folders = roots.iter().map(|root| root.join("include"));
        Self { nvrtc, header_folders: folders.filter(|folder| folder.is_dir()).collect() }
    }

    pub fn missing_header(&self) -> Option<&'static str> {
        let is_there = |header: &str| self.header_folders.iter().any(|folder| folder.join(header).exists());
        NEEDED_HEADERS.into_iter().find(|header| !is_there(header))
    }
}

/// The most preferred comes first: the named toolkits, the Python environment, the system's toolkits, the library path.
pub fn candidates() -> Vec<Candidate> {
    let named_root = |variable: &str| std::path::absolute(std::env::var_os(variable)?).ok();
    let mut named_roots: Vec<PathBuf> =
        ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].into_iter().filter_map(named_root).collect();
    // conda keeps the headers in a folder for each platform.
    named_roots
        .extend(named_root("CONDA_PREFIX").iter().flat_map(|root| entries_named(&root.join("targets"), "")));
    let mut candidates: Vec<Candidate> = named_roots.iter().filter_map(|root| in_toolkit(root)).collect();
    for folder in import_folders(&default_interpreter()) {
        candidates.extend(in_pip_packages(&folder));
    }
    let system_roots = system_roots();
    candidates.extend(system_roots.iter().filter_map(|root| in_toolkit(root)));
    for name in LIBRARY_NAMES {
        for root in named_roots.iter().chain(&system_roots) {
            candidates.push(Candidate::new(name.into(), std::slice::from_ref(root)));
        }
    }
    candidates
}

/// What `folder` holds under names that start with `prefix`, in the order of the names.
fn entries_named(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn system_roots() -> Vec<PathBuf> {
    let mut roots = vec![PathBuf::from("/usr/local/cuda")];
    roots.extend(entries_named(Path::new("/usr/local"), "cuda-").into_iter().rev());
    roots.extend(["/opt/cuda", "/usr"].map(PathBuf::from));
    roots
}

fn nvrtc_under(root: &Path) -> Option<PathBuf> {
    ["lib64", "lib"].iter().flat_map(|folder| entries_named(&root.join(folder), "libnvrtc.so")).next()
}

fn in_toolkit(root: &Path) -> Option<Candidate> {
    Some(Candidate::new(nvrtc_under(root)?, &[root.to_owned()]))
}

fn in_pip_packages(site_packages: &Path) -> Vec<Candidate> {
    let package = |name: &str| site_packages.join("nvidia").join(name);
    // CUDA 13 has one folder, and older versions one for each package.
    let layouts = [
        (package("cu13"), vec![package("cu13")]),
        (package("cuda_nvrtc"), ["cuda_runtime", "cuda_nvcc", "cuda_cccl"].map(package).to_vec()),
    ];
    let mut candidates = Vec::new();
    for (compiler_root, header_roots) in layouts {
        let Some(nvrtc) = nvrtc_under(&compiler_root) else { continue };
        candidates.push(Candidate::new(nvrtc.clone(), &header_roots));
        // torch depends on Triton, which has a whole set of headers.
        candidates.push(Candidate::new(nvrtc, &[site_packages.join("triton/backends/nvidia")]));
    }
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first candidate with all headers, as paths under a site-packages folder that holds these files.
    fn first_complete(files: &[&str]) -> Option<Vec<String>> {
        let site = tempfile::tempdir().unwrap();
        for path in files.iter().map(|file| site.path().join(file)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let found =
            in_pip_packages(site.path()).into_iter().find(|found| found.missing_header().is_none())?;
        let paths = [found.nvrtc].into_iter().chain(found.header_folders);
        Some(paths.map(|path| path.strip_prefix(site.path()).unwrap().display().to_string()).collect())
    }

    #[test]
    fn torchs_nvrtc_gets_the_headers_of_triton() {
        let files = [
            "nvidia/cu13/lib/libnvrtc.alt.so.13",
            "nvidia/cu13/lib/libnvrtc.so.13",
            "nvidia/cu13/include/cuda_runtime.h",
            "triton/backends/nvidia/include/cuda_runtime.h",
            "triton/backends/nvidia/include/crt/mma.h",
        ];
        assert_eq!(first_complete(&files).unwrap(), [files[1], "triton/backends/nvidia/include"]);
        assert_eq!(first_complete(&files[..3]), None);
    }

    #[test]
    fn the_headers_of_cuda_12_come_from_several_packages() {
        let files = [
            "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "nvidia/cuda_runtime/include/cuda_runtime.h",
            "nvidia/cuda_nvcc/include/crt/mma.h",
        ];
        assert_eq!(
            first_complete(&files).unwrap(),
            [files[0], "nvidia/cuda_runtime/include", "nvidia/cuda_nvcc/include"]
        );
    }
}
