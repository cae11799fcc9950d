//! Running the binary in a scratch folder, and reading what it leaves.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::interpreter::python;

/// A sweep of eight measured steps.
pub const TINY: &str = "--lengths 8,16 --samples 2 --repeats 2 --warmup 1";
/// Its budget is so long that no machine is too slow to make the call.
pub const SOAK_OF_ONE_CALL: &str =
    "soak --duration 200ms --target-hz 0.01 --lengths 8 --samples 2 --warmup 0 --json";

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not an array"))
}

pub fn warning_codes(document: &Value) -> Vec<&str> {
    items(&document["warnings"]).iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!((number(value) - expected).abs() <= tolerance, "{value} is not {expected}");
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Says that a test was skipped, and why. In CI it fails instead.
pub fn report_skip(test_and_reason: &str) {
    assert!(std::env::var_os("VLAPROF_TEST_NO_SKIPS").is_none(), "no test may skip here: {test_and_reason}");
    // Straight to stderr, since the test harness hides what `eprintln!` prints.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test_and_reason}");
}

/// Whether a command works. If not, the calling test is reported as skipped.
pub fn can_run(program: &str, arguments: &[&str]) -> bool {
    let works = Command::new(program).args(arguments).output().is_ok_and(|output| output.status.success());
    if !works {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        report_skip(&format!("{test}: it needs `{program} {}`", arguments.join(" ")));
    }
    works
}

pub struct Scratch {
    folder: tempfile::TempDir,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON: {}{}", self.stdout, self.stderr))
    }

    /// Exit 2, with a message that holds each of `words`.
    #[track_caller]
    pub fn refuses(self, words: &[&str]) -> Self {
        assert!(
            words.iter().all(|word| self.stderr.contains(word)) && !self.stderr.contains("panicked"),
            "{words:?} in: {}",
            self.stderr
        );
        self.exits(2)
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: vec![("HF_HUB_OFFLINE", "1".into())] }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// For a file that a running command has yet to make.
    pub fn read_so_far(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Every file in the folder, by its path from there.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.folder.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    let name = path.strip_prefix(self.folder.path()).unwrap().display().to_string();
                    files.insert(name, std::fs::read(path).unwrap());
                }
            }
        }
        files
    }

    /// Copies a fixture's files into the folder `name`.
    pub fn copy(&self, fixture_name: &str, name: &str) {
        for entry in std::fs::read_dir(fixture(fixture_name)).unwrap().map(Result::unwrap) {
            let [from, to] =
                [fixture_name, name].map(|folder| format!("{folder}/{}", entry.file_name().display()));
            if entry.path().is_dir() {
                self.copy(&from, &to)
            } else {
                self.write(&to, std::fs::read(entry.path()).unwrap())
            }
        }
    }

    /// Words are split at spaces. `@python` is the tests' interpreter, and any other `@name` is a fixture.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vlaprof"));
        command.args(line.split_whitespace().map(|word| match word.strip_prefix('@') {
            Some("python") => python().to_owned(),
            Some(name) => fixture(name),
            None => word.to_owned(),
        }));
        command.current_dir(self.folder.path()).env("HF_HOME", self.path("hub"));
        for variable in
            ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"]
        {
            command.env_remove(variable);
        }
        command.envs(self.variables.clone()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        finish(&mut self.command(line))
    }

    pub fn table(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// A run folder with these `samples.csv` rows and settings, like the released `sweep` or `soak`.
    pub fn forge_run(&self, kind: &str, name: &str, settings: Value, header: &str, rows: &[String]) {
        let mut manifest = read_json(fixture(&format!("format-1/{kind}/run.json")));
        manifest["settings"] = settings;
        if kind == "soak" {
            manifest["soak"]["calls_due"] = rows.len().into();
        }
        self.write(&format!("{name}/run.json"), manifest.to_string());
        self.write(&format!("{name}/samples.csv"), format!("{header}\n{}\n", rows.join("\n")));
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `check --json` on a table with this header and these rows.
    pub fn check(&self, header: &str, rows: impl IntoIterator<Item = String>, flags: &str) -> Value {
        self.write("times.csv", [header.to_owned()].into_iter().chain(rows).collect::<Vec<_>>().join("\n"));
        self.run(&format!("check times.csv --json {flags}")).json()
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ran { code: output.status.code().unwrap_or(-1), stdout, stderr }
}
