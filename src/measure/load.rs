//! How much of the machine other programs use while a policy is measured. Linux only.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use crate::policy::Location;

/// `/proc` counts CPU time in hundredths of a second on every architecture that Rust supports.
const TICKS_PER_SECOND: f64 = 100.0;
/// Over a shorter time, a tick or two of rounding would look like load.
const MIN_SECONDS: f64 = 0.5;

pub struct LoadWatch {
    location: Location,
    began: Instant,
    other_ticks: Option<f64>,
    waits_ms: BTreeMap<OsString, f64>,
    /// A server on this machine cannot be told from other programs, so the load is taken before it gets work.
    before_the_run: Option<f64>,
}

impl LoadWatch {
    pub fn start(location: Location) -> Self {
        let mut watch = Self {
            location,
            began: Instant::now(),
            other_ticks: other_ticks(location),
            waits_ms: waits_ms(location),
            before_the_run: None,
        };
        if location == Location::Server && watch.other_ticks.is_some() {
            std::thread::sleep(Duration::from_secs_f64(MIN_SECONDS));
            watch.before_the_run = watch.since_start();
        }
        watch
    }

    pub fn leaving_out<T>(&mut self, pause: impl FnOnce() -> T) -> T {
        let (began, before) = (Instant::now(), other_ticks(self.location));
        let result = pause();
        let meanwhile = other_ticks(self.location).zip(before).map(|(after, before)| after - before);
        self.other_ticks = self.other_ticks.zip(meanwhile).map(|(at_first, meanwhile)| at_first + meanwhile);
        self.began += began.elapsed();
        result
    }

    /// The average number of cores that other programs kept busy; `None` if the worker was replaced.
    pub fn other_busy_cores(&self, location: Location) -> Option<f64> {
        if location == Location::Server {
            self.before_the_run
        } else {
            self.since_start().filter(|_| location == self.location)
        }
    }

    /// The longest that one of the policy's threads has waited for a core, in all.
    pub fn cpu_wait_ms(&self, location: Location) -> Option<f64> {
        let waited_ms = |(thread, ms): (OsString, f64)| ms - self.waits_ms.get(&thread).unwrap_or(&0.0);
        waits_ms(location).into_iter().map(waited_ms).reduce(f64::max).filter(|_| location == self.location)
    }

    fn since_start(&self) -> Option<f64> {
        let seconds = Some(self.began.elapsed().as_secs_f64()).filter(|&seconds| seconds >= MIN_SECONDS)?;
        let cores = (other_ticks(self.location)? - self.other_ticks?) / TICKS_PER_SECOND / seconds;
        Some((cores.max(0.0) * 100.0).round() / 100.0)
    }
}

fn other_ticks(location: Location) -> Option<f64> {
    let machine = numbers(std::fs::read_to_string("/proc/stat").ok()?.lines().next()?.strip_prefix("cpu")?);
    // User, nice, system, then what a hypervisor gave to other guests.
    let busy: f64 = [0, 1, 2, 7].iter().filter_map(|&column| machine.get(column)).sum();
    let policy = match location {
        Location::Child(pid) => process_ticks(&pid.to_string())?,
        Location::ThisProcess | Location::Server => 0.0,
    };
    Some(busy - process_ticks("self")? - policy)
}

/// By thread. A kernel that does not count them gives zeros, which are left out.
fn waits_ms(location: Location) -> BTreeMap<OsString, f64> {
    let process = match location {
        Location::Child(pid) => pid,
        Location::ThisProcess => std::process::id(),
        Location::Server => return BTreeMap::new(),
    };
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let wait_ms = |thread: std::fs::DirEntry| {
        let wait_ns = *numbers(&std::fs::read_to_string(thread.path().join("schedstat")).ok()?).get(1)?;
        (wait_ns > 0.0).then(|| (thread.file_name(), wait_ns / 1e6))
    };
    threads.filter_map(wait_ms).collect()
}

fn process_ticks(process: &str) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    // The user and system times are the 12th and 13th fields after the program's name.
    Some(numbers(stat.rsplit_once(')')?.1).get(11..13)?.iter().sum())
}

fn numbers(line: &str) -> Vec<f64> {
    line.split_whitespace().map(|word| word.parse().unwrap_or(0.0)).collect()
}
