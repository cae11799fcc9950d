//! What NVIDIA's driver says of its cards.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};

use anyhow::{Context, Result, bail};
use libloading::Library;

use super::version::Version;

/// From `CUdevice_attribute` in cuda.h.
#[derive(Clone, Copy)]
enum Attribute {
    ClockKhz = 13,
    Multiprocessors = 16,
    IsIntegrated = 18,
    MemoryClockKhz = 36,
    MemoryBusBits = 37,
    CacheBytes = 38,
    MajorArchitecture = 75,
    MinorArchitecture = 76,
}

#[derive(Default)]
pub struct Card {
    pub name: String,
    /// 90 for sm_90.
    pub architecture: u32,
    pub is_integrated: bool,
    pub multiprocessors: u32,
    pub clock_khz: u32,
    pub memory_clock_khz: u32,
    pub memory_bus_bits: u32,
    pub cache_bytes: u32,
}

/// A library is never unloaded, since cubecl goes on to use it and its functions are kept.
pub fn open_library(name: impl AsRef<OsStr>) -> Result<&'static Library> {
    // SAFETY: loading runs the initialisers of NVIDIA's own libraries, as any CUDA program does.
    let library = unsafe { Library::new(name) }?;
    Ok(Box::leak(Box::new(library)))
}

/// Functions of cuda.h. Each returns a status, which is 0 for success.
pub struct Driver {
    get_version: extern "C" fn(&mut c_int) -> c_int,
    init: extern "C" fn(c_uint) -> c_int,
    get_device: extern "C" fn(&mut c_int, c_int) -> c_int,
    get_name: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int,
    get_attribute: extern "C" fn(&mut c_int, c_int, c_int) -> c_int,
    retain_context: extern "C" fn(&mut *mut c_void, c_int) -> c_int,
    set_context: unsafe extern "C" fn(*mut c_void) -> c_int,
    get_uuid: extern "C" fn(&mut [u8; 16], c_int) -> c_int,
    get_error_name: extern "C" fn(c_int, &mut *const c_char) -> c_int,
    get_memory: extern "C" fn(&mut usize, &mut usize) -> c_int,
}

impl Driver {
    pub fn open() -> Result<Self> {
        // cubecl tries these names in this order.
        let names = ["libcuda.so", "libcuda.so.1", "nvcuda.dll"];
        let library = names.iter().find_map(|name| open_library(name).ok()).context(
            "CUDA cannot run: no NVIDIA driver was found (libcuda); install it, or use --device cpu",
        )?;
        // SAFETY: each field has the signature that cuda.h gives its function, and the library stays loaded.
        unsafe {
            Ok(Self {
                get_version: *library.get(b"cuDriverGetVersion")?,
                init: *library.get(b"cuInit")?,
                get_device: *library.get(b"cuDeviceGet")?,
                get_name: *library.get(b"cuDeviceGetName")?,
                get_attribute: *library.get(b"cuDeviceGetAttribute")?,
                retain_context: *library.get(b"cuDevicePrimaryCtxRetain")?,
                set_context: *library.get(b"cuCtxSetCurrent")?,
                get_uuid: *library.get(b"cuDeviceGetUuid")?,
                get_error_name: *library.get(b"cuGetErrorName")?,
                get_memory: *library.get(b"cuMemGetInfo_v2")?,
            })
        }
    }

    fn check(&self, status: c_int, function: &str, index: usize) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = std::ptr::null();
        let error = match (self.get_error_name)(status, &mut name) {
            // SAFETY: on success, the driver has given one of its static C strings.
            0 => unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned(),
            _ => format!("error {status}"),
        };
        bail!(
            "CUDA cannot run on device {index}: {function} gave {error}; check `nvidia-smi`, or use --device cpu"
        )
    }

    /// As NVML writes it.
    pub fn uuid(&self, index: usize) -> Result<String> {
        let mut bytes = [0; 16];
        self.check((self.get_uuid)(&mut bytes, self.device(index)?), "cuDeviceGetUuid", index)?;
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        Ok(format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]))
    }

    /// The newest CUDA whose code it can load.
    pub fn version(&self) -> Result<Version> {
        let mut version = 0;
        self.check((self.get_version)(&mut version), "cuDriverGetVersion", 0)?;
        Ok(Version { major: version / 1000, minor: version % 1000 / 10 })
    }

    fn device(&self, index: usize) -> Result<c_int> {
        let mut device = 0;
        self.check((self.init)(0), "cuInit", index)?;
        self.check((self.get_device)(&mut device, index as c_int), "cuDeviceGet", index)?;
        Ok(device)
    }

    pub fn card(&self, index: usize) -> Result<Card> {
        let (device, mut name) = (self.device(index)?, [0u8; 256]);
        // SAFETY: the buffer is longer than the length that the driver is given.
        let status = unsafe { (self.get_name)(name.as_mut_ptr().cast(), 255, device) };
        self.check(status, "cuDeviceGetName", index)?;
        let read = |attribute: Attribute| -> Result<u32> {
            let mut value = 0;
            self.check(
                (self.get_attribute)(&mut value, attribute as c_int, device),
                "cuDeviceGetAttribute",
                index,
            )?;
            Ok(value as u32)
        };
        Ok(Card {
            name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(),
            architecture: 10 * read(Attribute::MajorArchitecture)? + read(Attribute::MinorArchitecture)?,
            is_integrated: read(Attribute::IsIntegrated)? != 0,
            multiprocessors: read(Attribute::Multiprocessors)?,
            cache_bytes: read(Attribute::CacheBytes)?,
            // Only the roofline needs these, and a driver may withhold them.
            clock_khz: read(Attribute::ClockKhz).unwrap_or(0),
            memory_clock_khz: read(Attribute::MemoryClockKhz).unwrap_or(0),
            memory_bus_bits: read(Attribute::MemoryBusBits).unwrap_or(0),
        })
    }

    /// Of every card that this process can see.
    #[cfg(feature = "cuda")]
    pub fn architectures(&self) -> Vec<u32> {
        (0..).map_while(|index| self.card(index).ok()).map(|card| card.architecture).collect()
    }

    pub fn free_bytes(&self, index: usize) -> Result<u64> {
        let (device, mut context, mut free_bytes, mut total_bytes) =
            (self.device(index)?, std::ptr::null_mut(), 0, 0);
        // The primary context is the one that burn goes on to use.
        self.check((self.retain_context)(&mut context, device), "cuDevicePrimaryCtxRetain", index)?;
        // SAFETY: the driver has just given this context, and it is never released.
        self.check(unsafe { (self.set_context)(context) }, "cuCtxSetCurrent", index)?;
        self.check((self.get_memory)(&mut free_bytes, &mut total_bytes), "cuMemGetInfo", index)?;
        Ok(free_bytes as u64)
    }
}
