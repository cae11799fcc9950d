//! The flags that say how the files under `plots/` are drawn.

use clap::Args;

use super::layout::{Format, UNITS_PER_INCH};

const INCHES: std::ops::RangeInclusive<f64> = 1.5..=12.0;

#[derive(Args, Clone, Copy, Default)]
pub struct Look {
    /// Draw plots/ without titles, at the width of a paper's column, and as PDF too
    #[arg(long)]
    pub bare: bool,
    /// The width and height of each figure in plots/, in inches, such as 6.9x2.5. Its text stays at 8 points
    #[arg(long, value_name = "WxH", value_parser = parse_inches)]
    pub figure_size: Option<[f64; 2]>,
}

fn parse_inches(text: &str) -> Result<[f64; 2], String> {
    let side = |text: &str| text.trim().parse().ok().filter(|inches| INCHES.contains(inches));
    let sides = text.split_once(['x', 'X']).and_then(|(width, height)| Some([side(width)?, side(height)?]));
    sides.ok_or(format!(
        "write it like 6.9x2.5, with each side from {} to {} inches",
        INCHES.start(),
        INCHES.end()
    ))
}

impl Look {
    pub(in crate::report) fn format(self) -> Format {
        let usual = if self.bare { Format::COLUMN } else { Format::WIDE };
        match self.figure_size {
            Some(inches) => usual.sized(inches.map(|side| (side * UNITS_PER_INCH).round())),
            None => usual,
        }
    }
}
