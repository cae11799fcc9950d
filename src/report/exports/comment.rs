//! A few lines of Markdown for a pull request, or for a job's summary.

use std::path::Path;

use crate::report::files::{Export, bytes};
use crate::report::ownership::COMMENT;
use crate::report::page::Page;
use crate::text::escape::{self, excerpt};

const MOST_POINTS: usize = 6;
const MOST_LINE_CHARS: usize = 600;

/// The page gives the verdict and the warnings, and `points` what lies between them.
pub fn comment<'a>(page: &Page, points: &[String], path: &Path) -> Export<'a> {
    let safe = |text: &str| escape::comment(&excerpt(text, MOST_LINE_CHARS));
    // Each line begins with words or an invisible space of our own, so that a user's text cannot begin a list or a block of code.
    let mut lines = vec![format!("### vlaprof: {}", safe(&page.title)), String::new()];
    lines.extend([format!("**Result:** {}", safe(&page.headline)), String::new()]);
    lines.extend(points.iter().take(MOST_POINTS).map(|point| format!("- &#8203;{}", safe(point))));
    let mut codes: Vec<String> = page.warnings.iter().map(|warning| format!("`{}`", warning.code)).collect();
    codes.sort();
    codes.dedup();
    if !codes.is_empty() {
        lines.push(format!("- The report has these warnings: {}.", codes.join(", ")));
    }
    Export { path: path.into(), form: COMMENT, content: bytes(lines.join("\n").trim_end().to_owned() + "\n") }
}
