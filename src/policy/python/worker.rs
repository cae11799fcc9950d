//! The worker's process and its pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use vlaprof_engine::{Frame, Progress};

use crate::policy::faults::{MAX_REPLY_BYTES, lost, timed_out};
use crate::policy::{SourceModules, StepFailure};
use crate::python_package;
use crate::text::{escape, secrets};

/// The modules arrive on stdin, so nothing is installed and no file is left behind.
const START: &str = "start(*json.loads(sys.stdin.buffer.readline()))";
const GREETING: &[u8] = b"vlaprof-worker-1\n";
const POLL: Duration = Duration::from_millis(100);

pub struct Launch {
    pub interpreter: PathBuf,
    pub config: Value,
    pub threads: Option<usize>,
    /// The Python process that started this one is the worker.
    pub is_the_caller: bool,
}

pub struct Worker {
    /// Of Python itself, which may be a child of a wrapper script.
    pub pid: u32,
    /// The user's own modules that it has imported so far.
    pub modules: SourceModules,
    /// `None` for the caller of `vlaprof.measure`.
    process: Option<Child>,
    guard: Option<Child>,
    requests: Option<Box<dyn Write>>,
    replies: Receiver<Vec<u8>>,
    /// Passes on what the policy prints, and ends with its last lines.
    printer: Option<JoinHandle<VecDeque<String>>>,
}

/// Puts `command` in a process group with a shell that kills the group when its stdin closes. The system
/// closes that however vlaprof ends, so neither the worker nor anything it starts can outlive it. The group
/// is also out of reach of the terminal's Ctrl-C, which lets the step under way finish.
#[cfg(unix)]
fn guard(command: &mut Command) -> std::io::Result<Option<Child>> {
    use std::os::unix::process::CommandExt;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "read _; kill -9 0"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let guard = shell.process_group(0).spawn()?;
    command.process_group(guard.id() as i32);
    Ok(Some(guard))
}

#[cfg(not(unix))]
fn guard(_: &mut Command) -> std::io::Result<Option<Child>> {
    Ok(None)
}

fn has_exited(process: &mut Child) -> bool {
    !matches!(process.try_wait(), Ok(None))
}

fn forward_replies(stdout: impl Read, replies: Sender<Vec<u8>>) {
    let (mut stdout, mut is_greeted) = (BufReader::new(stdout), false);
    loop {
        let mut line = Vec::new();
        let is_over = !stdout
            .by_ref()
            .take(MAX_REPLY_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)
            .is_ok_and(|count| count > 0);
        if !is_greeted && !is_over {
            is_greeted = line == GREETING;
        } else if is_over || replies.send(line).is_err() {
            return;
        }
    }
}

fn forward_prints(stderr: ChildStderr) -> VecDeque<String> {
    const KEPT_LINES: usize = 12;
    let (mut stderr, mut line, mut last_lines) = (BufReader::new(stderr), Vec::new(), VecDeque::new());
    while stderr.by_ref().take(1 << 16).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        let text = escape::line(&secrets::scrub(String::from_utf8_lossy(&line).trim_end()));
        let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
        last_lines.push_back(escape::excerpt(&text, 300));
        last_lines.drain(..last_lines.len().saturating_sub(KEPT_LINES));
        line.clear();
    }
    last_lines
}

impl Worker {
    /// Returns once the policy has loaded, with what the worker says of it. A first load has no time limit,
    /// since it may download a model.
    pub fn start(
        launch: &Launch,
        limit: Option<Duration>,
        progress: &dyn Progress,
    ) -> Result<(Self, Value), StepFailure> {
        let mut worker = if launch.is_the_caller { Self::of_the_caller()? } else { Self::spawn(launch)? };
        let greeting = worker.receive(limit.unwrap_or(Duration::MAX), progress)?;
        worker.pid = greeting["pid"].as_u64().map_or(worker.pid, |pid| pid as u32);
        Ok((worker, greeting))
    }

