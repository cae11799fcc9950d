//! Turns several `--sweep`s into scenarios. One axis stays within each run, as its variants.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use vlaprof_engine::Axis;

use crate::settings::{Overrides, Settings, Sweep};
use crate::sweep_file::{merged, parse_setting};

pub const SWEEP: &str = "sweep";
pub const MAX_CELLS: usize = 4096;

/// One set-up of a grid.
pub struct SetUp {
    /// Its value of each swept key. It is empty where there is no grid.
    pub swept: Overrides,
    pub keys: Overrides,
}

/// `base cameras=2 precision=int8`.
pub fn name(scenario: &str, swept: &Overrides) -> String {
    let shown = |(key, value): (&String, &Value)| format!(" {key}={}", value.to_string().trim_matches('"'));
    (scenario.to_owned() + &swept.iter().map(shown).collect::<String>()).trim().to_owned()
}

struct Swept {
    key: String,
    /// Each with the keys that set it.
    values: Vec<(Value, Overrides)>,
    /// If one loaded policy can take every value.
    within_a_run: Option<Sweep>,
}

impl Swept {
    fn parse(text: &str) -> Result<Self> {
        let Some((name, list)) = text.split_once('=') else { bail!("write it like cameras=1,2,3") };
        let (name, mut list) = (name.trim(), list.to_owned());
        let is_an_axis =
            Axis::ALL.iter().any(|axis| axis.key().eq_ignore_ascii_case(&name.replace('-', "_")));
        let within_a_run =
            is_an_axis.then(|| text.parse::<Sweep>()).transpose().map_err(|error| anyhow!(error))?;
        if let Some(sweep) = &within_a_run {
            list = sweep.values.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        }
        let (mut key, mut values) = (name.to_owned(), Vec::new());
        for typed in list.split(',').map(str::trim) {
            let value = match name.strip_prefix("param.") {
                Some(own) => (
                    typed.into(),
                    Overrides::from_iter([("param".into(), [format!("{own}={typed}")].into())]),
                ),
                None => {
                    let value;
                    (key, value) = parse_setting(name, typed)?;
                    (value.clone(), Overrides::from_iter([(key.clone(), value)]))
                }
            };
            ensure!(!values.contains(&value), "it lists {typed} twice; keep one");
            values.push(value);
        }
        ensure!(key != "lengths" && key != SWEEP, "give the lengths with --lengths");
        Ok(Self { key, values, within_a_run })
    }
}

/// The set-ups that `keys` stand for. Each has at most one `sweep` left, and that is of an axis of the model.
pub fn expand(keys: &Overrides) -> Result<Vec<SetUp>> {
    let mut keys = keys.clone();
    let texts: Vec<String> = match keys.shift_remove(SWEEP) {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::String(text)) => vec![text],
        Some(list) => {
            serde_json::from_value(list).context("write sweep like [\"cameras=1,2\", \"threads=2,4\"]")?
        }
    };
    let mut sweeps: Vec<Swept> = Vec::new();
    for text in &texts {
        let swept = Swept::parse(text).with_context(|| format!("--sweep {text:?} is not valid"))?;
        ensure!(
            sweeps.iter().all(|known| known.key != swept.key),
            "--sweep lists {} twice; keep one",
            swept.key
        );
        sweeps.push(swept);
    }
    let sweeps_the_length =
        keys.contains_key("lengths") && Settings::from_given(&keys)?.workload.variants().len() > 1;
    if let Some(place) =
        sweeps.iter().position(|swept| swept.within_a_run.is_some()).filter(|_| !sweeps_the_length)
    {
        keys.insert(SWEEP.into(), serde_json::to_value(sweeps.remove(place).within_a_run)?);
    }
    let variants = Settings::from_given(&keys)?.workload.variants().len();
    if !sweeps.is_empty() {
        check_size(sweeps.iter().map(|swept| swept.values.len()).fold(variants, usize::saturating_mul))?;
    }
    let mut set_ups = vec![SetUp { swept: Overrides::new(), keys }];
    for Swept { key, values, .. } in &sweeps {
        let with_each_value = |set_up: &SetUp| {
            let with = |(value, own): &(Value, Overrides)| SetUp {
                swept: merged([&set_up.swept, &Overrides::from_iter([(key.clone(), value.clone())])]),
                keys: merged([&set_up.keys, own]),
            };
            values.iter().map(with).collect::<Vec<_>>()
        };
        set_ups = set_ups.iter().flat_map(with_each_value).collect();
    }
    Ok(set_ups)
}

pub fn check_size(cells: usize) -> Result<()> {
    ensure!(
        cells <= MAX_CELLS,
        "this grid has over {MAX_CELLS} cells; give fewer values to --sweep or --lengths"
    );
    Ok(())
}
