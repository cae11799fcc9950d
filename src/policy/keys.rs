//! API keys: where they come from, and keeping them out of every text.

const KEY_VARIABLES: [&str; 3] = ["VLAPROF_API_KEY", "OPENPI_API_KEY", "GR00T_API_TOKEN"];

/// The key from `VLAPROF_API_KEY`, or else from the protocol's own variable: one meant for another
/// protocol's server is never sent.
pub fn api_key(own_variable: Option<&str>) -> Option<String> {
    let value =
        |name: &str| std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    value(KEY_VARIABLES[0]).or_else(|| value(own_variable?))
}

/// A server may echo the key in an error, and a policy may print it.
pub fn without_keys(text: &str) -> String {
    let keys = KEY_VARIABLES.iter().chain(&["HF_TOKEN"]).filter_map(|name| std::env::var(name).ok());
    keys.filter(|key| !key.trim().is_empty())
        .fold(text.to_owned(), |text, key| text.replace(key.trim(), "[key]"))
}
