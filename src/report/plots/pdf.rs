//! A chart as PDF, for a paper.

use anyhow::{Result, anyhow};
use svg2pdf::{ConversionOptions, PageOptions, usvg};

use super::font::FILE;
use super::layout::UNITS_PER_INCH;

pub fn pdf(svg: &str) -> Result<Vec<u8>> {
    let mut options = usvg::Options::default();
    options.fontdb_mut().load_font_data(FILE.to_vec());
    let tree = usvg::Tree::from_str(svg, &options)?;
    svg2pdf::to_pdf(&tree, ConversionOptions::default(), PageOptions { dpi: UNITS_PER_INCH as f32 })
        .map_err(|error| anyhow!("cannot make a PDF of a plot: {error}"))
}
