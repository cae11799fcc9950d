//! Whether a model fits, known before anything is allocated.

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;
use vlaprof_text::number::bytes;

use super::device::Hardware;
use super::weights::{Census, Role};
use super::{Design, presets, take_census};
use crate::{ModelRequest, Precision};

#[derive(Serialize)]
pub struct ModelSize {
    pub name: &'static str,
    pub description: &'static str,
    /// As published, unused tensors included.
    pub parameters: u64,
    pub parameters_used: u64,
    pub hub_id: Option<&'static str>,
    pub memory: Vec<MemoryNeed>,
}

#[derive(Serialize)]
pub struct MemoryNeed {
    pub precision: Precision,
    pub weights_bytes: u64,
    pub needed_bytes: u64,
    pub fits: Option<bool>,
}

fn needed_bytes(design: &Design, census: &Census, precision: Precision, text_tokens: usize) -> u64 {
    census.held_bytes(precision) + working_bytes(design, text_tokens)
}

/// Room for the cache, the activations and the program.
pub fn working_bytes(design: &Design, text_tokens: usize) -> u64 {
    const PROGRAM_BYTES: u64 = 200 << 20;
    let sizes = &design.language.sizes;
    let tokens = (design.positions_beyond_text() + text_tokens).min(design.language.max_positions);
    let values_per_token =
        2 * sizes.layers * sizes.heads.key_value * sizes.heads.size + 4 * sizes.mlp + 8 * sizes.width;
    (tokens * values_per_token * size_of::<f32>()) as u64 + PROGRAM_BYTES
}

pub fn check(
    design: &Design,
    request: &ModelRequest,
    precision: Precision,
    hardware: &Hardware,
) -> Result<()> {
    let Some(free_bytes) = hardware.free_bytes else { return Ok(()) };
    let census = take_census(design)?;
    let copies = if request.decode_device.as_ref() == Some(&request.device) { 2 } else { 1 };
    let needs = |precision: Precision| {
        copies * needed_bytes(design, &census, precision, request.longest_instruction_tokens)
    };
    if needs(precision) <= free_bytes {
        return Ok(());
    }
    let smaller: Vec<String> = Precision::value_variants()
        .iter()
        .filter(|other| hardware.precisions.contains(other))
        .filter(|&&other| needs(other) <= free_bytes)
        .map(|&other| format!("--precision {} ({})", other, bytes(needs(other))))
        .collect();
    let presets = || {
        let fits = |size: &ModelSize| {
            size.memory.iter().any(|need| need.precision == precision && need.fits == Some(true))
        };
        anyhow::Ok(
            preset_sizes(Some(free_bytes), request.longest_instruction_tokens)?
                .into_iter()
                .filter(fits)
                .map(|size| format!("--model {}", size.name))
                .collect(),
        )
    };
    let fitting: Vec<String> = if smaller.is_empty() { presets()? } else { smaller };
    let fitting = if fitting.is_empty() { "no preset; free some memory".into() } else { fitting.join(", ") };
    bail!(
        "{} does not fit: it needs {} of memory in {}, and {} is free. What would fit: {fitting}",
        request.model,
        bytes(needs(precision)),
        precision,
        bytes(free_bytes)
    )
}

pub fn preset_sizes(free_bytes: Option<u64>, longest_tokens: usize) -> Result<Vec<ModelSize>> {
    let size = |preset: &super::families::Preset| {
        let design = (preset.design)()?;
        let census = take_census(&design)?;
        let need = |&precision: &Precision| {
            let needed_bytes = needed_bytes(&design, &census, precision, longest_tokens);
            MemoryNeed {
                precision,
                weights_bytes: census.held_bytes(precision),
                needed_bytes,
                fits: free_bytes.map(|free| needed_bytes <= free),
            }
        };
        Ok(ModelSize {
            name: preset.name,
            description: preset.description,
            parameters: census.parameters(&[Role::Matrix, Role::Vector, Role::Unused]),
            parameters_used: census.parameters(&[Role::Matrix, Role::Vector]),
            hub_id: preset.hub_id,
            memory: Precision::value_variants().iter().map(need).collect(),
        })
    };
    presets().map(size).collect()
}
