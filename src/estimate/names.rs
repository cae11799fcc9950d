//! From the name that a user types, or that a driver reports, to a listed device.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::tables::RatedDevice;
use crate::measure::Environment;
use crate::policy::PolicyInfo;
use crate::text::suggestion;

/// These words tell no device from another.
const BRANDS: [&str; 8] = ["nvidia", "geforce", "tesla", "rtx", "jetson", "intel", "amd", "generation"];

fn words(name: &str) -> BTreeSet<String> {
    let lowercase = name.to_lowercase();
    let parts = lowercase.split(|letter: char| !letter.is_alphanumeric());
    parts.filter(|word| !word.is_empty() && !BRANDS.contains(word)).map(str::to_owned).collect()
}

/// The words in a row, so that `rtx4060ti` is `RTX 4060 Ti`.
fn compact(name: &str) -> String {
    let letters: String = name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect();
    BRANDS.iter().fold(letters, |rest, brand| rest.replace(brand, ""))
}

fn named_exactly<'a>(devices: &'a [RatedDevice], name: &str) -> Option<&'a RatedDevice> {
    let wanted = Some(compact(name)).filter(|wanted| !wanted.is_empty())?;
    let names = |device: &'a RatedDevice| device.reported_names.split('|').chain([device.name.as_str()]);
    devices.iter().find(|device| names(device).any(|own| compact(own) == wanted))
}

/// The device of that name, or else all that have its words in theirs.
pub fn typed<'a>(devices: &'a [RatedDevice], name: &str) -> Result<Vec<&'a RatedDevice>> {
    if let Some(device) = named_exactly(devices, name) {
        return Ok(vec![device]);
    }
    let wanted = words(name);
    let has_its_words = |device: &&RatedDevice| match wanted.is_empty() {
        true => !name.trim().is_empty() && device.name.to_lowercase().contains(&name.to_lowercase()),
        false => wanted.is_subset(&words(&device.name)),
    };
    let found: Vec<&RatedDevice> = devices.iter().filter(has_its_words).collect();
    // A listed name with more words, such as Laptop or Super, is another card, and no slip of the keyboard.
    let is_another_card = devices.iter().any(|device| words(&device.name).is_subset(&wanted));
    let similar = devices.iter().filter(|_| !is_another_card).map(|device| device.name.as_str());
    ensure!(
        !found.is_empty(),
        "--on {name:?} is not a listed device.{} Leave out --on to see all, or describe yours with --peak-tflops, \
         --memory-gbps and --memory-gb",
        suggestion(name, similar)
    );
    Ok(found)
}

/// Where a run's policy ran. A laptop's card is not the desktop's, so a GPU's name has to match in full.
pub fn of_run<'a>(
    devices: &'a [RatedDevice],
    policy: &PolicyInfo,
    environment: &Environment,
) -> Option<&'a RatedDevice> {
    if policy.device.as_deref() == Some("cpu") {
        let cpu = words(&environment.cpu);
        let is_this_cpu =
            |device: &&RatedDevice| device.backend() == "cpu" && words(&device.name).is_subset(&cpu);
        return devices.iter().find(is_this_cpu);
    }
    // The GPU of every Orin has the same name, so the board's comes first.
    let board = environment.jetson.as_ref().map(|jetson| &jetson.board);
    let gpu = policy.gpu.as_ref()?;
    named_exactly(devices, board.unwrap_or(gpu))
}
