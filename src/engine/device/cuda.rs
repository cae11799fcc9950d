//! Checks for what CUDA needs at run time. Without this, burn panics on a thread of its own.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use libloading::Library;

use super::Hardware;

const DRIVER: &[&str] = &["libcuda.so.1", "libcuda.so", "nvcuda.dll"];
const COMPILER: &[&str] =
    &["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"];

fn open(names: &[&str]) -> Option<Library> {
    // SAFETY: loading runs the initialisers of NVIDIA's own libraries, as any CUDA program does.
    names.iter().find_map(|name| unsafe { Library::new(name) }.ok())
}

pub fn probe(index: usize) -> Result<Hardware> {
    let driver = open(DRIVER)
        .context("CUDA cannot run: no NVIDIA driver was found (libcuda); install it, or use --device cpu")?;
    let hardware = query(&driver, index as c_int)?;
    // Unloading the driver after cuInit is not safe.
    std::mem::forget(driver);
    let usual_roots = ["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from).to_vec();
    let roots = std::env::var_os("CUDA_PATH").map_or(usual_roots, |root| vec![root.into()]);
    ensure!(
        roots.iter().any(|root| root.join("include/cuda_runtime.h").exists()),
        "CUDA cannot run: the toolkit's headers were not found; install the CUDA toolkit, \
         and set CUDA_PATH to it"
    );
    open(COMPILER).context(
        "CUDA cannot run: NVRTC (libnvrtc) was not found; add the CUDA toolkit's lib64 to LD_LIBRARY_PATH",
    )?;
    Ok(hardware)
}

fn query(driver: &Library, index: c_int) -> Result<Hardware> {
    macro_rules! call {
        ($name:literal, $($argument:expr => $kind:ty),*) => {{
            // SAFETY: each signature is that of cuda.h, and each pointer is to a live local of its type.
            let code = unsafe {
                driver.get::<unsafe extern "C" fn($($kind),*) -> c_int>($name.as_bytes())?($($argument),*)
            };
            ensure!(
                code == 0,
                "CUDA cannot run on device {index}: {} gave error {code}; check `nvidia-smi`, \
                 or use --device cpu",
                $name
            );
        }};
    }
    let (mut device, mut version, mut name, mut context) = (0, 0, [0u8; 256], std::ptr::null_mut());
    let (mut free_bytes, mut total_bytes) = (0, 0);
    call!("cuInit", 0 => c_uint);
    call!("cuDriverGetVersion", &raw mut version => *mut c_int);
    call!("cuDeviceGet", &raw mut device => *mut c_int, index => c_int);
    call!("cuDeviceGetName", name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int);
    // The primary context is the one that burn goes on to use.
    call!("cuDevicePrimaryCtxRetain", &raw mut context => *mut *mut c_void, device => c_int);
    call!("cuCtxSetCurrent", context => *mut c_void);
    call!("cuMemGetInfo_v2", &raw mut free_bytes => *mut usize, &raw mut total_bytes => *mut usize);
    Ok(Hardware {
        gpu: Some(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned()),
        driver: Some(format!("CUDA {}.{}", version / 1000, version % 1000 / 10)),
        free_bytes: Some(free_bytes as u64),
        notes: Vec::new(),
    })
}
