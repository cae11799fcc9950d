//! Numbers as people read them.

/// About three significant digits, and never an exponent.
pub fn short(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => 0,
        size if size >= 1000.0 => 0,
        size if size >= 10.0 => 1,
        size => (2.0 - size.log10().floor()).min(6.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// [`short`] without trailing zeros, for settings and counts.
pub fn plain(value: f64) -> String {
    let text = short(value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

/// [`plain`], rounded down, for a rate that has to pass when it is typed back in.
pub fn floored(value: f64) -> String {
    let scale = 10f64.powi((2.0 - value.log10().floor()).clamp(0.0, 6.0) as i32);
    plain((value * scale).floor() / scale)
}

pub fn bytes(count: u64) -> String {
    let mib = count as f64 / f64::from(1 << 20);
    if mib < 1024.0 { format!("{mib:.0} MiB") } else { format!("{:.1} GiB", mib / 1024.0) }
}

/// `40 s`, `12 min`, `1.5 h`.
pub fn duration_words(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{:.0} s", seconds.max(1.0)),
        ..6000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

pub fn percent(share: f64) -> String {
    format!("{}%", plain(100.0 * share))
}

/// Appends the shortest digits that read back as `value`; nothing for NaN.
pub fn write_exact(line: &mut Vec<u8>, value: f64) {
    // serde_json prints numbers several times faster than `write!`, and writing to a vector cannot fail.
    let _ = match as_whole(value) {
        Some(whole) => serde_json::to_writer(line, &whole),
        None if value.is_finite() => serde_json::to_writer(line, &value),
        None => Ok(()),
    };
}

pub fn as_whole(value: f64) -> Option<i64> {
    Some(value as i64).filter(|&whole| whole as f64 == value && value.abs() < 9e15)
}

pub fn parse_finite(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| "give a finite number".into())
}

/// `0.05` or `5%`. A bare 5 is refused: read as 500%, it would make a gate that cannot fail.
/// Far beyond any time, rate or size, and small enough that nothing made of it overflows.
pub fn parse_positive(text: &str) -> Result<f64, String> {
    let value = parse_finite(text)?;
    if (1e-6..=1e9).contains(&value) {
        Ok(value)
    } else {
        Err("give a number from 0.000001 to 1000000000".into())
    }
}

pub fn parse_share(text: &str) -> Result<f64, String> {
    match text.strip_suffix('%') {
        Some(percent) => Ok(parse_finite(percent)? / 100.0),
        None => Some(parse_finite(text)?)
            .filter(|&share| share <= 1.0)
            .ok_or_else(|| "give a share such as 0.05, or 5%".into()),
    }
}

/// `1 step`, `2 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [short(0.012_34), short(9.876), short(326.45), short(14844.5)],
            ["0.0123", "9.88", "326.4", "14844"]
        );
        assert_eq!([plain(100.0), floored(13.79), percent(0.05)], ["100", "13.7", "5%"]);
    }
}
