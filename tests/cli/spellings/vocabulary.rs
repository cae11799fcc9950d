//! The ways in which people write a call's time, its clock and its outcome.

use rand::Rng;
use rand::seq::IndexedRandom;

use super::loops::Call;

pub fn pick<T: Copy>(choices: &[T], random: &mut impl Rng) -> T {
    *choices.choose(random).unwrap()
}

/// A symbol, and how many make a second.
pub const UNITS: [(&str, f64); 4] = [("ms", 1e3), ("s", 1.0), ("us", 1e6), ("ns", 1e9)];

pub const LATENCY_NAMES: [&str; 16] = [
    "latency_{}",
    "e2e_{}",
    "Latency ({})",
    "inference_time_{}",
    "duration_{}",
    "total_{}",
    "infer_{}",
    "elapsed_{}",
    "request_latency_{}",
    "Total time [{}]",
    "client_wall_{}",
    "response_time_{}",
    "t_total_{}",
    "inference_{}",
    "policy_{}",
    "latency",
];

pub const CLOCK_NAMES: [&str; 18] = [
    "timestamp",
    "time",
    "t",
    "ts",
    "stamp",
    "created_at",
    "Datetime",
    "when",
    "wall_clock",
    "monotonic",
    "Zeit",
    "logged",
    "epoch",
    "recv",
    "date",
    "sent",
    "uptime",
    "x",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// Seconds since the first call, since the machine started, or since 1970, with so many decimals.
    Seconds(f64, usize),
    /// Whole milliseconds, microseconds or nanoseconds since 1970.
    Epoch(f64),
    /// The text before and after the time of day, and the decimal mark.
    Date(&'static str, &'static str, char),
    WholeSecondDate,
}

const EPOCH_S: f64 = 1_777_629_600.0;

pub const STAMPS: [Stamp; 16] = [
    Stamp::Seconds(0.0, 6),
    Stamp::Seconds(0.0, 3),
    Stamp::Seconds(84_211.0, 4),
    Stamp::Seconds(EPOCH_S, 6),
    Stamp::Seconds(EPOCH_S, 2),
    Stamp::Epoch(1e3),
    Stamp::Epoch(1e6),
    Stamp::Epoch(1e9),
    Stamp::Date("2026-05-01T", "Z", '.'),
    Stamp::Date("2026-05-01 ", "+02:00", '.'),
    Stamp::Date("2026-05-01 ", "", ','),
    Stamp::Date("01.05.2026 ", "", ','),
    Stamp::Date("5/1/2026 ", " AM", '.'),
    Stamp::Date("May 01 ", "", '.'),
    Stamp::Date("", "", '.'),
    Stamp::WholeSecondDate,
];

impl Stamp {
    pub fn write(self, seconds: f64) -> String {
        let ms = (seconds * 1e3) as u64 + 7_300;
        let of_day = format!("10:{:02}:{:02}", ms / 60_000, ms / 1000 % 60);
        match self {
            Self::Seconds(origin_s, decimals) => format!("{:.decimals$}", origin_s + seconds),
            Self::Epoch(per_second) => format!("{:.0}", (EPOCH_S + seconds) * per_second),
            Self::Date(before, after, mark) => format!("{before}{of_day}{mark}{:03}{after}", ms % 1000),
            Self::WholeSecondDate => format!("2026-05-01 {of_day}"),
        }
    }
}

/// A column's name, its value for success, and its values for failure.
pub type Outcome = (&'static str, &'static str, &'static [&'static str]);

pub const OUTCOMES: [Outcome; 20] = [
    ("status", "ok", &["error", "timeout"]),
    ("status", "200", &["503", "500", "0"]),
    ("Status", "SUCCESS", &["DEADLINE_EXCEEDED", "UNAVAILABLE"]),
    ("success", "True", &["False"]),
    ("success", "yes", &["nope"]),
    ("ok", "1", &["0"]),
    ("error", "", &["connection refused", "CUDA out of memory"]),
    ("error", "no error", &["boom"]),
    ("error_code", "0", &["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13"]),
    ("exception", "None", &["TimeoutError"]),
    ("result", "done", &["gave_up", "retry"]),
    ("outcome", "completed", &["aborted"]),
    ("failed", "false", &["true"]),
    ("http", "200", &["429", "502"]),
    ("rc", "0", &["-1"]),
    ("reply", "answered", &["silent"]),
    ("Ergebnis", "gut", &["Fehler"]),
    ("valid", "true", &["false"]),
    ("used_fallback", "0", &["1"]),
    ("verdict", "PASS", &["FAIL"]),
];

pub fn outcome_of(call: &Call, (_, success, failures): Outcome, random: &mut impl Rng) -> &'static str {
    if call.has_failed { pick(failures, random) } else { success }
}

/// `{}` stands for the stamp.
pub const PREFIXES: [(&str, Stamp); 11] = [
    ("{} INFO ", Stamp::Date("2026-05-01 ", "", ',')),
    ("{} - policy - INFO - ", Stamp::Date("2026-05-01 ", "", ',')),
    ("[{}] [info] ", Stamp::Date("2026-05-01 ", "", '.')),
    ("[policy_node-3] [INFO] [{}] [policy]: ", Stamp::Seconds(EPOCH_S, 9)),
    ("[ INFO] [{}]: ", Stamp::Seconds(EPOCH_S, 6)),
    ("{} 4711 policy.cc:88] ", Stamp::Date("I0501 ", "", '.')),
    ("{} robot policy[812]: ", Stamp::Date("May 01 ", "", '.')),
    ("{} | INFO     | __main__:step:41 - ", Stamp::Date("2026-05-01 ", "", '.')),
    ("INFO {} run.py:120 ", Stamp::WholeSecondDate),
    ("[{}] ", Stamp::Seconds(512.0, 6)),
    ("time={} level=info ", Stamp::Date("2026-05-01T", "Z", '.')),
];

/// `{n}` stands for the call's number, `{t}` for its time and `{u}` for the unit.
pub const SENTENCES: [&str; 9] = [
    "inference took {t} {u}",
    "step {n} took {t}{u}",
    "Inference time: {t} {u}",
    "step={n} latency_{u}={t}",
    "latency: {t} {u}, 0 dropped",
    "got action chunk in {t} {u} (50 actions)",
    "policy call {n}: latency={t}{u} tracking error=0.013",
    "{t} {u} inference",
    "request finished, total {t} {u}, queue 3",
];

/// What a failed call prints. `{}` stands for the usual sentence.
pub const FAILURE_LINES: [&str; 9] = [
    "ERROR: the request timed out",
    "policy server unreachable, holding position",
    "no reply",
    "Zeitüberschreitung",
    "{} FAILED",
    "{} status=503",
    "{} (stale)",
    "{} ✗",
    "{} but gave up",
];

pub const OTHER_LINES: [&str; 3] = ["heartbeat", "battery at 87 percent", "saved frame batch 12"];
