//! Where this user's caches are.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

pub fn user_cache() -> PathBuf {
    match std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None => std::env::home_dir().unwrap_or_default().join(".cache"),
    }
}

/// Tells this binary from other builds, for a cache that depends on its code.
pub fn binary_stamp() -> Option<String> {
    let binary = std::env::current_exe().and_then(std::fs::metadata).ok()?;
    let built_s = binary.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs();
    Some(format!("{}-{built_s}", binary.len()))
}
