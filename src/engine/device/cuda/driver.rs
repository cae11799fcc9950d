//! What NVIDIA's driver says of its cards.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;

use anyhow::{Context, Result, ensure};
use libloading::Library;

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

pub fn open_library(names: &[&str]) -> Option<Library> {
    // SAFETY: loading runs the initialisers of NVIDIA's own libraries, as any CUDA program does.
    names.iter().find_map(|name| unsafe { Library::new(name) }.ok())
}

/// Calls a C function that returns a status.
macro_rules! call {
    ($library:expr, $name:literal, $($argument:expr => $kind:ty),*) => {
        // SAFETY: each signature is that of NVIDIA's header, and each pointer is to a live local of its type.
        unsafe { $library.get::<unsafe extern "C" fn($($kind),*) -> c_int>($name.as_bytes())?($($argument),*) }
    };
}
pub(super) use call;

macro_rules! ask {
    ($driver:expr, $index:expr, $name:literal, $($arguments:tt)*) => {{
        let code = call!($driver.0, $name, $($arguments)*);
        ensure!(
            code == 0,
            "CUDA cannot run on device {}: {} gave error {code}; check `nvidia-smi`, or use --device cpu",
            $index,
            $name
        );
    }};
}

/// Never unloaded, which is not safe after cuInit.
pub struct Driver(ManuallyDrop<Library>);

impl Driver {
    pub fn open() -> Result<Self> {
        let library = open_library(&["libcuda.so.1", "libcuda.so", "nvcuda.dll"]).context(
            "CUDA cannot run: no NVIDIA driver was found (libcuda); install it, or use --device cpu",
        )?;
        Ok(Self(ManuallyDrop::new(library)))
    }

    pub fn version(&self) -> Result<String> {
        let mut version = 0;
        ask!(self, 0, "cuDriverGetVersion", &raw mut version => *mut c_int);
        Ok(format!("CUDA {}.{}", version / 1000, version % 1000 / 10))
    }

    fn device(&self, index: usize) -> Result<c_int> {
        let mut device = 0;
        ask!(self, index, "cuInit", 0 => c_uint);
        ask!(self, index, "cuDeviceGet", &raw mut device => *mut c_int, index as c_int => c_int);
        Ok(device)
    }

    pub fn card(&self, index: usize) -> Result<Card> {
        let (device, mut name) = (self.device(index)?, [0u8; 256]);
        ask!(self, index, "cuDeviceGetName", name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int);
        let read = |attribute: Attribute| {
            let mut value = 0;
            ask!(self, index, "cuDeviceGetAttribute", &raw mut value => *mut c_int, attribute as c_int => c_int, device => c_int);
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
        ask!(self, index, "cuDevicePrimaryCtxRetain", &raw mut context => *mut *mut c_void, device => c_int);
        ask!(self, index, "cuCtxSetCurrent", context => *mut c_void);
        ask!(self, index, "cuMemGetInfo_v2", &raw mut free_bytes => *mut usize, &raw mut total_bytes => *mut usize);
        Ok(free_bytes as u64)
    }
}
