//! The tables, and the estimates against every published latency.

use vlaprof_engine::{Axis, Shapes};

use super::*;
use crate::measure::Environment;
use crate::policy::PolicyInfo;

/// With the shapes that scripts/fit_estimates.py takes for it.
fn estimate_for(latency: &PublishedLatency, tables: &Tables) -> Option<DeviceEstimate> {
    let tokens = latency.prompt_tokens.map(|tokens| tokens.max(1));
    let preset =
        vlaprof_engine::presets().find(|preset| preset.family == latency.model && preset.hub_id.is_some())?;
    let axes = vlaprof_engine::outline(preset.name, &Shapes::default(), 1).unwrap().axes;
    let mut shapes = Shapes::default();
    if axes.contains(&Axis::ModelChunk) {
        (shapes.cameras, shapes.model_chunk) = (latency.cameras.or(Some(2)), latency.chunk);
    }
    if axes.contains(&Axis::DenoiseSteps) {
        (shapes.denoise_steps, shapes.max_prompt_tokens) = (latency.denoise_steps, tokens);
    }
    let subject = Subject::find(preset.name, &shapes, tokens.unwrap_or(16), tables).unwrap();
    let (fit, format) = (&Fit::read().unwrap(), latency.precision.unwrap_or(NumberFormat::Bf16));
    let device = tables.devices.iter().find(|device| device.name == latency.device).unwrap();
    let estimate = Estimator { tables, fit, subject: &subject, format, budget_ms: 100.0 }.on(device);
    estimate.floor_ms.map(|_| estimate)
}

#[test]
fn no_published_time_is_below_its_floor_or_of_a_model_that_does_not_fit_and_most_are_in_their_range() {
    let tables = Tables::read().unwrap();
    let (mut fitted, mut in_range) = (0, 0);
    for latency in &tables.latencies {
        let Some(estimate) = estimate_for(latency, &tables) else { continue };
        assert!(estimate.floor_ms.unwrap() < latency.total_ms && estimate.fits == Some(true), "{latency:?}");
        let range = *estimate.expected.unwrap().get(latency.runtime_class);
        fitted += usize::from(latency.is_fitted);
        in_range +=
            usize::from(latency.is_fitted && (range.low_ms..=range.high_ms).contains(&latency.total_ms));
    }
    assert_eq!(fitted, Fit::read().unwrap().validation.measurements, "run scripts/fit_estimates.py again");
    assert!(4 * in_range >= 3 * fitted, "{in_range} of {fitted}");
}

#[test]
fn every_row_has_a_source_and_every_device_is_found_by_its_own_names() {
    let tables = Tables::read().unwrap();
    assert!(
        tables
            .latencies
            .iter()
            .all(|latency| latency.source.starts_with("https://") && latency.total_ms > 0.0)
    );
    for device in &tables.devices {
        assert!(device.memory_gbps.is_none() || device.source.is_some(), "{}", device.name);
        for name in
            device.reported_names.split('|').filter(|name| !name.is_empty()).chain([device.name.as_str()])
        {
            let found: Vec<&str> = names::typed(&tables.devices, name)
                .unwrap()
                .iter()
                .map(|found| found.name.as_str())
                .collect();
            assert_eq!(found, [&device.name]);
        }
    }
}

#[test]
fn a_run_is_placed_only_on_the_very_device_that_it_ran_on() {
    let tables = Tables::read().unwrap();
    for (gpu, expected) in [
        ("NVIDIA GeForce RTX 4060", Some("RTX 4060")),
        ("NVIDIA GeForce RTX 4060 Ti", Some("RTX 4060 Ti")),
        ("NVIDIA H100 80GB HBM3", Some("H100")),
        ("NVIDIA RTX 6000 Ada Generation", Some("RTX 6000 Ada")),
        ("Tesla T4", Some("T4")),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", None),
        ("NVIDIA A10G", None),
        ("NVIDIA GH200 480GB", None),
        ("Orin", None),
    ] {
        let policy = PolicyInfo { gpu: Some(gpu.into()), ..PolicyInfo::default() };
        let found = names::of_run(&tables.devices, &policy, &Environment::default());
        assert_eq!(found.map(|device| device.name.as_str()), expected);
    }
}
