//! The variables that the hub's Python client reads, with their older names.

use std::path::PathBuf;

use crate::host::cache::user_cache;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// With `~` and `$NAME` expanded, which an `.env` file or a Dockerfile leaves as they are.
fn path_variable(name: &str) -> Option<PathBuf> {
    let path = variable(name)?;
    let expanded = shellexpand::full_with_context_no_errors(&path, || variable("HOME"), variable);
    Some(expanded.into_owned().into())
}

fn hub_home() -> PathBuf {
    path_variable("HF_HOME").unwrap_or_else(|| user_cache().join("huggingface"))
}

pub fn cache_folder() -> PathBuf {
    let named = path_variable("HF_HUB_CACHE").or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"));
    named.unwrap_or_else(|| hub_home().join("hub"))
}

pub fn endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()).trim_end_matches('/').into()
}

/// The variable that forbids the network, if one does.
pub fn offline_variable() -> Option<&'static str> {
    let (name, value) = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]
        .into_iter()
        .find_map(|name| Some((name, variable(name)?)))?;
    ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()).then_some(name)
}

pub fn token() -> Option<String> {
    let file = path_variable("HF_TOKEN_PATH").unwrap_or_else(|| hub_home().join("token"));
    let token = variable("HF_TOKEN")
        .or_else(|| variable("HUGGING_FACE_HUB_TOKEN"))
        .or_else(|| std::fs::read_to_string(file).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
