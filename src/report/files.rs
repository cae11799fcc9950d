//! Writes the files of a report, all or none. It replaces and deletes only what vlaprof itself wrote.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::ownership::{Form, Ledger, Owner};
use super::plots::{COMPARISON_CHARTS, RUN_CHARTS};

/// What a report is of. A report replaces an earlier one of its kind, and can share a folder with the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Also a log or a soak.
    Run,
    Comparison,
    Limit,
    Tuning,
    Estimate,
}

impl Kind {
    /// The files that a measuring command may write.
    fn usual_files(self) -> Vec<String> {
        let own: &[&str] = match self {
            Self::Run => &[
                "reports/summary.json",
                "reports/summary.csv",
                "reports/per_sample.csv",
                "reports/soak.json",
            ],
            Self::Comparison => &["reports/comparison.json", "reports/comparison.csv"],
            Self::Limit => &["limit.json"],
            Self::Tuning => &["reports/tune.json", super::WINNER],
            Self::Estimate => &["reports/estimate.json"],
        };
        let names =
            own.iter().chain(&["reports/report.md", "reports/report.html"]).map(|&name| name.to_owned());
        names.chain(self.plots("svg")).chain(self.plots("png")).collect()
    }

    /// With those that a flag asks for.
    fn all_files(self) -> Vec<String> {
        let own: &[&str] = match self {
            Self::Run => &[
                "reports/layers.csv",
                "reports/summary.tex",
                "reports/trace.json",
                "reports/samples.parquet",
            ],
            Self::Comparison => &["reports/comparison.tex", "reports/summary.tex"],
            Self::Limit | Self::Tuning | Self::Estimate => &[],
        };
        self.usual_files()
            .into_iter()
            .chain(own.iter().map(|&name| name.to_owned()))
            .chain(self.plots("pdf"))
            .collect()
    }

    fn plots(self, extension: &str) -> impl Iterator<Item = String> {
        let charts: &[&str] = match self {
            Self::Run => &RUN_CHARTS,
            Self::Comparison => &COMPARISON_CHARTS,
            Self::Limit => &["limit"],
            Self::Tuning => &["trials"],
            Self::Estimate => &["devices"],
        };
        charts.iter().map(move |chart| format!("plots/{chart}.{extension}"))
    }

    /// For a command to ask before it measures, so that it is not refused only afterwards.
    pub fn check_folder(self, out: &Path) -> Result<()> {
        let ledger = Ledger::read(out, every_name());
        self.usual_files().iter().try_for_each(|name| refuse_foreign(&out.join(name), ledger.owner(name)))
    }
}

/// The names of the files of every kind of report.
fn every_name() -> impl Iterator<Item = String> {
    [Kind::Run, Kind::Comparison, Kind::Limit, Kind::Tuning, Kind::Estimate]
        .into_iter()
        .flat_map(Kind::all_files)
}

fn refuse_foreign(path: &Path, owner: Owner) -> Result<()> {
    let shown = path.display();
    ensure!(
        owner != Owner::User,
        "that would overwrite {shown}, which vlaprof did not write; move it, or choose another place"
    );
    ensure!(
        owner != Owner::Edited,
        "{shown} was changed after vlaprof wrote it, and this would overwrite or outdate it; move it, or choose another --out"
    );
    Ok(())
}

type Content<'a> = Box<dyn FnOnce(&mut (dyn Write + Send)) -> Result<()> + 'a>;

/// A file that the user named with a flag.
pub struct Export<'a> {
    pub(super) path: PathBuf,
    pub(super) form: Form,
    pub(super) content: Content<'a>,
}

pub(super) fn bytes<'a>(bytes: impl AsRef<[u8]> + 'a) -> Content<'a> {
    Box::new(move |file| Ok(file.write_all(bytes.as_ref())?))
}

/// The files of one report, before any is written.
pub struct Files<'a> {
    kind: Kind,
    /// By their names in the report's folder.
    contents: Vec<(String, Content<'a>)>,
}

impl<'a> Files<'a> {
    pub(super) fn new(kind: Kind) -> Self {
        Self { kind, contents: Vec::new() }
    }

    pub(super) fn add(&mut self, name: impl Into<String>, content: Content<'a>) {
        self.contents.push((name.into(), content));
    }

    pub fn write(self, out: &Path) -> Result<()> {
        self.write_with(out, Vec::new(), &[])
    }

