//! A soak's `resources.csv`.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::samples::open_csv;
use crate::measure::ResourceReading;

pub const RESOURCES: &str = "resources.csv";

pub struct ResourceLog(csv::Writer<File>);

impl ResourceLog {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self(
            csv::Writer::from_path(folder.join(RESOURCES))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        ))
    }

    pub fn append(&mut self, reading: &ResourceReading) -> Result<()> {
        self.0.serialize(reading)?;
        self.0.flush().with_context(|| format!("cannot write {RESOURCES}; free some space"))
    }
}

/// A folder that was copied without the file simply has no readings.
pub fn read_resources(folder: &Path) -> Result<Vec<ResourceReading>> {
    let path = folder.join(RESOURCES);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let read = || anyhow::Ok(open_csv(&path)?.0.deserialize().collect::<Result<_, _>>()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
