//! Users' text: decoding it on the way in, and keeping it text on the way out.

pub mod delimited;
pub mod escape;
pub mod number;
pub mod panics;
pub mod secrets;

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

pub const MIB: u64 = 1 << 20;
/// The longest line of any table or instruction file.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Reads a text file as editors save it: UTF-8, or UTF-16 with a byte-order mark; any line ending. All of it is
/// used, so a byte that is not text is refused.
pub fn read(path: &Path, max_bytes: u64) -> Result<String> {
    let bytes = read_bytes(path, max_bytes)?;
    let text = decode(&bytes);
    if let Some(index) = text.lines().position(|line| line.contains([char::REPLACEMENT_CHARACTER, '\0'])) {
        bail!("cannot read {}: line {} is not UTF-8 text; save the file as UTF-8", path.display(), index + 1);
    }
    Ok(text.into_owned())
}

/// Reads a whole file or pipe, refusing one beyond `max_bytes`.
pub fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    use std::io::Read;
    let cannot_read = || format!("cannot read {}; check the path", path.display());
    let too_large = || format!("{} is over the limit of {} MiB; split it", path.display(), max_bytes / MIB);
    let file = std::fs::File::open(path).with_context(cannot_read)?;
    let stated_bytes = file.metadata().with_context(cannot_read)?.len();
    ensure!(stated_bytes <= max_bytes, too_large());
    let mut bytes = Vec::with_capacity(stated_bytes as usize + 1);
    file.take(max_bytes + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    ensure!(bytes.len() as u64 <= max_bytes, too_large());
    Ok(bytes)
}

/// Bytes to text with `\n` line ends. A byte that is not text becomes the replacement character.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// Refuses text with a line beyond [`MAX_LINE_BYTES`].
pub fn check_line_lengths(text: &str) -> Result<()> {
    match text.split('\n').position(|line| line.len() > MAX_LINE_BYTES) {
        Some(index) => bail!(line_too_long(index + 1)),
        None => Ok(()),
    }
}

pub fn line_too_long(line: usize) -> String {
    format!("line {line} is over the limit of 1 MiB; put one record on each line")
}

/// Reads a JSON file of settings or metadata.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read(path, 256 * MIB)?).with_context(|| format!("{} is not valid", path.display()))
}

/// `name`, or else the first of `name (2)`, `name (3)`... that is not taken.
pub fn unused_name(name: &str, is_taken: impl Fn(&String) -> bool) -> String {
    let mut numbered = (1..).map(|copy| if copy == 1 { name.to_owned() } else { format!("{name} ({copy})") });
    numbered.find(|name| !is_taken(name)).unwrap_or_default()
}

/// `a, b, c`, or for a long list `a, b, c and 27 more`.
pub fn listed(names: &[&str]) -> String {
    const MOST_NAMES: usize = 6;
    match names.len() {
        ..=MOST_NAMES => names.join(", "),
        count => format!("{} and {} more", names[..3].join(", "), count - 3),
    }
}

/// The id of the variant with this many instruction tokens, such as `L016`.
pub fn length_variant_id(tokens: f64) -> String {
    format!("L{tokens:03}")
}

/// For a reader, `16 tokens` in place of `L016`. Any other id stays as it is.
pub fn variant_name(id: &str) -> String {
    let tokens = id.strip_prefix('L').and_then(|digits| digits.parse::<u32>().ok());
    match tokens.filter(|&tokens| length_variant_id(tokens.into()) == id) {
        Some(tokens) => number::counted(tokens as usize, "token"),
        None => id.to_owned(),
    }
}

/// ` Did you mean "x"?` when one of `known` is close to `typed`, else nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(typed, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!(" Did you mean \"{name}\"?"),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, "\u{feff}é\nb".into(), "é\rb".into()] {
            assert_eq!(decode(&bytes), "é\nb");
        }
    }
}
