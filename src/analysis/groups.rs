//! The variants of a run, each with its samples in the order that they ran.

use std::ops::Range;

use anyhow::{Result, ensure};
use vlaprof_verdict::stats::median;

use crate::settings::MAX_VARIANTS;
use crate::steps::{Field, Groups, Steps};

#[derive(Debug, Default)]
pub struct Variant {
    pub id: String,
    /// Its place in `Steps::variant_ids`.
    pub number: u32,
    pub axis_value: Option<f64>,
    pub rows_in_time_order: Vec<usize>,
    /// For each of those rows, its sample's place in `sample_keys`.
    pub sample_of_step: Vec<u32>,
    /// In the order of their first steps. One sample has one key in every variant.
    pub sample_keys: Vec<u32>,
    /// The group of each of those samples.
    pub groups: Range<usize>,
}

impl Variant {
    pub fn median_of(&self, steps: &Steps, field: Field) -> Option<f64> {
        steps
            .has(field)
            .then(|| median(self.rows_in_time_order.iter().filter_map(|&row| steps.get(field, row))))?
    }
}

/// The variants, along the axis, and the groups of their samples. `measured` is in time order.
pub fn by_variant_and_sample(steps: &Steps, measured: &[usize]) -> Result<(Vec<Variant>, Groups)> {
    ensure!(!measured.is_empty(), "there is no measured call to analyse: every row is a warm-up");
    let ids = &steps.variant_ids;
    ensure!(
        ids.len() <= MAX_VARIANTS,
        "{} variants are over the limit of {MAX_VARIANTS}; add a variant_id column that groups the rows",
        ids.len()
    );
    let mut variants: Vec<Variant> = ids
        .iter()
        .zip(0..)
        .map(|(id, number)| Variant { id: id.to_string(), number, ..Variant::default() })
        .collect();
    let groups = Groups::new(steps, measured)?;
    let mut sample_of_row = vec![0; steps.len()];
    for group in 0..groups.len() {
        let rows = groups.rows(group);
        let variant = &mut variants[steps.variant(rows[0]) as usize];
        rows.iter().for_each(|&row| sample_of_row[row] = variant.sample_keys.len() as u32);
        variant.sample_keys.push(steps.sample(rows[0]));
        variant.groups = group + 1 - variant.sample_keys.len()..group + 1;
    }
    for &row in measured {
        let variant = &mut variants[steps.variant(row) as usize];
        variant.rows_in_time_order.push(row);
        variant.sample_of_step.push(sample_of_row[row]);
    }

    variants.retain(|variant| !variant.groups.is_empty());
    for variant in &mut variants {
        let lengths = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];
        let from_id = || variant.id.strip_prefix('L')?.parse::<u32>().ok().map(f64::from);
        variant.axis_value =
            lengths.iter().find_map(|&field| variant.median_of(steps, field)).or_else(from_id);
    }
    let place = |variant: &Variant| variant.axis_value.unwrap_or(f64::INFINITY);
    // The shorter name first, so that 2 comes before 10.
    variants.sort_by(|a, b| {
        place(a).total_cmp(&place(b)).then_with(|| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)))
    });
    Ok((variants, groups))
}
