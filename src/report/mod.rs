//! Results for people and programs. Every figure here is a pure function of what it is given.

pub mod exports;
mod files;
mod html;
pub mod json;
mod markdown;
mod outline;
mod ownership;
mod page;
mod pages;
mod plots;
mod tabular;
pub mod terminal;

use std::path::{Path, PathBuf};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use rayon::prelude::*;

use self::files::bytes;
pub use self::files::{Files, Kind, write_exports};
pub use self::page::Page;
pub use self::pages::{
    DeviceStatus, action_page, comment_on_a_comparison, comment_on_a_run, comparison_for_a_paper,
    comparison_page, devices_page, estimate_page, kernel_check_page, limit_page, models_page,
    repeats_for_a_paper, repeats_page, run_for_a_paper, run_page, soak_page, tuning_page,
};
pub use self::plots::Look;
use crate::analysis::Analysis;
use crate::compare::Comparison;
use crate::compare::repeats::Repeats;
use crate::estimate::LatencyEstimate;
use crate::search::LimitReport;
use crate::search::tune::Tuning;
use crate::settings::Overrides;
use crate::soak::SoakSummary;

const ESCAPED_IN_A_LINK: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// `reports/report.md`, `reports/report.html`, and each chart under `plots/`.
fn page_files<'a>(kind: Kind, page: &Page, charts: &[plots::Chart], look: Look) -> Result<Files<'a>> {
    let format = look.format();
    let draw = |chart: &plots::Chart| {
        let svg = plots::svg(chart, format)?;
        let mut pictures =
            vec![("png", plots::png(chart, format)?), ("svg", plots::with_font(&svg).into_bytes())];
        if look.bare {
            pictures.push(("pdf", plots::pdf(&svg)?));
        }
        Ok(pictures)
    };
    let pictures: Vec<_> = charts.par_iter().map(draw).collect::<Result<_>>()?;
    let mut files = Files::new(kind);
    for (chart, pictures) in charts.iter().zip(pictures) {
        for (extension, picture) in pictures {
            files.add(format!("plots/{}.{extension}", chart.name), bytes(picture));
        }
    }
    let outline = outline::Outline::new(page, charts);
    files.add("reports/report.md", bytes(markdown::render(page, &outline)));
    files.add("reports/report.html", bytes(html::render(page, &outline)?));
    Ok(files)
}

pub fn run_files(analysis: &Analysis, look: Look) -> Result<Files<'_>> {
    let summary = &analysis.summary;
    let mut files = page_files(Kind::Run, &run_page(summary), &plots::of_run(analysis), look)?;
    files.add("reports/summary.json", bytes(json::pretty(summary)?));
    files.add("reports/summary.csv", bytes(tabular::summary_csv(summary)?));
    if let Some(pass) = &summary.layers {
        files.add("reports/layers.csv", bytes(tabular::layers_csv(pass)?));
    }
    if !analysis.details.is_empty() {
        files.add(
            "reports/per_sample.csv",
            Box::new(|mut file| tabular::write_per_sample(analysis, &mut file)),
        );
    }
    Ok(files)
}

pub fn soak_files<'a>(soak: &SoakSummary, look: Look) -> Result<Files<'a>> {
    let mut files = page_files(Kind::Run, &soak_page(soak), &plots::of_soak(soak), look)?;
    files.add("reports/soak.json", bytes(json::pretty(soak)?));
    Ok(files)
}

/// The address of a run's own report, as seen from a report in the folder `out`.
fn address_of_report(run_folder: &Path, out: &Path) -> Option<String> {
    let target = run_folder.join("reports/report.html").canonicalize().ok()?;
    let origin = files::resolved(&out.join("reports"));
    let shared = origin.ancestors().find(|start| target.starts_with(start))?;
    let up = origin.strip_prefix(shared).ok()?.iter().map(|_| "..".to_owned());
    let down =
        target.strip_prefix(shared).ok()?.iter().map(|name| {
            percent_encoding::percent_encode(name.as_encoded_bytes(), ESCAPED_IN_A_LINK).to_string()
        });
    Some(up.chain(down).collect::<Vec<_>>().join("/"))
}

pub fn comparison_files<'a>(comparison: &Comparison, look: Look, out: &Path) -> Result<Files<'a>> {
    let link = |(name, folder): &(String, PathBuf)| Some((name.clone(), address_of_report(folder, out)?));
    let page =
        Page { links: comparison.folders.iter().filter_map(link).collect(), ..comparison_page(comparison) };
    let mut files = page_files(Kind::Comparison, &page, &plots::of_comparison(comparison), look)?;
    files.add("reports/comparison.json", bytes(json::pretty(comparison)?));
    files.add("reports/comparison.csv", bytes(tabular::comparison_csv(&[("", comparison)])?));
    Ok(files)
}

pub fn repeats_files<'a>(found: &Repeats, look: Look) -> Result<Files<'a>> {
    let chart = plots::of_repeats(found);
    let mut files = page_files(Kind::Comparison, &repeats_page(found), chart.as_slice(), look)?;
    let comparisons: Vec<_> =
        found.repeats.iter().map(|repeat| (repeat.name.as_str(), &repeat.comparison)).collect();
    files.add("reports/comparison.json", bytes(json::pretty(found)?));
    files.add("reports/comparison.csv", bytes(tabular::comparison_csv(&comparisons)?));
    Ok(files)
}

pub fn limit_files<'a>(found: &LimitReport) -> Result<Files<'a>> {
    let mut files =
        page_files(Kind::Limit, &limit_page(found), plots::of_limit(found).as_slice(), Look::default())?;
    files.add("limit.json", bytes(json::pretty(found)?));
    Ok(files)
}

pub fn estimate_files<'a>(estimate: &LatencyEstimate) -> Result<Files<'a>> {
    let chart = plots::of_estimate(estimate);
    let mut files = page_files(Kind::Estimate, &estimate_page(estimate), chart.as_slice(), Look::default())?;
    files.add("reports/estimate.json", bytes(json::pretty(estimate)?));
    Ok(files)
}

/// The sweep file of a tuning's winner.
pub const WINNER: &str = "best.toml";

pub fn tuning_files<'a>(found: &Tuning, winner: Option<&Overrides>) -> Result<Files<'a>> {
    let mut files =
        page_files(Kind::Tuning, &tuning_page(found), plots::of_tuning(found).as_slice(), Look::default())?;
    files.add("reports/tune.json", bytes(json::pretty(found)?));
    if let Some(keys) = winner {
        files.add(WINNER, bytes(toml::to_string(keys)?));
    }
    Ok(files)
}
