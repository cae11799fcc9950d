//! Verdicts for a CI server.

use std::path::Path;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use vlaprof_verdict::Verdict;

use crate::compare::Comparison;
use crate::report::files::{Export, bytes};
use crate::report::ownership::JUNIT;
use crate::report::{Page, comparison_page};
use crate::text::escape::line;

/// A test case for each name, verdict and reason. Inconclusive is an error: a skip would look green.
pub fn junit<'a>(page: &Page, cases: &[(&str, Verdict, &str)], path: &Path) -> Result<Export<'a>> {
    let mut suite = TestSuite::new(line(&page.title));
    for (name, verdict, reason) in cases {
        let mut status = match verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        status.set_type(verdict.as_ref()).set_message(line(reason));
        let mut case = TestCase::new(line(name), status);
        case.set_classname("vlaprof");
        suite.add_test_case(case);
    }
    let messages = page.warnings.iter().map(|warning| &warning.message);
    let texts = [&page.headline].into_iter().chain(&page.notes).chain(messages);
    suite.set_system_out(texts.map(|text| line(text) + "\n").collect::<String>());
    let text = Report::new("vlaprof").add_test_suite(suite).to_string()?;
    Ok(Export { path: path.into(), form: JUNIT, content: bytes(text) })
}

/// With a gate, that is the only case, so that the file agrees with the exit status.
pub fn comparison_junit<'a>(comparison: &Comparison, path: &Path) -> Result<Export<'a>> {
    let page = comparison_page(comparison);
    if let Some(gate) = &comparison.gate {
        return junit(&page, &[("no slower than the baseline", gate.verdict, &gate.reason)], path);
    }
    let runs =
        comparison.runs.iter().map(|run| (run.name.as_str(), run.verdict, run.verdict_reason.as_str()));
    let soaks = comparison
        .soaks
        .iter()
        .map(|soak| (soak.name.as_str(), soak.summary.sweep.verdict, soak.summary.verdict_reason.as_str()));
    let skipped = comparison
        .skipped
        .iter()
        .map(|skipped| (skipped.name.as_str(), Verdict::Inconclusive, skipped.reason.as_str()));
    junit(&page, &runs.chain(soaks).chain(skipped).collect::<Vec<_>>(), path)
}
