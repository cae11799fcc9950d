//! Groups the measured rows by variant and sample, in the order that they ran.

use anyhow::{Result, ensure};
use polars::prelude::{Column, DataFrame, GroupsIndicator};

use crate::schema::{Field, MAX_VARIANTS, Phase, Steps};
use crate::stats::median;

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
    /// Sample by sample, and in time order within each.
    rows: Vec<usize>,
    sample_ends: Vec<usize>,
}

impl Variant {
    /// The rows of each sample.
    pub fn samples(&self) -> impl Iterator<Item = &[usize]> {
        let starts = std::iter::once(&0).chain(&self.sample_ends);
        starts.zip(&self.sample_ends).map(|(&start, &end)| &self.rows[start..end])
    }

    pub fn has_repeats(&self) -> bool {
        self.rows.len() > self.sample_keys.len()
    }

    pub fn sample_ids(&self, steps: &Steps) -> Vec<String> {
        let id = |rows: &[usize]| steps.sample_id(rows[0]).map(str::to_owned);
        self.samples().map_while(id).collect()
    }

    pub fn median_of(&self, steps: &Steps, field: Field) -> Option<f64> {
        steps.has(field).then(|| median(self.rows.iter().filter_map(|&row| steps.get(field, row))))?
    }
}

/// All rows in the order they ran: by `step` or `start_ms` if either tells every row apart, else as listed.
pub fn time_order(steps: &Steps) -> Vec<usize> {
    let ordered_by = |field: Field| {
        let mut keyed =
            (0..steps.len()).map(|row| Some((steps.get(field, row)?, row))).collect::<Option<Vec<_>>>()?;
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        keyed.is_sorted_by(|a, b| a.0 < b.0).then(|| keyed.iter().map(|&(_, row)| row).collect())
    };
    ordered_by(Field::Step)
        .or_else(|| ordered_by(Field::StartMs))
        .unwrap_or_else(|| (0..steps.len()).collect())
}

/// Orders `2` before `10`.
fn natural(name: &str) -> (usize, &str) {
    (name.len(), name)
}

pub fn measured(steps: &Steps, rows: &[usize]) -> Vec<usize> {
    rows.iter().copied().filter(|&row| steps.phases[row] == Phase::Measure).collect()
}

/// The variants, along the axis. `measured` is in time order.
pub fn by_variant_and_sample(steps: &Steps, measured: &[usize]) -> Result<Vec<Variant>> {
    ensure!(!measured.is_empty(), "there is no measured step to analyse: every row is a warm-up");
    let ids = steps.variant_ids.all();
    ensure!(
        ids.len() <= MAX_VARIANTS,
        "{} variants are over the limit of {MAX_VARIANTS}; add a variant_id column that groups the rows",
        ids.len()
    );
    let mut variants: Vec<Variant> = ids
        .iter()
        .zip(0..)
        .map(|(id, number)| Variant { id: id.clone(), number, ..Variant::default() })
        .collect();
    measured.iter().for_each(|&row| variants[steps.variants[row] as usize].rows_in_time_order.push(row));

    let cells: Vec<u64> = measured
        .iter()
        .map(|&row| u64::from(steps.variants[row]) << 32 | u64::from(steps.samples[row]))
        .collect();
    let frame = DataFrame::new(cells.len(), vec![Column::new("cell".into(), &cells)])?;
    let grouped = frame.group_by_stable(["cell"])?;
    let mut sample_of_row = vec![0; steps.len()];
    for group in grouped.get_groups().iter() {
        let cell = cells[group.first() as usize];
        let variant = &mut variants[(cell >> 32) as usize];
        let start = variant.rows.len();
        match group {
            GroupsIndicator::Idx((_, places)) => {
                variant.rows.extend(places.iter().map(|&at| measured[at as usize]))
            }
            GroupsIndicator::Slice([first, count]) => {
                variant.rows.extend(&measured[first as usize..][..count as usize])
            }
        }
        variant.rows[start..].iter().for_each(|&row| sample_of_row[row] = variant.sample_keys.len() as u32);
        variant.sample_keys.push(cell as u32);
        variant.sample_ends.push(variant.rows.len());
    }

    variants.retain(|variant| !variant.rows.is_empty());
    for variant in &mut variants {
        variant.sample_of_step = variant.rows_in_time_order.iter().map(|&row| sample_of_row[row]).collect();
        let lengths = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];
        let from_id = || variant.id.trim_start_matches('L').parse::<u32>().ok().map(f64::from);
        variant.axis_value =
            lengths.iter().find_map(|&field| variant.median_of(steps, field)).or_else(from_id);
    }
    let place = |variant: &Variant| variant.axis_value.unwrap_or(f64::INFINITY);
    variants.sort_by(|a, b| place(a).total_cmp(&place(b)).then_with(|| natural(&a.id).cmp(&natural(&b.id))));
    Ok(variants)
}
