//! `--junit` and `--comment`, which `run`, `check` and `compare` share.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::Verdict;

use super::comment::comment;
use super::junit::junit;
use crate::analysis::Summary;
use crate::compare::{Comparison, Gate};
use crate::report::files::Export;
use crate::report::{Page, comment_on_a_comparison, comment_on_a_run, comparison_page};

/// A test case's name, verdict and reason.
pub type Case<'a> = (&'a str, Verdict, &'a str);

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct CiFiles {
    /// Also write a JUnit file, with a test case for the gate, or else one for each control rate's verdict
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write a few lines of Markdown, for a pull request or a job's summary
    #[arg(long, value_name = "FILE")]
    pub comment: Option<PathBuf>,
}

pub fn case_of_a_gate(gate: &Gate) -> Case<'_> {
    ("no slower than the baseline", gate.verdict, &gate.reason)
}

impl CiFiles {
    pub fn exports<'a>(&self, page: &Page, cases: &[Case], points: &[String]) -> Result<Vec<Export<'a>>> {
        let comment = self.comment.as_ref().map(|file| comment(page, points, file));
        let junit = self.junit.as_ref().map(|file| junit(page, cases, file)).transpose()?;
        Ok(comment.into_iter().chain(junit).collect())
    }

    pub fn of_a_run<'a>(&self, page: &Page, summary: &Summary) -> Result<Vec<Export<'a>>> {
        let cases = summary
            .variants
            .iter()
            .map(|row| (row.variant_id.as_str(), row.verdict, row.verdict_reason.as_str()));
        self.exports(page, &cases.collect::<Vec<_>>(), &comment_on_a_run(summary))
    }

    pub fn of_a_comparison<'a>(&self, comparison: &Comparison) -> Result<Vec<Export<'a>>> {
        let Comparison { runs, soaks, skipped, gate, .. } = comparison;
        let runs = runs.iter().map(|run| (run.name.as_str(), run.verdict, run.verdict_reason.as_str()));
        let soaks = soaks.iter().map(|soak| {
            (soak.name.as_str(), soak.summary.sweep.verdict, soak.summary.verdict_reason.as_str())
        });
        let skipped =
            skipped.iter().map(|own| (own.name.as_str(), Verdict::Inconclusive, own.reason.as_str()));
        let cases = gate
            .as_ref()
            .map_or_else(|| runs.chain(soaks).chain(skipped).collect(), |gate| vec![case_of_a_gate(gate)]);
        let page = comparison_page(comparison);
        self.exports(&page, &cases, &comment_on_a_comparison(comparison, &page.headline))
    }
}
