//! What steers a command without changing what it measures. A sweep file may give these too.

use std::path::PathBuf;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Span;

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The run")]
pub struct RunOptions {
    /// The run folder [default: runs/<time>-<model>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Finish the run in --out, with the settings that it began with. If there is none, start the one that this
    /// command describes
    #[arg(long)]
    pub resume: bool,
    /// Stop measuring after this long, as in 10m, and report what is finished
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub time_limit: Option<Span>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}
