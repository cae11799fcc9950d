//! A table for a paper.

use std::path::Path;

use anyhow::Result;

use crate::report::page::Table;
use crate::report::write;
use crate::text::escape::latex;

/// The table's title and key are its caption.
pub fn write_latex(table: &Table, path: &Path) -> Result<()> {
    let is_numeric: Vec<bool> = (0..table.headers.len()).map(|column| table.is_numeric(column)).collect();
    let alignments: String =
        is_numeric.iter().map(|&is_numeric| if is_numeric { 'r' } else { 'l' }).collect();
    let cell = |(text, &is_numeric): (&String, &bool)| {
        if is_numeric && text != "-" { latex(text).replace('-', "$-$") } else { latex(text) }
    };
    let row = |cells: Vec<String>| cells.join(" & ") + r" \\";
    let mut lines = vec![
        r"% Written by vlaprof. It needs \usepackage{booktabs}.".to_owned(),
        r"\begin{table*}".into(),
        r"\centering".into(),
        format!(r"\caption{{{} {}}}", latex(&table.title), latex(&table.key)),
        r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}".into(),
        format!(r"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}"),
        r"\toprule".into(),
        row(table
            .headers
            .iter()
            .zip(alignments.chars())
            .map(|(header, side)| stacked(header, side))
            .collect()),
        r"\midrule".into(),
    ];
    lines.extend(table.rows.iter().map(|cells| row(cells.iter().zip(&is_numeric).map(cell).collect())));
    lines.extend([r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""].map(str::to_owned));
    write(path, lines.join("\n"))
}

/// A long header takes several lines, so that it does not widen its column.
fn stacked(header: &str, alignment: char) -> String {
    const MOST_CHARS: usize = 14;
    match &textwrap::wrap(header, MOST_CHARS)[..] {
        [] | [_] => latex(header),
        lines => {
            let lines: Vec<String> = lines.iter().map(|line| latex(line)).collect();
            format!(r"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{}\end{{tabular}}", lines.join(r"\\"))
        }
    }
}
