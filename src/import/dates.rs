//! Dates and times of day, as loggers and spreadsheets write them. Only the time between two of them matters.

use std::sync::LazyLock;
use std::time::SystemTime;

use regex::Regex;

const DAY_S: f64 = 86_400.0;

/// A time of day with any usual date before it, or both in the compact form `20260501T100000`.
pub static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (?: (?<date> \b[IWEF]?\d{4,8} | \d{1,4}[-/.](?:\d{1,2}|[A-Za-z]{3})(?:[-/.]\d{1,4})?
                   | (?:\d{1,2}\x20)?[A-Z][a-z]{2,8},?\x20+\d{1,4}(?:,?\x20+\d{4})? ) [\x20T_:,@-]+ )?
        (?<hours>\d{1,2}) : (?<minutes>\d\d) : (?<seconds>\d\d) (?:[.,:](?<fraction>\d+))?
        (?:\x20?(?<half>[AaPp])[Mm]\b)? (?:Z|\x20?(?<zone>[+-]\d\d:?\d\d)\b)?
        | \b(?<compact_date>\d{8}|\d{4}-\d\d-\d\d) [T_-] (?<compact>\d\d-?\d\d-?\d\d) (?:[.,_](?<compact_fraction>\d+))?";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Reads the stamps of one column, in order.
#[derive(Default)]
pub struct DateReader {
    date: String,
    /// When that date began, in seconds.
    midnight_s: f64,
    last_of_day_s: Option<f64>,
}

impl DateReader {
    pub fn seconds(&mut self, text: &str) -> Option<f64> {
        let found = STAMP.captures(text)?;
        // A weekday or a zone's name may stand beside it, but not a sentence.
        if text.len() > found[0].len() + 20 {
            return None;
        }
        let part = |names: &[&str]| names.iter().find_map(|name| Some(found.name(name)?.as_str()));
        let [mut hours, minutes, seconds] = match part(&["compact"]).map(|digits| digits.replace('-', "")) {
            Some(digits) => [0, 2, 4].map(|at| digits[at..at + 2].parse().unwrap_or(f64::NAN)),
            None => ["hours", "minutes", "seconds"].map(|name| found[name].parse().unwrap_or(f64::NAN)),
        };
        if let Some(half) = part(&["half"]) {
            hours = hours % 12.0 + if half.eq_ignore_ascii_case("p") { 12.0 } else { 0.0 };
        }
        let fraction_s = match part(&["fraction", "compact_fraction"]) {
            Some(digits) => digits.parse::<f64>().ok()? / 10f64.powi(digits.len() as i32),
            None => 0.0,
        };
        let of_day_s = 3600.0 * hours + 60.0 * minutes + seconds + fraction_s;
        let date = part(&["date", "compact_date"]).unwrap_or("");
        // glog puts the line's level before the date, as in `W0314`.
        let without_level =
            date.get(1..).filter(|rest| date.starts_with(char::is_alphabetic) && rest.parse::<u32>().is_ok());
        self.move_to(without_level.unwrap_or(date), of_day_s);
        Some(self.midnight_s + of_day_s - part(&["zone"]).and_then(zone_s).unwrap_or(0.0))
    }

    /// `01/02/2026` is ambiguous, so a date that does not begin with its year only tells that the day has changed.
    fn move_to(&mut self, date: &str, of_day_s: f64) {
        let is_another_date = date != self.date;
        let change_s = self.last_of_day_s.replace(of_day_s).map_or(0.0, |last_s| of_day_s - last_s);
        if is_another_date || date.is_empty() {
            let wrapped_days = -(change_s / DAY_S).round();
            let days = if is_another_date && wrapped_days == 0.0 { 1.0 } else { wrapped_days };
            self.midnight_s = iso_midnight_s(date).unwrap_or(self.midnight_s + days * DAY_S);
            date.clone_into(&mut self.date);
        }
    }
}

fn iso_midnight_s(date: &str) -> Option<f64> {
    let date = Some(date).filter(|date| date.len() == "2026-03-01".len())?.replace(['/', '.'], "-");
    let moment = humantime::parse_rfc3339_weak(&format!("{date} 00:00:00")).ok()?;
    Some(moment.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64())
}

/// `+02:00` is 7200.
fn zone_s(zone: &str) -> Option<f64> {
    let hours_and_minutes: f64 = zone.replace(':', "").parse().ok()?;
    Some(3600.0 * (hours_and_minutes / 100.0).trunc() + 60.0 * (hours_and_minutes % 100.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_between_two_stamps_is_right_in_every_form() {
        for (first, second, expected_s) in [
            ("2026-02-28T23:59:59.5Z", "2026-03-02T00:00:00Z", 86_400.5),
            ("2026-10-25 02:59:59+02:00", "2026-10-25 02:00:01+01:00", 2.0),
            ("31.05.2026 23:59:59,750", "01.06.2026 00:00:00,250", 0.5),
            ("01.06.2026 00:00:01", "31.05.2026 23:59:59", -2.0),
            ("5/1/2026 11:59:59 AM", "5/1/2026 12:00:01 PM", 2.0),
            ("Fri May  1 10:00:00 2026", "Sat May  2 10:00:01 2026", 86_401.0),
            ("01/May/2026:10:00:00 +0000", "01/May/2026:10:00:03 +0000", 3.0),
            ("I0314 15:00:07.25", "W0314 15:00:07.75", 0.5),
            ("23:59:59.900", "00:00:00:100", 0.2),
            ("20260501_100059.5", "20260501_100100", 0.5),
        ] {
            let mut reader = DateReader::default();
            let [first_s, second_s] = [first, second].map(|text| reader.seconds(text).unwrap());
            assert!((second_s - first_s - expected_s).abs() < 1e-6, "{first}: {}", second_s - first_s);
        }
    }
}
