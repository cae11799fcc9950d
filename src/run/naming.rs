//! The name of a folder that the user did not name.

use std::path::PathBuf;
use std::time::SystemTime;

/// `runs/<time>-<name>`, with a number added if that is taken.
pub fn default_folder(name: &str) -> PathBuf {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let last_part = name
        .split('?')
        .next()
        .unwrap_or(name)
        .trim_end_matches('/')
        .rsplit(['/', '\\', '@'])
        .next()
        .unwrap_or(name);
    let stem = format!("runs/{time}-{}", crate::text::escape::file_name(last_part));
    let numbered =
        (1..).map(|copy| PathBuf::from(if copy == 1 { stem.clone() } else { format!("{stem}-{copy}") }));
    numbered.into_iter().find(|folder| !folder.exists()).unwrap_or_default()
}
