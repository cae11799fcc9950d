//! The table of names, and what else a column's name says.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl TimeUnit {
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "s" | "sec" | "secs" | "second" | "seconds" => Self::S,
            "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => Self::Ms,
            "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => Self::Us,
            "ns" | "nsec" | "nanos" | "nanoseconds" => Self::Ns,
            _ => return None,
        })
    }

    /// As `--unit` takes it.
    pub fn symbol(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn to_ms(self, value: f64) -> f64 {
        match self {
            Self::S => value * 1e3,
            Self::Ms => value,
            Self::Us => value / 1e3,
            Self::Ns => value / 1e6,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Latency,
    Start,
    End,
    /// A moment of the call, which may be its start or its end.
    Clock,
    /// The time from one tick to the next, with any sleep.
    Interval,
    Status,
    Error,
    Success,
    Phase,
    Warmup,
    Sample,
    Variant,
    Episode,
    Input,
    /// Another column of numbers in `samples.csv`.
    Own(&'static str),
    Stage,
    /// The column of `--by`.
    Stream,
    Ignored,
}

/// `--map` takes the first name of a row. If two columns have names of one row, the earlier name wins.
pub const NAMES: [(Role, &str); 22] = [
    (
        Role::Latency,
        "e2e_ms e2e_latency end_to_end end_to_end_latency total total_time total_latency t_total request_latency \
         response_time client_wall wall latency latencies duration durations elapsed elapsed_time",
    ),
    (Role::Start, "start_ms start_time start_timestamp t_start started_at"),
    (Role::End, "end_ms end_time end_timestamp t_end finished_at"),
    (Role::Clock, "timestamp timestamps stamp ts datetime created_at wall_clock monotonic time t"),
    (Role::Interval, "interval_ms dt loop_dt"),
    (Role::Status, "status status_code http_status http_code outcome result"),
    (
        Role::Error,
        "error errors error_code error_msg error_message exception exit_code return_code failed timed_out",
    ),
    (Role::Success, "success succeeded ok"),
    (Role::Phase, "phase"),
    (Role::Warmup, "is_warmup warmup"),
    (Role::Sample, "sample_id sample"),
    (Role::Variant, "variant_id variant"),
    (Role::Episode, "episode episodes episode_index episode_id run runs run_id"),
    (Role::Input, "instruction task prompt"),
    (Role::Own("tokenize_ms"), "tokenize_ms tokenise tokenization"),
    (Role::Own("image_preprocess_ms"), "image_preprocess_ms preprocess preprocessing"),
    (Role::Own("host_to_device_ms"), "host_to_device_ms h2d"),
    (Role::Own("postprocess_ms"), "postprocess_ms postprocessing"),
    (Role::Own("first_token_ms"), "first_token_ms ttft"),
    (Role::Own("L_instr"), "L_instr instruction_tokens instruction_length"),
    (Role::Own("L_input"), "L_input input_tokens prompt_tokens input_length prompt_length length size"),
    (Role::Own("repeat"), "repeat rep"),
];

/// These lists never give a role. They only refuse one, or say what a status means.
pub const FAILURE_WORDS: &str = "error errors failed fail failure failures exception refused timeout timeouts timed \
    aborted cancelled canceled unavailable exceeded";
pub const SUCCESS_WORDS: &str = "ok okay success successful succeeded done completed pass passed";
pub const AVERAGE_WORDS: &str = "mean avg average median ema throughput";
pub const SPREAD_WORDS: &str = "std stddev stdev p50 p90 p95 p99";
pub const RATE_WORDS: &str = "hz fps rate per";

pub const AVERAGES_ONLY: &str =
    "it contains only averages, which do not show the slowest calls; per-call times are needed";

pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

impl Role {
    /// As `--map` takes it.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Own(name) => Some(name),
            _ => NAMES.iter().find(|(role, _)| *role == self)?.1.split(' ').next(),
        }
    }

    pub fn is_clock(self) -> bool {
        matches!(self, Self::Start | Self::End | Self::Clock)
    }

    pub fn is_outcome(self) -> bool {
        matches!(self, Self::Status | Self::Error | Self::Success)
    }

    pub fn is_time(self) -> bool {
        self.is_clock() || self.name().is_some_and(|name| name.ends_with("_ms"))
    }
}

/// The table of names, with the columns of `samples.csv`.
pub struct Names {
    stems: Vec<(Role, String)>,
    /// The built-in stages, which follow each other and together make a call.
    pub stages: Vec<&'static str>,
}

impl Names {
    pub fn new(own_columns: impl Iterator<Item = &'static str>, stages: Vec<&'static str>) -> Self {
        let listed = NAMES.iter().flat_map(|&(role, names)| names.split(' ').map(move |name| (role, name)));
        let all = listed.chain(own_columns.map(|name| (Role::Own(name), name)));
        Self { stems: all.map(|(role, name)| (role, Header::parse(name).stem)).collect(), stages }
    }

    pub fn roles(&self) -> impl Iterator<Item = Role> {
        self.stems.iter().map(|(role, _)| *role)
    }

    /// With the name's place in the table.
    pub fn find(&self, header: &Header) -> Option<(usize, Role)> {
        let is_it =
            |(role, stem): &(Role, String)| *stem == header.stem && (header.unit.is_none() || role.is_time());
        self.stems.iter().position(is_it).map(|place| (place, self.stems[place].0))
    }
}

/// A column's name, whatever its letter case and separators.
#[derive(Clone, Debug)]
pub struct Header {
    /// In lower case, without the unit.
    pub words: Vec<String>,
    /// The words, joined.
    pub stem: String,
    pub unit: Option<TimeUnit>,
}

impl Header {
    pub fn parse(name: &str) -> Self {
        let mut spaced = String::new();
        for (previous, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
            if previous.is_lowercase() && letter.is_uppercase() {
                spaced.push(' ');
            }
            spaced.extend(letter.to_lowercase());
        }
        // A byte that was not UTF-8 spoils its whole word, so that `µs` is never read as `s`.
        let words =
            spaced.split(|letter: char| !letter.is_alphanumeric() && letter != char::REPLACEMENT_CHARACTER);
        let is_readable = |word: &&str| !word.is_empty() && !word.contains(char::REPLACEMENT_CHARACTER);
        let mut words: Vec<String> = words.filter(is_readable).map(str::to_owned).collect();
        if spaced.ends_with("/s") && spaced.contains("tok") {
            words.insert(words.len().saturating_sub(1), "per".into());
        }
        let is_rate = words.iter().any(|word| word == "per");
        let unit = words.last().and_then(|word| TimeUnit::named(word)).filter(|_| !is_rate);
        if unit.is_some() {
            words.pop();
            words.pop_if(|word| word == "in");
        }
        Self { stem: words.concat(), words, unit }
    }

    /// A nested value goes by its own key, with the unit of a key above it if it has none.
    pub fn of_path(path: &str) -> Self {
        let mut keys = path.rsplit('.').map(Self::parse);
        let own = keys.next().unwrap_or_else(|| Self::parse(path));
        Self { unit: own.unit.or_else(|| keys.find_map(|above| above.unit)), ..own }
    }

    pub fn has_word(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_among(word, list))
    }
}
