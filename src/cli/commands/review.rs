//! The commands that read timings: `report`, `check` and `compare`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{announce, refuse_another_runs_folder};
use crate::analysis::Depth;
use crate::cli::Exit;
use crate::cli::console::Console;
use crate::cli::flags::{CheckArgs, CompareArgs, ReportArgs, SourceArgs};
use crate::compare::{Comparison, GateOptions, repeats};
use crate::report::{self, exports, json};
use crate::review::{Review, review, review_over_link};
use crate::run::{self, Folder, default_folder};
use crate::settings::Layered;
use crate::soak::SoakSummary;

fn soak_of(source: &SourceArgs) -> Result<Option<SoakSummary>> {
    let Some(folder) = run::folder_of(&source.path) else { return Ok(None) };
    if !Folder::open(folder)?.is_soak() {
        return Ok(None);
    }
    ensure!(
        !(source.table.reshapes() || source.table.skip > 0 || source.table.calls_only),
        "a soak is judged as a whole; to choose among its rows, copy its samples.csv elsewhere and check that"
    );
    ensure!(
        !source.link.is_given(),
        "a soak is judged as it ran; give --link-* the folder of a `vlaprof run`"
    );
    crate::soak::review(folder, &source.judge).map(Some)
}

fn review_source(source: &SourceArgs, console: &Console) -> Result<Review> {
    let SourceArgs { path, table, judge, link, .. } = source;
    if link.is_given() {
        review_over_link(path, table, judge, link, console)
    } else {
        review(path, table, judge, Depth::Full, console)
    }
}

/// The files that a command reads, which it must not write over.
fn inputs(source: &SourceArgs) -> Vec<&Path> {
    [&source.path].into_iter().chain(&source.link.link_ping).map(PathBuf::as_path).collect()
}

/// The run's own folder, or else `NAME-report` beside the source.
fn default_out(source: &SourceArgs) -> PathBuf {
    let own_folder = run::folder_of(&source.path);
    // A modelled link's report must not take the place of the measured one.
    if let Some(folder) = own_folder.filter(|_| !source.link.is_given()) {
        return folder.to_owned();
    }
    let mut path = own_folder.unwrap_or(&source.path).to_owned();
    if path.file_name().is_none() {
        path = path.canonicalize().unwrap_or(path);
    }
    // A folder's name has no extension: pi0.5 is not pi0.
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() }.unwrap_or_default();
    path.with_file_name(format!(
        "{}-report",
        if name == "-" { "stdin".into() } else { name.to_string_lossy() }
    ))
}

pub fn report(arguments: &ReportArgs, console: &Console) -> Result<Exit> {
    let (source, own_folder) = (&arguments.source, run::folder_of(&arguments.source.path));
    let SourceArgs { path, table, judge, .. } = source;
    let out = arguments.out.clone().unwrap_or_else(|| default_out(source));
    refuse_another_runs_folder(&out, own_folder)?;
    let look = arguments.look;
    let target = |flag: &Option<Option<PathBuf>>, name: &str| {
        flag.clone().map(|file| file.unwrap_or_else(|| out.join("reports").join(name)))
    };
    let latex = target(&arguments.latex, "summary.tex");
    let (trace, parquet) =
        (target(&arguments.trace, "trace.json"), target(&arguments.parquet, "samples.parquet"));
    let wants_steps = trace.is_some() || parquet.is_some();

    let (analysis, timings);
    let (page, document, files, tables) = if let Folder::Scenarios(_) = Folder::open(path)? {
        ensure!(!source.link.is_given(), "a link is added to one run; give the folder of one scenario");
        let (paths, gate) = (std::slice::from_ref(path), GateOptions::defaults());
        let comparison = crate::compare::gather::compare(paths, table, judge, &gate, false)?;
        timings = None;
        let (files, tables) =
            (report::comparison_files(&comparison, look, &out)?, report::comparison_for_a_paper(&comparison));
        (report::comparison_page(&comparison), json::to_value(&comparison)?, files, tables)
    } else if let Some(soak) = soak_of(source)? {
        ensure!(
            latex.is_none(),
            "--latex is for a sweep, a log or scenarios; a soak's figures are in its soak.json"
        );
        timings = own_folder.filter(|_| wants_steps).map(run::load_timings).transpose()?;
        (report::soak_page(&soak), json::to_value(&soak)?, report::soak_files(&soak, look)?, Vec::new())
    } else {
        let review = review_source(source, console)?;
        console.explain(review.timings.as_ref().map_or("", |timings| &timings.explanation), source.json)?;
        (analysis, timings) = (review.analysis, review.timings.filter(|_| wants_steps));
        let (summary, files) = (&analysis.summary, report::run_files(&analysis, look)?);
        (report::run_page(summary), json::to_value(summary)?, files, report::run_for_a_paper(summary))
    };
    let mut exports = Vec::from_iter(latex.map(|file| exports::latex_tables(&tables, &file)));
    if wants_steps {
        let timings = timings.as_ref().context("--trace and --parquet need the per-call times of one run")?;
        let layers = timings.manifest.as_ref().and_then(|manifest| manifest.layers.as_ref());
        exports.extend(trace.map(|file| exports::trace(&timings.steps, layers, &page.title, &file)));
        exports.extend(parquet.map(|file| exports::parquet(&timings.steps, &file)));
    }
    files.write_with(&out, exports, &inputs(source))?;
    announce(&out, console);
    console.show(&page, &document, source.json)?;
    Ok(Exit::Done)
}

