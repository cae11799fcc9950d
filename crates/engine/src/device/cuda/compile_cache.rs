//! Keeps compiled kernels between runs.
//!
//! cubecl's key for a kernel is its name and its settings. The folder's name has the rest: the architecture,
//! the compiler, and this very binary, since the kernel's code may have changed.

use std::path::PathBuf;
use std::sync::Arc;

use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::version::Version;
use crate::host::cache::{binary_stamp, user_cache};

/// Without a folder that can be written, every run compiles afresh.
pub fn enable(architectures: &[u32], nvrtc_version: Version) {
    let mut config = CubeClRuntimeConfig::get().as_ref().clone();
    config.compilation.cache = folder(architectures, nvrtc_version).map(CacheConfig::File);
    *CubeClRuntimeConfig::storage().lock() = Some(Arc::new(config));
}

fn folder(architectures: &[u32], nvrtc_version: Version) -> Option<PathBuf> {
    // All cards of a process share one cache.
    let architecture =
        architectures.first().filter(|&first| architectures.iter().all(|other| other == first))?;
    let name = format!("sm_{architecture}-nvrtc-{nvrtc_version}-{}", binary_stamp()?);
    let folder = user_cache().join("vlaprof/kernels").join(name);
    std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)).ok()?;
    Some(folder)
}
