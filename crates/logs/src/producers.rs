//! The programs whose output is known, in one table.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::benchmarks;
use crate::names::{AVERAGES_ONLY, Header, Role, TimeUnit};
use crate::options::TableOptions;
use crate::table::{Column, Table};

/// How far into a text a producer's words are looked for.
const SEARCHED_BYTES: usize = 1 << 22;

/// How a producer is recognised, and what reads its output.
enum Output {
    /// By words that all occur in the text.
    Text(&'static [&'static str], fn(&str) -> Result<Table>),
    /// By the shape of its JSON.
    Document(fn(&Value) -> bool, fn(&Value) -> Result<Table>),
    /// By the names of its columns.
    Columns(&'static [&'static str], fn(&mut Table, &TableOptions) -> Result<()>),
    /// As `Text`, for output that has no time for each call.
    Refused(&'static [&'static str], &'static str),
}

const EXPORT_TIMES: &str = "run trtexec with --exportTimes=times.json, and check that file";

const PRODUCERS: [(&str, Output); 16] = [
    ("llama-bench", Output::Text(&["\"samples_ns\"", "\"n_gen\""], benchmarks::llama_bench)),
    (
        "hyperfine",
        Output::Document(|document| document["results"][0]["command"].is_string(), benchmarks::hyperfine),
    ),
    (
        "pytest-benchmark",
        Output::Document(
            |document| document["benchmarks"][0]["stats"]["rounds"].is_number(),
            benchmarks::pytest,
        ),
    ),
    ("optimum-benchmark", Output::Document(benchmarks::is_optimum, benchmarks::optimum)),
    ("trtexec", Output::Columns(&["startEnqMs", "computeMs", "latencyMs"], trtexec)),
    ("openpi's client", Output::Columns(&["client_infer_ms", "server_infer_ms"], openpi)),
    ("a Chrome trace", Output::Columns(&["ph", "ts", "dur"], chrome_trace)),
    ("LeRobot's control loop", Output::Columns(&["dt", "dt_hz"], lerobot_dt)),
    (
        "a LeRobot dataset",
        Output::Columns(&["timestamp", "frame_index", "episode_index", "task_index"], lerobot_dataset),
    ),
    (
        "Docker",
        Output::Columns(&["log", "time"], |table, options| stored_lines(table, "time", "log", options)),
    ),
    (
        "journald",
        Output::Columns(&["MESSAGE", "__REALTIME_TIMESTAMP"], |table, options| {
            stored_lines(table, "__REALTIME_TIMESTAMP", "MESSAGE", options)
        }),
    ),
    ("ROS", Output::Columns(&[], ros_stamps)),
    (
        "trtexec's log, where each line is the average of several calls",
        Output::Refused(&[" runs - GPU latency:"], EXPORT_TIMES),
    ),
    (
        "trtexec's profile, which times the layers of a call",
        Output::Refused(&["\"averageMs\"", "\"percentage\""], EXPORT_TIMES),
    ),
    (
        "Google Benchmark's output",
        Output::Refused(&["\"run_type\"", "\"real_time\"", "\"cpu_time\""], AVERAGES_ONLY),
    ),
    (
        "the output of `ros2 topic hz`, which has only running averages",
        Output::Refused(
            &["average rate:", "window:"],
            "record a bag with `ros2 bag record`, and check that with --topic",
        ),
    ),
];

pub fn read_text(text: &str, document: Option<&Value>) -> Result<Option<Table>> {
    let has_all = |words: &[&str]| {
        words.iter().all(|word| text[..text.floor_char_boundary(SEARCHED_BYTES)].contains(word))
    };
    for (name, output) in PRODUCERS {
        let mut table = match (output, document) {
            (Output::Refused(words, advice), _) if has_all(words) => bail!("it is {name}; {advice}"),
            (Output::Text(words, read), _) if has_all(words) => read(text)?,
            (Output::Document(is_its, read), Some(document)) if is_its(document) => read(document)?,
            _ => continue,
        };
        table.producer = Some(name);
        return table.finish().map(Some);
    }
    Ok(None)
}

pub fn read_columns(table: &mut Table, options: &TableOptions) -> Result<()> {
    for (name, output) in PRODUCERS {
        if let Output::Columns(columns, read) = output
            && columns.iter().all(|column| table.position(column).is_some())
        {
            read(table, options)?;
            table.producer = table.producer.or(columns.first().and(Some(name)));
        }
    }
    Ok(())
}

/// The producer's other columns are known to say nothing more about the calls. Flags can still name them.
fn state(table: &mut Table, roles: &[(&str, Option<Role>)]) {
    for column in &mut table.columns {
        let role = roles
            .iter()
            .find(|(name, _)| *name == column.name)
            .map_or(Some(Role::Ignored), |(_, role)| *role);
        (column.role, column.is_stated) = (role, role.is_some());
    }
}

fn derived(name: &str, rows: usize, cell: impl Fn(usize) -> String) -> Column {
    let mut column = Column::new(name, Header::parse(name));
    for row in 0..rows {
        column.set(row, &cell(row));
    }
    column
}

fn numbers<'a>(table: &'a Table, name: &str) -> &'a [f64] {
    table.position(name).map_or(&[], |index| &table.columns[index].values().numbers)
}

