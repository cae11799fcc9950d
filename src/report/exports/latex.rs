//! A table for a paper.

use std::path::Path;

use crate::report::files::{Export, bytes};
use crate::report::ownership::LATEX;
use crate::report::page::Table;
use crate::text::escape::latex;

/// So many rows fit on a page under a caption.
const MOST_ROWS_ON_A_PAGE: usize = 36;
const MOST_HEADER_CHARS: usize = 14;
const MOST_TEXT_CHARS: usize = 20;
/// LaTeX holds back only so many tables before it has to place them.
const MOST_WAITING_TABLES: usize = 12;

/// Each table comes with the ending of its label. The label begins with the names of the file and its folder.
pub fn latex_tables<'a>(tables: &[(String, Table)], path: &Path) -> Export<'a> {
    let mut text = "% Written by vlaprof. It needs \\usepackage{booktabs}.\n".to_owned();
    let mut parts = 0usize;
    for (ending, table) in tables {
        // A long table becomes several of one number. Unlike longtable, that works in a paper of two columns too.
        for (index, rows) in table.rows.chunks(MOST_ROWS_ON_A_PAGE).enumerate() {
            let caption = if index == 0 {
                let title = latex(table.title.trim_end_matches('.'));
                format!(r"\caption{{{title}. {}}}\label{{tab:{}{ending}}}", latex(&table.key), label_of(path))
            } else {
                r"\addtocounter{table}{-1}\caption[]{Continued.}".to_owned()
            };
            text += &float(table, rows, caption);
            parts += 1;
            if parts.is_multiple_of(MOST_WAITING_TABLES) {
                text += "\\clearpage\n";
            }
        }
    }
    Export { path: path.into(), form: LATEX, content: bytes(text) }
}

/// `paper-summary` for `paper/reports/summary.tex`, so that the tables of several runs can share a document.
fn label_of(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.ancestors().skip(1).filter_map(Path::file_name).find(|name| *name != "reports");
    let names: Vec<_> =
        folder.into_iter().chain(path.file_stem()).map(|name| name.to_string_lossy()).collect();
    names.join("-").chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' }).collect()
}

fn float(table: &Table, rows: &[Vec<String>], caption: String) -> String {
    let is_numeric: Vec<bool> = (0..table.headers.len()).map(|column| table.is_numeric(column)).collect();
    let alignments: String =
        is_numeric.iter().map(|&is_numeric| if is_numeric { 'r' } else { 'l' }).collect();
    let cell = |(text, &is_numeric): (&String, &bool)| {
        if is_numeric && text != "-" {
            latex(text).replace('-', "$-$")
        } else {
            stacked(text, 'l', MOST_TEXT_CHARS)
        }
    };
    let row = |cells: Vec<String>| cells.join(" & ") + r" \\";
    let mut lines = vec![
        r"\begin{table*}".to_owned(),
        r"\centering".into(),
        caption,
        r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}".into(),
        format!(r"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}"),
        r"\toprule".into(),
        row(table
            .headers
            .iter()
            .zip(alignments.chars())
            .map(|(header, side)| stacked(header, side, MOST_HEADER_CHARS))
            .collect()),
        r"\midrule".into(),
    ];
    lines.extend(rows.iter().map(|cells| row(cells.iter().zip(&is_numeric).map(cell).collect())));
    lines.extend([r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""].map(str::to_owned));
    lines.join("\n")
}

/// A long text takes several lines, so that it does not widen its column.
fn stacked(text: &str, alignment: char, most_chars: usize) -> String {
    match &textwrap::wrap(text, textwrap::Options::new(most_chars).break_words(false))[..] {
        [] | [_] => latex(text),
        lines => {
            let lines: Vec<String> = lines.iter().map(|line| latex(line)).collect();
            format!(r"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{}\end{{tabular}}", lines.join(r"\\"))
        }
    }
}
