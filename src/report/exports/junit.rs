//! Verdicts for a CI server.

use std::path::Path;

use anyhow::Result;

use crate::report::{Page, write};
use crate::schema::Verdict;
use crate::text::escape::markup;

/// A test case for each name, verdict and reason. Inconclusive is an error: a skip would look green.
pub fn write_junit(page: &Page, cases: &[(&str, Verdict, &str)], path: &Path) -> Result<()> {
    let count = |wanted: Verdict| cases.iter().filter(|(_, verdict, _)| *verdict == wanted).count();
    let counts = format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\"",
        cases.len(),
        count(Verdict::Fail),
        count(Verdict::Inconclusive)
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n<testsuite name=\"{}\" \
         {counts}>\n",
        markup(&page.title)
    );
    for (name, verdict, reason) in cases {
        let body = match verdict {
            Verdict::Pass => String::new(),
            Verdict::Fail => format!("<failure type=\"fail\" message=\"{}\"/>", markup(reason)),
            Verdict::Inconclusive => format!("<error type=\"inconclusive\" message=\"{}\"/>", markup(reason)),
        };
        xml += &format!("<testcase classname=\"vlaprof\" name=\"{}\">{body}</testcase>\n", markup(name));
    }
    let lines = [&page.headline]
        .into_iter()
        .chain(&page.notes)
        .chain(page.warnings.iter().map(|warning| &warning.message));
    write(
        path,
        format!(
            "{xml}<system-out>{}</system-out>\n</testsuite>\n</testsuites>\n",
            lines.map(|line| markup(line) + "\n").collect::<String>()
        ),
    )
}
