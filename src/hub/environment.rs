//! The variables that the hub's Python client reads, with their older names.

use std::path::PathBuf;

use crate::user_cache::user_cache;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn hub_home() -> PathBuf {
    variable("HF_HOME").map_or_else(|| user_cache().join("huggingface"), PathBuf::from)
}

pub fn cache_folder() -> PathBuf {
    let named = variable("HF_HUB_CACHE").or_else(|| variable("HUGGINGFACE_HUB_CACHE"));
    named.map_or_else(|| hub_home().join("hub"), PathBuf::from)
}

pub fn endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()).trim_end_matches('/').into()
}

pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

pub fn token() -> Option<String> {
    let file = variable("HF_TOKEN_PATH").map_or_else(|| hub_home().join("token"), PathBuf::from);
    let token = variable("HF_TOKEN")
        .or_else(|| variable("HUGGING_FACE_HUB_TOKEN"))
        .or_else(|| std::fs::read_to_string(file).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
