//! The flags that say how to read a log.

use anyhow::{Result, ensure};
use clap::Args;

use super::names::TimeUnit;
use crate::text::number::parse_share;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Logs")]
pub struct TableOptions {
    /// Read one of our columns from one of yours, or from a.b.c in JSON; with nothing after `=`, leave it unread
    #[arg(long, value_name = "OURS=YOURS", value_delimiter = ',', value_parser = mapping)]
    pub map: Vec<(String, String)>,
    /// The unit of time columns whose names state none
    #[arg(long, ignore_case = true)]
    pub unit: Option<TimeUnit>,
    /// The key, or dotted path, of the array of calls inside a JSON file
    #[arg(long, value_name = "KEY")]
    pub records: Option<String>,
    /// Only these rows; repeat it for more columns, or for more values of one
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = condition)]
    pub conditions: Vec<(String, String)>,
    /// The first N calls are warm-up
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub skip: usize,
    /// The columns that are the stages of a call [default: those that add up to it]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub stages: Vec<String>,
    /// In a ROS 2 bag, the topic of the actions
    #[arg(long, value_name = "NAME")]
    pub topic: Option<String>,
    /// In a ROS 2 bag, the topic of the observations that the actions answer
    #[arg(long, value_name = "NAME", requires = "topic")]
    pub from_topic: Option<String>,
    /// With start times alone, a tick is late when its interval exceeds the period by this share
    #[arg(long, value_name = "SHARE", value_parser = jitter, default_value_t = 0.1)]
    pub jitter: f64,
}

impl TableOptions {
    /// Whether they choose or rename anything in a table.
    pub fn reshapes(&self) -> bool {
        !(self.map.is_empty() && self.conditions.is_empty() && self.stages.is_empty())
    }

    pub fn refuse_topics(&self) -> Result<()> {
        ensure!(
            self.topic.is_none(),
            "--topic is for a ROS 2 bag, and this is none; choose rows with --where"
        );
        Ok(())
    }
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
        _ => Err("give a share from 0 to under 0.5; half a period later, a tick counts as missing".into()),
    }
}
