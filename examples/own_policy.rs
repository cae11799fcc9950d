//! Profiles a policy written in Rust: `cargo run --release --example own_policy -- runs/own`

use vlaprof::{Error, Policy, Stage, Step};

/// Steers towards the brightest column of the frame, faster for a longer instruction.
struct Moth;

impl Policy for Moth {
    fn infer(&mut self, step: &mut Step<'_>) -> Result<Vec<Vec<f64>>, Error> {
        let words = step.instruction().split_whitespace().count();
        step.end(Stage::Tokenize);

        let image = step.images()[0];
        let mut columns = vec![0u32; image.width as usize];
        for row in image.rgb.chunks(3 * columns.len()) {
            columns.iter_mut().zip(row.chunks(3)).for_each(|(total, pixel)| *total += u32::from(pixel[1]));
        }
        step.end(Stage::ImagePreprocess);

        let brightest = (0..columns.len()).max_by_key(|&column| columns[column]).ok_or("an empty frame")?;
        step.end(Stage::Decode);
        Ok(vec![vec![brightest as f64 / f64::from(image.width) - 0.5, words as f64 / 100.0]])
    }
}

fn main() -> Result<(), Error> {
    let out = std::env::args().nth(1).ok_or("give a folder for the run")?;
    let report = vlaprof::profile("moth", &mut Moth, "lengths = [8, 32]\ntarget_hz = 200", out)?;
    print!("{report}");
    Ok(())
}
