//! A page as one HTML file that needs no network and no script.

use super::page::{Page, Table};
use super::plots::{self, Chart};
use crate::text::escape::{excerpt, markup};

const ALLOWED: &str = "default-src 'none'; style-src 'unsafe-inline'; font-src data:";
const STYLE: &str = include_str!("../../assets/report.css");
/// The first table is whole. These keep a page of thousands of variants small enough to send.
const MOST_ROWS_OF_OTHER_TABLES: usize = 200;
const MOST_CELL_CHARS: usize = 400;

/// `drawings` are the charts as SVG, each wide and narrow; the style sheet shows one.
pub fn render(page: &Page, charts: &[Chart], drawings: &[[String; 2]]) -> String {
    let (title, verdict) = (markup(&page.title), page.verdict.as_ref().map_or("neutral", AsRef::as_ref));
    let mut body = format!(
        "<h1 class=\"verdict {verdict}\">{}</h1>\n<p class=\"subject\">{title}</p>\n",
        markup(&page.headline)
    );
    body.extend(page.next_line.iter().map(|next| format!("<p class=\"cause\">{}</p>\n", markup(next))));
    body.extend(
        page.cause_sentences().iter().map(|cause| format!("<p class=\"cause\">{}</p>\n", markup(cause))),
    );
    body.extend(page.notes.iter().map(|note| format!("<p class=\"note\">{}</p>\n", markup(note))));
    let mut section = |title: &str, tag: &str, items: String| {
        if !items.is_empty() {
            let name = tag.split(' ').next().unwrap_or(tag);
            body +=
                &format!("<section>\n<h2>{}</h2>\n<{tag}>\n{items}</{name}>\n</section>\n", markup(title));
        }
    };
    section(
        "What follows, and what to change",
        "ul",
        page.findings.iter().map(|finding| format!("<li>{}</li>\n", markup(finding))).collect(),
    );
    let warnings = page.other_warnings().map(|warning| {
        format!(
            "<li><code>{}</code> {} {}</li>\n",
            warning.code,
            markup(&warning.message),
            markup(&warning.advice)
        )
    });
    section("Warnings", "ul class=\"warnings\"", warnings.collect());
    for (place, table) in page.main_tables().enumerate() {
        let most_rows = if place == 0 { usize::MAX } else { MOST_ROWS_OF_OTHER_TABLES };
        section(&table.title, "div", grid(table, most_rows));
    }
    let figure = |(chart, [wide, narrow]): (&Chart, &[String; 2])| {
        format!("<figure>{wide}{narrow}<figcaption>{}</figcaption></figure>\n", markup(&chart.caption))
    };
    section("Plots", "div", charts.iter().zip(drawings).map(figure).collect());
    for table in page.detail_tables() {
        section(&table.title, "div", grid(table, MOST_ROWS_OF_OTHER_TABLES));
    }
    section(
        "Environment",
        "dl",
        page.environment
            .iter()
            .map(|(name, value)| format!("<dt>{}</dt><dd>{}</dd>\n", markup(name), markup(value)))
            .collect(),
    );
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{ALLOWED}\">\n\
         <title>{title}</title>\n<style>\n{}\n{STYLE}</style>\n\
         </head>\n<body>\n<main>\n{body}</main>\n</body>\n</html>\n",
        plots::font_style()
    )
}

fn grid(table: &Table, most_rows: usize) -> String {
    let classes: Vec<&str> = (0..table.headers.len())
        .map(|column| if table.is_numeric(column) { " class=\"number\"" } else { "" })
        .collect();
    let row = |tag: &str, cells: &[String]| {
        let cells = cells.iter().zip(&classes).map(|(cell, class)| {
            format!("<{tag}{class}>{}</{tag}>", markup(&excerpt(cell, MOST_CELL_CHARS)))
        });
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let rows: String = table.rows.iter().take(most_rows).map(|cells| row("td", cells)).collect();
    let mut html = format!(
        "<div class=\"scrolls\"><table>\n<thead>{}</thead>\n<tbody>\n{rows}</tbody>\n</table></div>\n",
        row("th", &table.headers)
    );
    if table.rows.len() > most_rows {
        html += &format!("<p class=\"key\">And {} more, in report.md.</p>\n", table.rows.len() - most_rows);
    }
    if !table.key.is_empty() {
        html += &format!("<p class=\"key\">{}</p>\n", markup(&table.key));
    }
    html
}
