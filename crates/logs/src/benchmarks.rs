//! The raw times of llama-bench, optimum-benchmark, pytest-benchmark and hyperfine, as tables.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use vlaprof_text::{MIB, unused_name};

use crate::names::{AVERAGES_ONLY, TimeUnit};
use crate::table::Table;

struct Tests {
    table: Table,
    names: HashSet<String>,
}

impl Tests {
    fn new(note: &str) -> Self {
        let mut table = Table::new("time");
        table.notes.push(note.into());
        Self { table, names: HashSet::new() }
    }

    /// Adds a call for each of `times`. `describe` gets its index and its time in ms, and sets its other cells.
    fn add(
        &mut self,
        name: &str,
        times: &Value,
        unit: TimeUnit,
        describe: impl Fn(&mut Table, usize, &str) -> Result<()>,
    ) -> Result<()> {
        // Two set-ups with one name must not be pooled.
        let name = unused_name(name, |taken| self.names.contains(taken));
        for (index, time) in
            times.as_array().filter(|times| !times.is_empty()).context(AVERAGES_ONLY)?.iter().enumerate()
        {
            let ms = time.as_f64().map_or_else(|| time.to_string(), |time| unit.to_ms(time).to_string());
            self.table.add_row(self.table.len() as u64 + 1)?;
            self.table.set("variant_id", &name)?;
            self.table.set("e2e_ms", &ms)?;
            describe(&mut self.table, index, &ms)?;
        }
        self.names.insert(name);
        Ok(())
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// hyperfine 2 has a record for each run, where 1 has a list of times and a list of exit codes.
pub fn hyperfine(document: &Value) -> Result<Table> {
    let mut tests = Tests::new("Times from hyperfine: each is a whole process, start-up included.");
    for result in items(&document["results"]) {
        let (mut times, mut codes) = (result["times"].clone(), result["exit_codes"].clone());
        if let Some(runs) = result["measurements"].as_array() {
            let in_seconds = |run: &Value| {
                let unit = TimeUnit::named(run["time_wall_clock"]["unit"].as_str()?)?;
                Some(run["time_wall_clock"]["value"].as_f64()? * (unit.to_ms(1.0) / 1e3))
            };
            times = runs.iter().map(in_seconds).collect();
            codes = runs.iter().map(|run| run["exit_code"].clone()).collect();
        }
        let name = result["name"].as_str().or(result["command"].as_str()).unwrap_or("command");
        tests.add(name, &times, TimeUnit::S, |table, run, _| {
            match codes.get(run).filter(|code| **code != 0) {
                Some(code) => {
                    table.set("status", "error").and(table.set("error", &format!("exit code {code}")))
                }
                None => table.set("status", "ok"),
            }
        })?;
    }
    Ok(tests.table)
}

pub fn pytest(document: &Value) -> Result<Table> {
    let mut tests = Tests::new("Times from pytest-benchmark: each test is a variant.");
    for benchmark in items(&document["benchmarks"]) {
        let (name, stats) = (benchmark["name"].as_str().unwrap_or("benchmark"), &benchmark["stats"]);
        ensure!(
            stats["iterations"].as_u64().is_none_or(|calls| calls == 1),
            "each round of {name:?} is the mean of several calls, so {AVERAGES_ONLY}; use benchmark.pedantic with \
             iterations=1"
        );
        ensure!(stats["data"].is_array(), "{AVERAGES_ONLY}; run pytest with --benchmark-json FILE");
        tests.add(name, &stats["data"], TimeUnit::S, |_, _, _| Ok(()))?;
    }
    Ok(tests.table)
}

fn sections(document: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let all = document.get("report").unwrap_or(document).as_object().into_iter().flatten();
    all.map(|(name, section)| (name, &section["latency"])).filter(|(_, latency)| latency["unit"].is_string())
}

pub fn is_optimum(document: &Value) -> bool {
    sections(document).next().is_some()
}

pub fn optimum(document: &Value) -> Result<Table> {
    let mut tests = Tests::new("Times from optimum-benchmark: each section is a variant.");
    // first_forward, first_generate and first_call time the cold start, so they go first, as warm-up.
    let (cold, warm): (Vec<_>, Vec<_>) = sections(document).partition(|(name, _)| name.starts_with("first_"));
    for (name, latency) in cold.into_iter().chain(warm) {
        if name.starts_with("load") {
            tests.table.notes.push(format!("Its section {name:?} times loading the model, and is left out."));
            continue;
        }
        let unit = latency["unit"].as_str().and_then(TimeUnit::named);
        let unit = unit.with_context(|| format!("the latency of {name:?} has no known unit"))?;
        tests.add(name, &latency["values"], unit, |table, _, _| match name.strip_prefix("first_") {
            Some(warm_name) => table.set("variant_id", warm_name).and(table.set("phase", "warmup")),
            None => Ok(()),
        })?;
    }
    Ok(tests.table)
}

/// Reads `-o jsonl` and `-o json`, with the backend's log lines around them.
pub fn llama_bench(text: &str) -> Result<Table> {
    const SETTINGS: &str =
        "model_type backends n_threads n_gpu_layers n_batch n_ubatch flash_attn type_k type_v";
    ensure!(text.len() as u64 <= 64 * MIB, "it is over the limit of 64 MiB for llama-bench; split it");
    let (mut records, mut offset, mut read_to) = (Vec::new(), 0, 0);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let start = line.trim();
        if offset >= read_to && (start.starts_with('{') || start.starts_with("[{") || start == "[") {
            let mut values = serde_json::Deserializer::from_str(&text[offset..]).into_iter::<Value>();
            let invalid = || format!("the JSON that starts on line {number} is not valid");
            match values.next().transpose().with_context(invalid)? {
                Some(Value::Array(items)) => records.extend(items),
                other => records.extend(other),
            }
            read_to = offset + values.byte_offset();
        }
        offset += line.len();
    }
    ensure!(!records.is_empty(), "no llama-bench record was found; save its output with -o jsonl");

    let varies = |key: &str| records.iter().any(|record| record[key] != records[0][key]);
    let varied: Vec<&str> = SETTINGS.split(' ').filter(|key| varies(key)).collect();
    let is_length_sweep = varied.is_empty() && !varies("n_gen") && !varies("n_depth");
    let mut tests =
        Tests::new("Times from llama-bench: each is one whole test, without tokenizing, images or sampling.");
    for record in &records {
        let count_of = |key| record[key].as_f64().filter(|&count| count > 0.0).map(|count| count.to_string());
        let [prompt, generated, depth] = ["n_prompt", "n_gen", "n_depth"].map(count_of);
        let work = [
            prompt.as_ref().map(|count| format!("pp{count}")),
            generated.as_ref().map(|count| format!("tg{count}")),
        ];
        let mut name = work.into_iter().flatten().collect::<Vec<_>>().join("+");
        name.extend(depth.map(|count| format!(" @ d{count}")));
        name.extend(
            varied.iter().map(|key| format!(" {key}={}", record[*key].to_string().trim_matches('"'))),
        );
        tests.add(&name, &record["samples_ns"], TimeUnit::Ns, |table, _, ms| {
            table.set("L_input", prompt.as_deref().filter(|_| is_length_sweep).unwrap_or(""))?;
            table.set("prefill_ms", if generated.is_none() { ms } else { "" })?;
            table.set("decode_ms", if prompt.is_none() { ms } else { "" })?;
            table.set("decode_tokens", generated.as_deref().unwrap_or(""))
        })?;
    }
    Ok(tests.table)
}
