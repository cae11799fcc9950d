//! The settings that `--try` lists, and their combinations.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::settings::{Overrides, Settings};
use crate::sweep_file::parse_setting;

const MAX_COMBINATIONS: usize = 10_000;

/// Each key, with its values from most to least preferred.
pub struct Grid(Vec<(String, Vec<Value>)>);

impl Grid {
    pub fn parse(tries: &[String]) -> Result<Self> {
        ensure!(!tries.is_empty(), "tune needs something to vary, as in --try denoise-steps=10,5,2");
        let mut grid: Vec<(String, Vec<Value>)> = Vec::new();
        for text in tries {
            let Some((key, list)) = text.split_once('=') else {
                bail!("--try {text:?} has no values; write KEY=A,B,C")
            };
            let settings = list.split(',').map(|value| parse_setting(key, value)).collect::<Result<Vec<_>>>();
            let (keys, values): (Vec<String>, Vec<Value>) =
                settings.with_context(|| format!("--try {text:?} is not valid"))?.into_iter().unzip();
            ensure!(
                grid.iter().all(|(known, _)| *known != keys[0]),
                "--try lists {} twice; keep one",
                keys[0]
            );
            ensure!(
                values.iter().enumerate().all(|(place, value)| !values[..place].contains(value)),
                "--try {text:?} lists a value twice; keep one"
            );
            grid.push((keys[0].clone(), values));
        }
        let grid = Self(grid);
        ensure!(
            grid.combinations() <= MAX_COMBINATIONS,
            "--try gives over {MAX_COMBINATIONS} combinations; list fewer values"
        );
        Ok(grid)
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.0.iter().map(|(_, values)| values.len()).collect()
    }

    pub fn combinations(&self) -> usize {
        self.sizes().into_iter().fold(1, usize::saturating_mul)
    }

    /// `choice` has one index into each list of values.
    pub fn keys(&self, choice: &[usize]) -> Overrides {
        self.0
            .iter()
            .zip(choice)
            .map(|((key, values), &place)| (key.clone(), values[place].clone()))
            .collect()
    }

    /// Checks each value together with the preferred values of the other keys, so that a mistake is found before
    /// anything loads.
    pub fn check(&self, given: &Overrides) -> Result<()> {
        for (key, values) in &self.0 {
            for value in values {
                let mut keys = self.keys(&vec![0; self.0.len()]);
                keys.insert(key.clone(), value.clone());
                let settings = Settings::from_given(&given.clone().into_iter().chain(keys).collect())?;
                settings.check()?;
            }
        }
        Ok(())
    }
}
