//! Where this user's caches are.

use std::path::PathBuf;

pub fn user_cache() -> PathBuf {
    match std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None => std::env::home_dir().unwrap_or_default().join(".cache"),
    }
}
