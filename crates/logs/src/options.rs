//! The flags that say how to read a log.

use anyhow::{Result, ensure};
use clap::Args;
use regex::Regex;
use vlaprof_text::escape::shell;
use vlaprof_text::number::parse_share;

use crate::names::{Header, TimeUnit};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Logs")]
pub struct TableOptions {
    /// Read vlaprof's column OURS from your column YOURS (a.b.c in JSON). With nothing after `=`, OURS is not read
    #[arg(long, value_name = "OURS=YOURS", value_delimiter = ',', value_parser = mapping)]
    pub map: Vec<(String, String)>,
    /// The unit of the time columns that have no unit in their names
    #[arg(long, ignore_case = true)]
    pub unit: Option<TimeUnit>,
    /// The key, or dotted path, of the array of calls inside a JSON file
    #[arg(long, value_name = "KEY")]
    pub records: Option<String>,
    /// Read only the rows with this value. Repeat the flag for more columns, or for more values of one column
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = condition)]
    pub conditions: Vec<(String, String)>,
    /// Treat the first N calls as warm-up
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub skip: usize,
    /// The columns that are the stages of a call [default: those that add up to the call's time]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub stages: Vec<String>,
    /// A value that marks a successful call; every other value in that column is a failure
    #[arg(long = "success", value_name = "COLUMN=VALUE", value_parser = condition)]
    pub successes: Vec<(String, String)>,
    /// Give each value of this column its own clock and verdict, as a separate stream or set-up
    #[arg(long, value_name = "COLUMN")]
    pub by: Option<String>,
    /// These columns say nothing about the calls. A * in a name matches any text, as in 'joint_*'
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// In a printed log, match the lines that are calls. Named groups (e2e_ms, start_ms, status...) become columns
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub pattern: Option<Regex>,
    /// The lines that match say nothing about the calls
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub ignore_lines: Vec<Regex>,
    /// Judge only how long the calls took, and ignore when they started
    #[arg(long)]
    pub calls_only: bool,
    /// Print how the file is read, its first calls, and the flags that give the same reading
    #[arg(long)]
    pub explain: bool,
    /// In a ROS 2 bag, the topic of the actions
    #[arg(long, value_name = "NAME")]
    pub topic: Option<String>,
    /// In a ROS 2 bag, the topic of the observations that the actions answer
    #[arg(long, value_name = "NAME", requires = "topic")]
    pub from_topic: Option<String>,
    /// In a ROS 2 bag, match actions to observations in order: the first to the first, and so on
    #[arg(long, requires = "from_topic")]
    pub in_order: bool,
    /// If the log has only start times: a tick is late if the time between ticks exceeds the period by this share
    #[arg(long, value_name = "SHARE", value_parser = jitter, default_value_t = 0.1)]
    pub jitter: f64,
}

impl TableOptions {
    /// Whether they choose or rename anything in a table.
    pub fn reshapes(&self) -> bool {
        self.as_flags()
            .iter()
            .any(|flag| !["--records", "--unit", "--calls-only"].iter().any(|name| flag.starts_with(name)))
    }

    /// The flags that say how a table is read, as they can be pasted.
    pub(crate) fn as_flags(&self) -> Vec<String> {
        let mut flags = Vec::from_iter(self.records.iter().map(|key| flag("records", key)));
        flags.extend(self.pattern.iter().map(|pattern| flag("pattern", pattern.as_str())));
        flags.extend(self.ignore_lines.iter().map(|pattern| flag("ignore-lines", pattern.as_str())));
        for (name, pairs) in [("where", &self.conditions), ("success", &self.successes), ("map", &self.map)] {
            flags.extend(pairs.iter().map(|(left, right)| flag(name, &format!("{left}={right}"))));
        }
        for (name, columns) in
            [("by", self.by.as_slice()), ("stages", &self.stages), ("ignore", &self.ignore)]
        {
            flags.extend(columns.iter().map(|column| flag(name, column)));
        }
        flags.extend(self.unit.map(|unit| flag("unit", &unit.symbol())));
        flags.extend(self.calls_only.then(|| "--calls-only".into()));
        flags
    }

    pub(crate) fn ignores_line(&self, line: &str) -> bool {
        self.ignore_lines.iter().any(|pattern| pattern.is_match(line.trim()))
    }

    /// Whether `--map` gives a column with this name a role.
    pub(crate) fn names_column(&self, name: &str) -> bool {
        self.map
            .iter()
            .any(|(_, theirs)| !theirs.is_empty() && Header::parse(theirs).stem == Header::parse(name).stem)
    }

    pub fn refuse_topics(&self) -> Result<()> {
        ensure!(
            self.topic.is_none(),
            "--topic is for a ROS 2 bag, and this file is not one; choose rows with --where"
        );
        Ok(())
    }
}

/// `--name VALUE`, quoted so that it can be pasted into a shell.
pub fn flag(name: &str, value: &str) -> String {
    format!("--{name} {}", if value.is_empty() { "''".into() } else { shell(value) })
}

/// In `pattern`, a `*` matches any text.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let parts: Vec<String> = pattern.trim().split('*').map(regex::escape).collect();
    pattern == name
        || (parts.len() > 1
            && Regex::new(&format!("(?si)^{}$", parts.join(".*"))).is_ok_and(|regex| regex.is_match(name)))
}

fn split_pair(text: &str) -> Option<(String, String)> {
    text.split_once('=').map(|(left, right)| (left.trim().into(), right.trim().into()))
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    split_pair(text).ok_or("write it like e2e_ms=t_total_s")
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    split_pair(text).ok_or("write it like section=policy")
}

fn jitter(text: &str) -> Result<f64, String> {
    match parse_share(text)? {
        share @ 0.0..0.5 => Ok(share),
        _ => {
            Err("give a share from 0 to under 0.5; a tick that is half a period late counts as missing"
                .into())
        }
    }
}
