//! Where a server's API key comes from.

/// The key from `VLAPROF_API_KEY`, or else from the protocol's own variable: one meant for another
/// protocol's server is never sent.
pub fn api_key(own_variable: Option<&str>) -> Option<String> {
    let value =
        |name: &str| std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    value("VLAPROF_API_KEY").or_else(|| value(own_variable?))
}
