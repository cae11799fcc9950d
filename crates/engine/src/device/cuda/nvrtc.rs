//! NVRTC, the library that compiles the kernels.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Result, bail};
use vlaprof_text::escape::excerpt;

use super::driver::open_library;
use super::version::Version;

type Program = *mut c_void;
type Strings = *const *const c_char;

/// Functions of nvrtc.h. Each returns a status, which is 0 for success.
pub struct Nvrtc {
    get_version: extern "C" fn(&mut c_int, &mut c_int) -> c_int,
    create_program:
        unsafe extern "C" fn(&mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile_program: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    get_log_size: unsafe extern "C" fn(Program, &mut usize) -> c_int,
    get_log: unsafe extern "C" fn(Program, *mut c_char) -> c_int,
    destroy_program: unsafe extern "C" fn(&mut Program) -> c_int,
}

impl Nvrtc {
    /// `path` may be a bare name, which the system's loader then looks for.
    pub fn open(path: &Path) -> Result<Self> {
        let library = open_library(path)?;
        // SAFETY: each field has the signature that nvrtc.h gives its function, and the library stays loaded.
        let nvrtc = unsafe {
            Self {
                get_version: *library.get(b"nvrtcVersion")?,
                create_program: *library.get(b"nvrtcCreateProgram")?,
                compile_program: *library.get(b"nvrtcCompileProgram")?,
                get_log_size: *library.get(b"nvrtcGetProgramLogSize")?,
                get_log: *library.get(b"nvrtcGetProgramLog")?,
                destroy_program: *library.get(b"nvrtcDestroyProgram")?,
            }
        };
        // Some versions do not look for their builtins in their own folder. If they are missing, compiling says so.
        let _ = open_library(path.with_file_name(format!("libnvrtc-builtins.so.{}", nvrtc.version())));
        Ok(nvrtc)
    }

    pub fn version(&self) -> Version {
        let (mut major, mut minor) = (0, 0);
        (self.get_version)(&mut major, &mut minor);
        Version { major, minor }
    }

    /// The error is the start of the compiler's own log.
    pub fn compile(&self, source: &CStr, options: &[String]) -> Result<()> {
        let options =
            options.iter().map(|option| CString::new(option.as_str())).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let (mut program, mut log_bytes) = (null_mut(), 0);
        // SAFETY: the strings outlive the calls, and the log's buffer has the size that NVRTC asks for. NVRTC
        // answers a program that it could not create with an error.
        let (status, log) = unsafe {
            (self.create_program)(&mut program, source.as_ptr(), null(), 0, null(), null());
            let status = (self.compile_program)(program, pointers.len() as c_int, pointers.as_ptr());
            (self.get_log_size)(program, &mut log_bytes);
            let mut log = vec![0u8; log_bytes + 1];
            (self.get_log)(program, log.as_mut_ptr().cast());
            (self.destroy_program)(&mut program);
            (status, log)
        };
        if status != 0 {
            let log = CStr::from_bytes_until_nul(&log)?.to_string_lossy();
            bail!("{}", excerpt(log.lines().next().unwrap_or("it gave no reason"), 200));
        }
        Ok(())
    }
}
