//! Dates and times of day, as loggers and spreadsheets write them. Only the time between two of them matters.

use std::sync::LazyLock;

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime};
use regex::Regex;

const DAY_S: f64 = 86_400.0;
const TIME_FORMATS: [&str; 5] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M:%S:%3f", "%H%M%S%.f", "%H-%M-%S%.f"];
/// `01/02/2026` is ambiguous, so a date that does not begin with its year only tells that the day has changed.
const DATE_FORMATS: [&str; 4] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"];

/// Finds a time of day with any usual date before it, or both in the compact form `20260501T100000`.
pub static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (?: (?: \b[IWEF]?(?<digits>\d{4,8}) | (?<date> \d{1,4}[-/.](?:\d{1,2}|[A-Za-z]{3})(?:[-/.]\d{1,4})?
              | (?:\d{1,2}\x20)?[A-Z][a-z]{2,8},?\x20+\d{1,4}(?:,?\x20+\d{4})? )) [\x20T_:,@-]+ )?
        (?<time> \d{1,2}:\d\d:\d\d (?:[.,:]\d+)? (?:\x20?[AaPp][Mm]\b)? ) (?:Z|\x20?(?<zone>[+-]\d\d:?\d\d)\b)?
        | \b(?<compact_date>\d{8}|\d{4}-\d\d-\d\d) [T_-] (?<compact_time>\d\d-?\d\d-?\d\d (?:[.,_]\d+)?)";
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
        // A weekday or a zone's name may stand beside it, but not a sentence.
        let found = STAMP.captures(text).filter(|found| text.len() <= found[0].len() + 20)?;
        let part = |names: &[&str]| names.iter().find_map(|name| Some(found.name(name)?.as_str()));
        let time = part(&["time", "compact_time"])?.replace([',', '_'], ".");
        let time = TIME_FORMATS.iter().find_map(|format| NaiveTime::parse_from_str(&time, format).ok())?;
        let of_day_s = (time - NaiveTime::MIN).as_seconds_f64();
        self.move_to(part(&["date", "digits", "compact_date"]).unwrap_or(""), of_day_s);
        let zone = part(&["zone"]).and_then(|zone| zone.parse::<FixedOffset>().ok());
        Some(self.midnight_s + of_day_s - zone.map_or(0.0, |zone| zone.local_minus_utc().into()))
    }

    fn move_to(&mut self, date: &str, of_day_s: f64) {
        let is_another_date = date != self.date;
        let change_s = self.last_of_day_s.replace(of_day_s).map_or(0.0, |last_s| of_day_s - last_s);
        if is_another_date || date.is_empty() {
            let wrapped_days = -(change_s / DAY_S).round();
            let days = if is_another_date && wrapped_days == 0.0 { 1.0 } else { wrapped_days };
            let day = DATE_FORMATS.iter().find_map(|format| NaiveDate::parse_from_str(date, format).ok());
            let since_1970 =
                day.filter(|day| day.year() >= 1970).map(|day| f64::from(day.to_epoch_days()) * DAY_S);
            self.midnight_s = since_1970.unwrap_or(self.midnight_s + days * DAY_S);
            date.clone_into(&mut self.date);
        }
    }
}
