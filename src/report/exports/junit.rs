//! Verdicts for a CI server.

use std::path::Path;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use vlaprof_verdict::Verdict;

use crate::report::Page;
use crate::report::files::{Export, bytes};
use crate::report::ownership::JUNIT;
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
