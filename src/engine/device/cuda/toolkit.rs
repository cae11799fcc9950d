//! The compiler and the headers that every kernel is built with when it first runs.

use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail, ensure};

use super::driver::{call, open_library};

const COMPILER: &[&str] =
    &["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"];
/// Each with the pip package that has it. PyTorch's wheels bring only some of these.
const HEADERS: [(&str, &str); 3] = [
    ("cuda_runtime.h", "nvidia-cuda-runtime"),
    ("crt/mma.h", "nvidia-cuda-crt"),
    ("nv/target", "nvidia-cuda-cccl"),
];

/// Returns NVRTC's version.
pub fn check() -> Result<String> {
    let usual_roots = ["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from).to_vec();
    let roots = std::env::var_os("CUDA_PATH").map_or(usual_roots, |root| vec![root.into()]);
    // cubecl takes the first folder that is there, whatever it holds.
    let include = roots.iter().find(|root| root.exists()).unwrap_or(&roots[0]).join("include");
    for (header, package) in HEADERS {
        if !include.join(header).exists() && !include.join("cccl").join(header).exists() {
            bail!(
                "CUDA cannot run: the toolkit's headers lack {header} in {}; install the whole CUDA toolkit \
                 (from pip, {package} has it), and set CUDA_PATH to it",
                include.display()
            );
        }
    }
    compile_nothing()
}

/// NVRTC loads libnvrtc-builtins only when it compiles.
fn compile_nothing() -> Result<String> {
    let nvrtc = open_library(COMPILER).context(
        "CUDA cannot run: NVRTC (libnvrtc) was not found; add the CUDA toolkit's lib64 to LD_LIBRARY_PATH",
    )?;
    let (mut major, mut minor, mut program) = (0, 0, null_mut());
    call!(nvrtc, "nvrtcVersion", &raw mut major => *mut c_int, &raw mut minor => *mut c_int);
    call!(
        nvrtc, "nvrtcCreateProgram", &raw mut program => *mut *mut c_void, c"".as_ptr() => *const c_char,
        null() => *const c_char, 0 => c_int, null() => *const *const c_char, null() => *const *const c_char
    );
    let code = call!(nvrtc, "nvrtcCompileProgram", program => *mut c_void, 0 => c_int, null() => *const *const c_char);
    call!(nvrtc, "nvrtcDestroyProgram", &raw mut program => *mut *mut c_void);
    // The kernels are compiled by the same library.
    std::mem::forget(nvrtc);
    ensure!(
        code == 0,
        "CUDA cannot run: NVRTC {major}.{minor} cannot compile (error {code}); add the folder of its \
         libnvrtc-builtins to LD_LIBRARY_PATH"
    );
    Ok(format!("{major}.{minor}"))
}