pub fn check(arguments: &CheckArgs, console: &Console) -> Result<Exit> {
    let as_json = &arguments.source.json;
    let (page, document, exports) = if let Some(soak) = soak_of(&arguments.source)? {
        let (page, cases) =
            (report::soak_page(&soak), [("soak", soak.sweep.verdict, soak.verdict_reason.as_str())]);
        let exports = arguments.ci_files.exports(&page, &cases, &report::comment_on_a_run(&soak.sweep))?;
        (page, json::to_value(&soak)?, exports)
    } else {
        let Review { analysis, timings } = review_source(&arguments.source, console)?;
        console.explain(&timings.map(|timings| timings.explanation).unwrap_or_default(), *as_json)?;
        let page = report::run_page(&analysis.summary);
        let exports = arguments.ci_files.of_a_run(&page, &analysis.summary)?;
        (page, json::check(&analysis.summary), exports)
    };
    report::write_exports(exports, &inputs(&arguments.source))?;
    console.show(&page, &document, *as_json)?;
    Ok(page.verdict.unwrap_or_default().into())
}

pub fn compare(arguments: &CompareArgs, console: &Console) -> Result<Exit> {
    let CompareArgs { paths, gate, table, judge, .. } = arguments;
    let study_folder = Some(paths[0].as_path())
        .filter(|path| paths.len() == 1 && matches!(Folder::open(path), Ok(Folder::Scenarios(_))));
    ensure!(
        paths.len() > 1 || study_folder.is_some() || !run::runs_in(&paths[0]).is_empty(),
        "compare needs two or more runs, a folder with runs directly inside it, or the folder of a sweep with scenarios"
    );
    let out = arguments
        .out
        .clone()
        .or(study_folder.map(Path::to_owned))
        .unwrap_or_else(|| default_folder("comparison"));
    refuse_another_runs_folder(&out, study_folder)?;
    let look = arguments.look;
    let latex =
        arguments.latex.clone().map(|file| file.unwrap_or_else(|| out.join("reports/comparison.tex")));
    let inputs: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
    if !arguments.trend
        && let Some(repeats) = repeats::pool(paths, table, judge, gate)?
    {
        let page = report::repeats_page(&repeats);
        let rates =
            repeats.runs.iter().map(|run| (run.name.as_str(), run.verdict, "the worst of its repeats"));
        let cases =
            repeats.gate.as_ref().map_or_else(|| rates.collect(), |gate| vec![exports::case_of_a_gate(gate)]);
        let mut exports = arguments.ci_files.exports(&page, &cases, &page.findings)?;
        exports.extend(latex.map(|file| exports::latex_tables(&report::repeats_for_a_paper(&page), &file)));
        report::repeats_files(&repeats, look)?.write_with(&out, exports, &inputs)?;
        announce(&out, console);
        console.show(&page, &repeats, arguments.json)?;
        return Ok(page.verdict.map_or(Exit::Done, Exit::from));
    }
    let comparison = crate::compare::gather::compare(paths, table, judge, gate, arguments.trend)?;
    let mut exports = arguments.ci_files.of_a_comparison(&comparison)?;
    exports
        .extend(latex.map(|file| exports::latex_tables(&report::comparison_for_a_paper(&comparison), &file)));
    report::comparison_files(&comparison, look, &out)?.write_with(&out, exports, &inputs)?;
    announce(&out, console);
    show_comparison(&comparison, arguments.json, console)
}

pub fn show_comparison(comparison: &Comparison, as_json: bool, console: &Console) -> Result<Exit> {
    console.explain(&comparison.explanation, as_json)?;
    console.show(&report::comparison_page(comparison), comparison, as_json)?;
    Ok(comparison.gate.as_ref().map_or(Exit::Done, |gate| gate.verdict.into()))
}
