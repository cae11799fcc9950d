//! The public API: profile a policy written in Rust.

use std::path::Path;

use vlaprof_engine::{Observation, Silent, StageSink};

use crate::policy::{self, Output, PolicyInfo, PolicyKind, StepFailure, TokenCounter};
use crate::run::FolderLock;
use crate::settings::{Layered, Settings};
use crate::sweep::Session;
use crate::workload::Inputs;
use crate::{Stage, Verdict, report};

/// Any error, whether a policy's or vlaprof's.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Something that turns an observation into actions.
pub trait Policy {
    /// Returns one row of numbers for each action of the chunk. A call that returns an error counts as a miss.
    fn infer(&mut self, step: &mut Step<'_>) -> Result<Vec<Vec<f64>>, Error>;
}

/// One timed call. It gives the policy its observation, and lets the policy mark the end of each stage.
pub struct Step<'a> {
    observation: Observation<'a>,
    stages: &'a mut dyn StageSink,
}

/// A camera's frame.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Image<'a> {
    /// The width in pixels.
    pub width: u32,
    /// The height in pixels.
    pub height: u32,
    /// The pixels, row by row from the top, with three bytes (red, green, blue) for each.
    pub rgb: &'a [u8],
}

impl<'a> Step<'a> {
    /// The task, in words.
    pub fn instruction(&self) -> &'a str {
        self.observation.instruction
    }

    /// One frame for each camera.
    pub fn images(&self) -> Vec<Image<'a>> {
        self.observation
            .images
            .iter()
            .map(|frame| Image { width: frame.width, height: frame.height, rgb: &frame.rgb })
            .collect()
    }

    /// The robot's state.
    pub fn state(&self) -> &'a [f32] {
        self.observation.state
    }

    /// Marks the end of `stage`, and adds the time since the previous mark to it.
    /// If the stage ran on a GPU, wait for the GPU to finish first.
    pub fn end(&mut self, stage: Stage) {
        self.stages.end(stage);
    }

    /// Like [`Self::end`], for a stage that you name yourself.
    /// Its column is `NAME_ms`, and it gets the same statistics as a built-in stage.
    pub fn end_named(&mut self, name: &str) {
        self.stages.end_named(name);
    }
}

/// The results of [`profile`]. The full reports and plots are in the run folder.
#[derive(Clone, Debug)]
pub struct Report {
    verdict: Verdict,
    text: String,
    json: String,
}

impl Report {
    /// Whether the policy meets the control rate.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The text of `reports/summary.json`.
    pub fn summary_json(&self) -> &str {
        &self.json
    }
}

/// The warnings and the tables that `vlaprof run` prints.
impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}

struct Adapter<'a> {
    policy: &'a mut dyn Policy,
    info: PolicyInfo,
    counter: policy::InstructionCounter,
}

impl policy::Policy for Adapter<'_> {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn counter(&self) -> &dyn TokenCounter {
        &self.counter
    }

    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Output, StepFailure> {
        let actions = self
            .policy
            .infer(&mut Step { observation: *observation, stages })
            .map_err(anyhow::Error::from_boxed)?;
        if actions.iter().all(Vec::is_empty) || !actions.iter().flatten().all(|value| value.is_finite()) {
            return Err(anyhow::anyhow!("the policy returned no actions, or NaN").into());
        }
        Ok(Output { actions, ..Output::default() })
    }
}

/// Measures `policy` into the run folder `out`, with its reports and plots, as `vlaprof run` would.
///
/// `sweep` is the text of a sweep file, and may be empty. Its workload and verdict keys apply,
/// and so do `robot`, `cameras`, `tokenizer` and `max_prompt_tokens`.
///
/// # Errors
///
/// Fails if the settings or the inputs are not valid, if `out` contains another run, or if every call fails.
pub fn profile(
    name: &str,
    policy: &mut dyn Policy,
    sweep: &str,
    out: impl AsRef<Path>,
) -> Result<Report, Error> {
    let (out, mut keys) = (out.as_ref(), crate::sweep_file::parse(sweep, Path::new(""))?);
    keys.insert("model".into(), name.into());
    let settings = Settings::defaults().with(&keys)?;
    settings.validate()?;
    let policy_settings = settings.policy_request().settings;
    PolicyKind::Rust.refuse_unused_flags(&policy_settings)?;
    crate::analysis::check_reference(&settings.workload.variants(), &settings.verdict)?;
    let counter = policy::InstructionCounter::new(&policy_settings, &Silent)?;
    let stated = PolicyInfo {
        family: "rust".into(),
        backend: "Rust".into(),
        notes: vec![counter.note()],
        ..PolicyInfo::default()
    };
    let info = policy::with_inputs(stated, &policy_settings)?;
    let lock = FolderLock::take(out, None)?;
    let mut session = Session::with_policy(
        Box::new(Adapter { policy, info, counter }),
        Inputs::load(&settings.workload, settings.verdict.seed)?,
    );
    crate::sweep::measure(&mut session, &settings, &lock, Default::default(), &Silent)?;
    let analysis = crate::review::review_folder(out)?.analysis;
    report::run_files(&analysis, report::Look::default())?.write(out)?;
    let page = report::run_page(&analysis.summary);
    let warnings: String =
        page.other_warnings().map(|warning| report::terminal::warning(warning) + "\n").collect();
    Ok(Report {
        verdict: analysis.summary.verdict,
        text: report::terminal::lead(&page)
            + &warnings
            + &report::terminal::render(&page, false, false, report::terminal::USUAL_LINE_WIDTH),
        json: report::json::pretty(&analysis.summary)?,
    })
}