    fn of_the_caller() -> anyhow::Result<Self> {
        let pipes = std::env::var("VLAPROF_FUNCTION_PIPES").unwrap_or_default();
        let (request_pipe, reply_pipe) = pipes
            .split_once(',')
            .context("only vlaprof.measure can time a function; call it again in Python")?;
        let (requests, reply_file) =
            (File::options().write(true).open(request_pipe)?, File::open(reply_pipe)?);
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || forward_replies(reply_file, sender));
        Ok(Self {
            pid: 0,
            modules: SourceModules::new(),
            process: None,
            guard: None,
            requests: Some(Box::new(requests)),
            replies,
            printer: None,
        })
    }

    fn spawn(launch: &Launch) -> anyhow::Result<Self> {
        let mut command = Command::new(&launch.interpreter);
        command
            .args(["-u", "-B", "-c", &format!("{}\n{START}", python_package::LOADER)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.envs(launch.threads.map(|threads| ("OMP_NUM_THREADS", threads.to_string())));
        let guard = guard(&mut command).context("cannot start /bin/sh")?;
        let cannot_start = || {
            format!(
                "cannot start {}; install Python, or name an interpreter with --python",
                launch.interpreter.display()
            )
        };
        let mut process = command.spawn().with_context(cannot_start)?;
        let (sender, replies) = mpsc::channel();
        process.stdout.take().map(|stdout| std::thread::spawn(move || forward_replies(stdout, sender)));
        let printer = process.stderr.take().map(|stderr| std::thread::spawn(move || forward_prints(stderr)));
        let mut worker = Self {
            pid: process.id(),
            modules: SourceModules::new(),
            requests: process.stdin.take().map(|stdin| Box::new(stdin) as Box<dyn Write>),
            process: Some(process),
            guard,
            replies,
            printer,
        };
        worker.send(&json!([Value::from_iter(python_package::sources()), "_worker", launch.config]), &[]);
        Ok(worker)
    }

    pub fn ask(
        &mut self,
        request: &Value,
        images: &[Frame],
        timeout: Duration,
        progress: &dyn Progress,
    ) -> Result<Value, StepFailure> {
        self.send(request, images);
        self.receive(timeout, progress)
    }

    /// A worker that cannot be written to has died, and waiting for its reply finds out how.
    fn send(&mut self, request: &Value, images: &[Frame]) {
        if let Some(requests) = &mut self.requests {
            let _ = requests
                .write_all(format!("{request}\n").as_bytes())
                .and_then(|()| images.iter().try_for_each(|frame| requests.write_all(&frame.rgb)));
        }
    }

    fn receive(&mut self, timeout: Duration, progress: &dyn Progress) -> Result<Value, StepFailure> {
        let (began, mut has_ended) = (Instant::now(), false);
        let line = loop {
            match self.replies.recv_timeout(timeout.saturating_sub(began.elapsed()).min(POLL)) {
                Ok(line) => break line,
                Err(RecvTimeoutError::Timeout) if began.elapsed() >= timeout => {
                    return Err(timed_out(timeout));
                }
                Err(RecvTimeoutError::Timeout) if progress.interrupted() => return Err(lost("interrupted")),
                // A process that the policy forked may hold the pipe open after the worker's death.
                Err(RecvTimeoutError::Timeout) if !has_ended => {
                    has_ended = self.process.as_mut().is_some_and(has_exited)
                }
                Err(_) => return Err(self.failure_after_exit()),
            }
        };
        if line.len() > MAX_REPLY_BYTES {
            return Err(lost("the policy's reply is oversized, beyond 16 MiB; return one chunk of actions"));
        }
        let reply: Value = serde_json::from_slice(&line).map_err(|_| self.failure_after_exit())?;
        if let Some(modules) = reply.get("modules") {
            self.modules.extend(SourceModules::deserialize(modules).unwrap_or_default());
        }
        if let Some(cause) = reply["lost"].as_str() {
            return Err(lost(cause));
        }
        match reply["error"].as_str() {
            Some(error) => Err(anyhow!("the policy raised {error}").into()),
            None => Ok(reply),
        }
    }

    fn failure_after_exit(&mut self) -> StepFailure {
        self.end(Duration::from_secs(1));
        let Some(process) = &mut self.process else { return lost("the Python process has gone") };
        let status = process.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let last_lines = self
            .printer
            .take_if(|printer| printer.is_finished())
            .and_then(|printer| printer.join().ok())
            .unwrap_or_default();
        let last_words = if last_lines.is_empty() {
            String::new()
        } else {
            format!("; it last printed:\n{}", Vec::from(last_lines).join("\n"))
        };
        lost(format!("the Python worker died ({status}){last_words}"))
    }

    /// Gives Python `patience` to exit by itself, then ends its whole group.
    fn end(&mut self, patience: Duration) {
        let wait_until = |is_done: &mut dyn FnMut() -> bool| {
            let began = Instant::now();
            while !is_done() && began.elapsed() < patience {
                std::thread::sleep(Duration::from_millis(2));
            }
        };
        self.requests = None;
        let Some(process) = &mut self.process else { return };
        wait_until(&mut || has_exited(process));
        // Waiting closes the guard's stdin.
        let _ = self.guard.take().map(|mut guard| guard.wait());
        let _ = process.kill().and_then(|()| process.wait());
        wait_until(&mut || self.printer.as_ref().is_none_or(JoinHandle::is_finished));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end(Duration::from_millis(500));
    }
}
