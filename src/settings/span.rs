//! A span of time as a setting.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// Written like `500ms`, `90s` or `1h 30m`; a bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const A_YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
        let duration = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let usable = duration.filter(|duration| !duration.is_zero() && *duration <= A_YEAR);
        usable
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a span of up to a year; write it like 500ms, 30s or 10m"))
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
