//! Makes the system's loader answer a name with a library of our choice.
//!
//! cubecl asks the loader for `libnvrtc.so`. That would find a system toolkit of any version, and never pip's NVRTC.
//! The loader looks first among the libraries that it has loaded. So we load an empty library of that name, which
//! depends on the chosen one. A function that is looked up in it is then found in the chosen one.

use std::path::Path;

use anyhow::Result;

use crate::device::cuda::driver::open_library;

// From the ELF specification, for 64 bits.
const HEADER_BYTES: u64 = 64;
const SEGMENT_BYTES: u64 = 56;
const SYMBOL_BYTES: u64 = 24;
const DYNAMIC_ENTRY_BYTES: u64 = 16;
const SHARED_OBJECT: u16 = 3;
const MACHINE: u16 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_STACK: u32 = 0x6474_e551;
const READ_AND_WRITE: u32 = 6;
const DT_NULL: u64 = 0;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_SONAME: u64 = 14;
const LARGEST_PAGE_BYTES: u64 = 1 << 16;

pub fn load(library: &Path, name: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, empty_library(name.as_bytes(), library.as_os_str().as_encoded_bytes()))?;
    open_library(file.path())?;
    Ok(())
}

/// In order: the header, three segments, five dynamic entries, the null symbol, and the two names.
fn empty_library(name: &[u8], dependency: &[u8]) -> Vec<u8> {
    let strings = [b"\0", name, b"\0", dependency, b"\0"].concat();
    let dynamic_at = HEADER_BYTES + 3 * SEGMENT_BYTES;
    let symbols_at = dynamic_at + 5 * DYNAMIC_ENTRY_BYTES;
    let strings_at = symbols_at + SYMBOL_BYTES;

    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // The type, the machine, and the version in two halves.
    file.extend([SHARED_OBJECT, MACHINE, 1, 0].map(u16::to_le_bytes).concat());
    // Where the entry point, the segments and the sections are.
    file.extend([0, HEADER_BYTES, 0].map(u64::to_le_bytes).concat());
    // The flags in two halves, the sizes of the header and of a segment, the segments' count, and no sections.
    file.extend([0, 0, HEADER_BYTES as u16, SEGMENT_BYTES as u16, 3, 0, 0, 0].map(u16::to_le_bytes).concat());
    for (kind, at, bytes, alignment) in [
        (PT_LOAD, 0, strings_at + strings.len() as u64, LARGEST_PAGE_BYTES),
        (PT_DYNAMIC, dynamic_at, symbols_at - dynamic_at, 8),
        // Without this one, the loader would make the stack executable.
        (PT_GNU_STACK, 0, 0, 16),
    ] {
        file.extend([kind, READ_AND_WRITE].map(u32::to_le_bytes).concat());
        file.extend([at, at, at, bytes, bytes, alignment].map(u64::to_le_bytes).concat());
    }
    let (name_at, dependency_at) = (1, 2 + name.len() as u64);
    for entry in [
        [DT_SONAME, name_at],
        [DT_NEEDED, dependency_at],
        [DT_STRTAB, strings_at],
        [DT_SYMTAB, symbols_at],
        [DT_NULL, 0],
    ] {
        file.extend(entry.map(u64::to_le_bytes).concat());
    }
    file.extend([0; SYMBOL_BYTES as usize]);
    file.extend(strings);
    file
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_the_chosen_library_is_found_under_the_other_name() {
        assert!(open_library("libalias-of-m.so").is_err());
        load(Path::new("libm.so.6"), "libalias-of-m.so").unwrap();
        // SAFETY: this is the signature of sqrt in math.h.
        let sqrt =
            unsafe { open_library("libalias-of-m.so").unwrap().get::<extern "C" fn(f64) -> f64>(b"sqrt") };
        assert_eq!(sqrt.unwrap()(49.0), 7.0);
    }
}
