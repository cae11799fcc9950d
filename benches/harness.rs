//! What the harness costs, on a policy that does nothing: `cargo bench --bench harness`.

use vlaprof::internals::{Field, load_timings};
use vlaprof::{Error, Policy, Stage, Step};

struct Idle;

impl Policy for Idle {
    fn infer(&mut self, step: &mut Step<'_>) -> Result<Vec<Vec<f64>>, Error> {
        use Stage::{Decode, HostToDevice, ImagePreprocess, Postprocess, Prefill, Tokenize};
        [Tokenize, ImagePreprocess, HostToDevice, Prefill, Decode, Postprocess]
            .into_iter()
            .for_each(|stage| step.end(stage));
        Ok(vec![vec![0.0; 7]])
    }
}

fn median_us(mut times_ms: Vec<f64>) -> f64 {
    times_ms.sort_by(f64::total_cmp);
    1000.0 * times_ms[times_ms.len() / 2]
}

fn main() -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    vlaprof::profile("idle", &mut Idle, "repeats = 200", folder.path())?;
    let steps = load_timings(folder.path())?.steps;
    let column =
        |field: Field| (0..steps.len()).filter_map(|row| steps.get(field, row)).collect::<Vec<f64>>();
    let whole_ms = column(Field::StartMs).windows(2).map(|pair| pair[1] - pair[0]).collect();
    println!("Medians of {} steps (goal: under 20 microseconds)", steps.len());
    println!("inside the timed step: {:.2} microseconds", median_us(column(Field::E2eMs)));
    println!(
        "from step to step, with noise, memory probe and both files: {:.2} microseconds",
        median_us(whole_ms)
    );
    Ok(())
}
