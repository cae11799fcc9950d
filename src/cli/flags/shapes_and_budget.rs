//! Of a run's settings, those that set a model's work and its budget. An estimate takes no others.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

use crate::settings::Settings;

const KEYS: [&str; 15] = [
    "cameras",
    "denoise_steps",
    "model_chunk",
    "action_tokens",
    "padding",
    "max_prompt_tokens",
    "target_hz",
    "overhead_ms",
    "mode",
    "chunk",
    "threshold",
    "horizon",
    "refill_s",
    "max_pause_ms",
    "slack_ticks",
];

pub struct ShapesAndBudget {
    /// The others have their defaults.
    pub settings: Settings,
    /// Each flag that was given, and then its value.
    pub typed: Vec<String>,
}

fn all_settings() -> Command {
    Settings::augment_args(Command::new("vlaprof").no_binary_name(true).allow_negative_numbers(true))
}

impl FromArgMatches for ShapesAndBudget {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut typed = Vec::new();
        for key in KEYS.into_iter().filter(|key| matches.value_source(key) == Some(ValueSource::CommandLine))
        {
            typed.push(format!("--{}", key.replace('_', "-")));
            typed.extend(
                matches.get_raw(key).into_iter().flatten().map(|value| value.to_string_lossy().into_owned()),
            );
        }
        let settings = Settings::from_arg_matches(&all_settings().try_get_matches_from(&typed)?)?;
        Ok(Self { settings, typed })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for ShapesAndBudget {
    fn augment_args(command: Command) -> Command {
        let all = all_settings();
        command.args(all.get_arguments().filter(|flag| KEYS.contains(&flag.get_id().as_str())).cloned())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