    /// `inputs` are the files that the report was made from.
    pub fn write_with(mut self, out: &Path, exports: Vec<Export<'a>>, inputs: &[&Path]) -> Result<()> {
        let (names, mut elsewhere) = (self.kind.all_files(), Vec::new());
        let own_paths = self.contents.iter().map(|(name, _)| out.join(name));
        refuse_clashes(own_paths.chain(exports.iter().map(|export| export.path.clone())), inputs)?;
        for export in exports {
            match names.iter().find(|name| resolved(&out.join(name)) == resolved(&export.path)) {
                Some(name) => self.add(name, export.content),
                None => elsewhere.push(export),
            }
        }
        let mut ledger = Ledger::read(out, every_name());
        for (name, _) in &self.contents {
            refuse_foreign(&out.join(name), ledger.owner(name))?;
        }
        let outdated = self.outdated(out, &ledger, inputs)?;
        refuse_foreign_exports(&elsewhere)?;

        for (name, content) in self.contents {
            ledger.replace(&name, content).with_context(|| cannot_write(&out.join(name)))?;
        }
        for name in outdated {
            ledger
                .remove(&name)
                .with_context(|| format!("cannot remove the old {}", out.join(name).display()))?;
        }
        ledger.finish().with_context(|| cannot_write(out))?;
        elsewhere.into_iter().try_for_each(Export::write)
    }

    /// What an earlier report left here would pass for a part of this one.
    fn outdated(&self, out: &Path, ledger: &Ledger, inputs: &[&Path]) -> Result<Vec<String>> {
        let mut outdated = Vec::new();
        for name in self.kind.all_files() {
            let is_replaced = self.contents.iter().any(|(own, _)| *own == name);
            let is_an_input = inputs.iter().any(|input| resolved(input) == resolved(&out.join(&name)));
            // The table of a run's report may share the folder of a comparison.
            let is_of_a_run = self.kind == Kind::Comparison
                && name == "reports/summary.tex"
                && out.join("reports/summary.json").exists();
            if is_replaced || is_an_input || is_of_a_run {
                continue;
            }
            match ledger.owner(&name) {
                Owner::Vlaprof => outdated.push(name),
                Owner::Edited => refuse_foreign(&out.join(name), Owner::Edited)?,
                Owner::Nobody | Owner::User => {}
            }
        }
        Ok(outdated)
    }
}

/// For a command that writes no report.
pub fn write_exports(exports: Vec<Export>, inputs: &[&Path]) -> Result<()> {
    refuse_clashes(exports.iter().map(|export| export.path.clone()), inputs)?;
    refuse_foreign_exports(&exports)?;
    exports.into_iter().try_for_each(Export::write)
}

fn refuse_clashes(targets: impl Iterator<Item = PathBuf>, inputs: &[&Path]) -> Result<()> {
    let inputs: Vec<PathBuf> = inputs.iter().map(|input| resolved(input)).collect();
    let mut taken = Vec::new();
    for target in targets.filter(|target| !is_a_stream(target)) {
        let (path, shown) = (resolved(&target), target.display());
        ensure!(
            !inputs.contains(&path),
            "that would overwrite {shown}, which is being read; choose another place"
        );
        ensure!(
            !taken.contains(&path),
            "two of the files would overwrite each other in {shown}; choose another name"
        );
        taken.push(path);
    }
    Ok(())
}

/// An empty file holds nothing to lose, and CI servers hand one out for a job's summary.
fn refuse_foreign_exports(exports: &[Export]) -> Result<()> {
    for Export { path, form, .. } in exports {
        let is_free =
            is_a_stream(path) || path.metadata().map_or(true, |found| found.is_file() && found.len() == 0);
        refuse_foreign(path, if is_free || form.describes(path) { Owner::Vlaprof } else { Owner::User })?;
    }
    Ok(())
}

/// Such as `/dev/stdout`, or a pipe.
fn is_a_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// One spelling for a path, whether or not all of it exists yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let known = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    known.unwrap_or(path)
}

impl Export<'_> {
    fn write(self) -> Result<()> {
        let write = || {
            fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
            let mut file = BufWriter::new(File::create(&self.path)?);
            (self.content)(&mut file)?;
            anyhow::Ok(file.flush()?)
        };
        write().with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; free some space, or choose another place", path.display())
}