/// `--exportTimes`. The latency is the two copies and the computation.
fn trtexec(table: &mut Table, _: &TableOptions) -> Result<()> {
    let (copy, stage) = (Some(Role::Own("host_to_device_ms")), Some(Role::Stage));
    let stages = [("h2dMs", copy), ("inMs", copy), ("computeMs", stage), ("d2hMs", stage), ("outMs", stage)];
    state(table, &[&stages[..], &[("latencyMs", Some(Role::Latency))]].concat());
    table
        .notes
        .push("Times from trtexec: each is the engine and its copies, without any preprocessing.".into());
    Ok(())
}

/// `server_prev_total_ms` belongs to the call before.
fn openpi(table: &mut Table, _: &TableOptions) -> Result<()> {
    let (client_ms, server_ms) = (numbers(table, "client_infer_ms"), numbers(table, "server_infer_ms"));
    let outside =
        derived("outside_server_ms", table.len(), |row| (client_ms[row] - server_ms[row]).to_string());
    table.columns.push(outside);
    for column in &mut table.columns {
        match &*column.name {
            "client_infer_ms" => column.state(Role::Latency),
            "server_infer_ms" => column.state(Role::Own("server_ms")),
            "outside_server_ms" => column.state(Role::Own("transport_ms")),
            "server_prev_total_ms" => column.state(Role::Ignored),
            _ => {}
        }
    }
    Ok(())
}

/// Trace events are in microseconds. Those that lie inside another are its parts, and no calls.
fn chrome_trace(table: &mut Table, _: &TableOptions) -> Result<()> {
    let (starts, durations, events) = (numbers(table, "ts"), numbers(table, "dur"), table.len());
    let mut calls: Vec<usize> = (0..events).filter(|&row| !durations[row].is_nan()).collect();
    calls.sort_by(|&a, &b| starts[a].total_cmp(&starts[b]).then(durations[b].total_cmp(&durations[a])));
    let mut covered_until = f64::NEG_INFINITY;
    calls.retain(|&row| {
        let is_outermost = starts[row] + durations[row] > covered_until;
        covered_until = covered_until.max(starts[row] + durations[row]);
        is_outermost
    });
    calls.sort_unstable();
    ensure!(!calls.is_empty(), "the trace has no event with a duration");
    table.keep_rows(&calls);
    for column in &mut table.columns {
        // PyTorch numbers its steps, as in `ProfilerStep#3`.
        *column =
            derived(&column.name, calls.len(), |row| column.cell(row).split('#').next().unwrap_or("").into());
        column.header.unit = matches!(&*column.name, "ts" | "dur").then_some(TimeUnit::Us);
    }
    state(table, &[("dur", Some(Role::Latency)), ("ts", Some(Role::Start)), ("name", None)]);
    table.unread.clear();
    table.notes.push(format!("The calls are the {} outermost of the trace's {events} events.", calls.len()));
    Ok(())
}

/// `dt:33.41 (29.9hz) dtRcam: 4.60 (217.4hz)`, in milliseconds. `dt` is a whole pass of the loop, with its sleep.
fn lerobot_dt(table: &mut Table, _: &TableOptions) -> Result<()> {
    table.columns.retain(|column| !column.header.has_word("hz"));
    for column in table.columns.iter_mut().filter(|column| column.name.starts_with("dt")) {
        column.header.unit = Some(TimeUnit::Ms);
        if column.name == "dt" {
            column.state(Role::Interval);
        }
    }
    Ok(())
}

fn lerobot_dataset(table: &mut Table, options: &TableOptions) -> Result<()> {
    ensure!(
        table.columns.iter().any(|column| column.header.unit.is_some()) || !options.map.is_empty(),
        "it is a LeRobot dataset, whose timestamp is computed as frame_index / fps and was never measured; time the \
         robot's loop with `vlaprof record`"
    );
    table.columns.retain(|column| column.name != "timestamp");
    Ok(())
}

/// Each record is a printed line, with the time when it was stored.
fn stored_lines(table: &mut Table, stamp: &str, message: &str, options: &TableOptions) -> Result<()> {
    let (stamps, messages) =
        (&table.columns[table.find(stamp, "")?], &table.columns[table.find(message, "")?]);
    let line = |(stamp, message): (&str, &str)| format!("[{stamp}] {}\n", message.replace('\n', " "));
    *table =
        crate::printed::read(&stamps.cells().zip(messages.cells()).map(line).collect::<String>(), options)?;
    Ok(())
}

/// ROS writes a time as two whole numbers. They become one column, under the name of the first.
fn ros_stamps(table: &mut Table, _: &TableOptions) -> Result<()> {
    let pair = |(index, column): (usize, &Column)| {
        let beside =
            |whole, fraction| table.position(&format!("{}{fraction}", column.name.strip_suffix(whole)?));
        Some((index, beside("sec", "nanosec").or(beside("secs", "nsecs"))?))
    };
    for (whole, fraction) in table.columns.iter().enumerate().filter_map(pair).collect::<Vec<_>>() {
        let cell = |row: usize| match table.columns[whole].cell(row) {
            "" => String::new(),
            seconds => format!("{seconds}.{:0>9}", table.columns[fraction].cell(row)),
        };
        table.columns[whole] = derived(&table.columns[whole].name, table.len(), cell);
        table.columns[fraction].state(Role::Ignored);
    }
    Ok(())
}
