//! Of a group of settings, those that were typed: a default must not override a sweep file or a stored run.

use std::marker::PhantomData;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};
use serde::Serialize;

use crate::settings::Overrides;

pub struct Given<Group> {
    pub keys: Overrides,
    group: PhantomData<Group>,
}

impl<Group: Args + Serialize> FromArgMatches for Given<Group> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut keys: Overrides = serde_json::to_value(Group::from_arg_matches(matches)?)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::raw(ErrorKind::InvalidUtf8, error))?;
        keys.retain(|key, _| matches.value_source(key) == Some(ValueSource::CommandLine));
        Ok(Self { keys, group: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<Group: Args + Serialize> Args for Given<Group> {
    fn augment_args(command: Command) -> Command {
        Group::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Group::augment_args_for_update(command)
    }
}
