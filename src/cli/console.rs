//! The terminal: results on stdout, everything else on stderr, and Ctrl-C.

use std::cell::RefCell;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use vlaprof_engine::{Progress, ProgressUnit};

use super::Exit;
use crate::report::{Page, json, terminal};
use crate::text::escape;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Console {
    bar: RefCell<Option<ProgressBar>>,
    is_verbose: bool,
}

fn say(message: &str) {
    // With stderr closed there is no one left to tell.
    let _ = writeln!(std::io::stderr(), "{}", escape::lines(message));
}

impl Console {
    pub fn new(is_verbose: bool) -> Self {
        Self { is_verbose, ..Self::default() }
    }

    /// From here on, the first Ctrl-C asks the work to stop between steps, and the second ends the process.
    pub fn stop_gently(&self) {
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(Exit::Interrupted as i32);
            }
            say("\nStopping after this call; press Ctrl-C again to stop at once.");
        });
    }

    /// Asks the work to stop, as a first Ctrl-C does.
    pub fn interrupt() {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }

    /// A reader that has had enough, such as `head`, is no error.
    pub fn print(&self, text: &str) -> Result<()> {
        let mut stdout = std::io::stdout();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }

    /// With `as_json`, stdout holds the document alone.
    pub fn explain(&self, explanation: &str, as_json: bool) -> Result<()> {
        if !as_json {
            return self.print(explanation);
        }
        if !explanation.is_empty() {
            say(explanation);
        }
        Ok(())
    }

    /// The page, or with `as_json` the document. The warnings go to stderr.
    pub fn show(&self, page: &Page, document: &impl Serialize, as_json: bool) -> Result<()> {
        let page = page.brief.as_deref().filter(|_| !self.is_verbose && !as_json).unwrap_or(page);
        if as_json {
            page.warnings.iter().for_each(|warning| say(&terminal::warning(warning)));
            return self.print(&json::pretty(document)?);
        }
        self.print(&terminal::lead(page))?;
        page.other_warnings().for_each(|warning| say(&terminal::warning(warning)));
        let in_color = std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let line_width = terminal_size::terminal_size_of(std::io::stdout())
            .map_or(terminal::USUAL_LINE_WIDTH, |(width, _)| width.0.into());
        self.print(&terminal::render(page, self.is_verbose, in_color, line_width))
    }
}

impl Progress for Console {
    /// The bar draws only when it is advanced, which is between steps, and only on a terminal.
    fn begin(&self, task: &str, total: u64, unit: ProgressUnit) {
        self.finish();
        if !std::io::stderr().is_terminal() {
            return say(&format!(
                "{task}: {total} {}",
                if unit == ProgressUnit::Bytes { "bytes" } else { "calls" }
            ));
        }
        let count = if unit == ProgressUnit::Bytes { "{bytes}/{total_bytes}" } else { "{pos}/{len} calls" };
        let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {count}, {{eta}} left"));
        let bar = ProgressBar::new(total)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(escape::line(task));
        bar.tick();
        self.bar.replace(Some(bar));
    }

    fn part(&self, name: &str) {
        match &*self.bar.borrow() {
            Some(bar) => bar.set_message(name.to_owned()),
            None => say(name),
        }
    }

    fn extend(&self, name: &str, amount: u64) {
        if let Some(bar) = &*self.bar.borrow() {
            bar.set_message(name.to_owned());
            bar.set_length(bar.position() + amount);
        }
    }

    fn advance(&self, amount: u64) {
        self.bar.borrow().iter().for_each(|bar| bar.inc(amount));
    }

    fn finish(&self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }

    fn notice(&self, message: &str) {
        match &*self.bar.borrow() {
            Some(bar) => bar.suspend(|| say(message)),
            None => say(message),
        }
    }

    fn interrupted(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}
