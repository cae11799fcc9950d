//! What the user's files hold. It is read before the model loads, so that a bad file fails at once.

use anyhow::{Result, ensure};
use rand::Rng;
use rand::seq::SliceRandom;
use sha2::{Digest, Sha256};
use vlaprof_seeds::stream;

use super::dataset::{self, Moment};
use super::frames::{self, NamedFrame, resized};
use super::{Scene, drawing, instructions};
use crate::policy::PolicyInfo;
use crate::settings::WorkloadSettings;

#[derive(Clone)]
pub struct Inputs {
    tasks: Vec<String>,
    /// Single frames, which stand in for any camera; empty with a dataset.
    frames: Vec<NamedFrame>,
    moments: Vec<Moment>,
}

impl Inputs {
    pub fn load(settings: &WorkloadSettings, seed: u64) -> Result<Self> {
        ensure!(
            settings.images.is_none() || settings.dataset.is_none(),
            "--images and --dataset both give the frames; drop one"
        );
        let mut tasks = instructions::load(settings.instructions.as_deref())?;
        tasks.shuffle(&mut stream(seed, &["tasks"]));
        let (frames, moments) = match (&settings.images, &settings.dataset) {
            (Some(path), _) => (frames::load(path, settings.first_samples(), seed)?, Vec::new()),
            (None, Some(folder)) => (Vec::new(), dataset::sample(folder, settings.first_samples(), seed)?),
            (None, None) => (drawing::embedded_frames(), Vec::new()),
        };
        if !moments.is_empty() && settings.instructions.is_none() {
            tasks = moments.iter().map(|moment| moment.task.trim().to_owned()).collect();
            ensure!(
                tasks.iter().all(|task| !task.is_empty()),
                "a task of the dataset is empty; give --instructions"
            );
        }
        Ok(Self { tasks, frames, moments })
    }

    pub fn task(&self, sample: usize) -> &str {
        &self.tasks[sample % self.tasks.len()]
    }

    /// The tasks for further samples. `None` if the frames were picked from more than were loaded: a further sample
    /// would then repeat one of them, but count as a new input.
    pub fn tasks_for_more_samples(&self, settings: &WorkloadSettings) -> Option<Vec<String>> {
        let is_a_selection = settings.images.is_some() && self.frames.len() >= settings.first_samples();
        (self.moments.is_empty() && !is_a_selection).then(|| self.tasks.clone())
    }

    /// Up to `most` distinct scenes, with the cameras that the policy takes.
    pub fn scenes(&self, most: usize, policy: &PolicyInfo) -> Result<Vec<Scene>> {
        let scene = |index: usize| {
            let (views, first, cameras) = match self.moments.get(index) {
                Some(Moment { views, .. }) => {
                    (views, 0, if policy.takes_any_inputs { views.len() } else { policy.cameras })
                }
                None => (&self.frames, index, policy.cameras),
            };
            let views = views.iter().cycle().skip(first).take(cameras);
            let frames = views
                .clone()
                .map(|view| resized(view.frame.clone(), policy.image_size))
                .collect::<Result<Vec<_>>>()?;
            let hash = frames.iter().fold(Sha256::new(), |hash, frame| hash.chain_update(&frame.rgb));
            Ok(Scene {
                names: views.map(|view| view.name.clone()).collect(),
                sha256: format!("{:x}", hash.finalize()),
                frames,
            })
        };
        (0..most.min(self.frames.len().max(self.moments.len()))).map(scene).collect()
    }

    /// The dataset's state, fitted to the policy's size; without a dataset, random values from -1 to 1.
    pub fn state(&self, sample: usize, policy: &PolicyInfo, rng: &mut impl Rng) -> Vec<f32> {
        match self.moments.get(sample % self.moments.len().max(1)) {
            Some(moment) if policy.takes_any_inputs => moment.state.clone(),
            Some(moment) => {
                moment.state.iter().copied().chain(std::iter::repeat(0.0)).take(policy.state_size).collect()
            }
            None => random_state(policy.state_size, rng),
        }
    }

    /// Says so if the dataset's robot is not the policy's.
    pub fn mismatch(&self, policy: &PolicyInfo) -> Option<String> {
        let moment = self.moments.first().filter(|_| !policy.takes_any_inputs)?;
        let (cameras, state_size) = (moment.views.len(), moment.state.len());
        (cameras != policy.cameras || ![0, state_size].contains(&policy.state_size)).then(|| {
            format!(
                "The dataset has {cameras} cameras and {state_size} state values, and the policy takes \
                 {} and {}; extra ones are dropped, missing cameras are repeated, and missing state is zero.",
                policy.cameras, policy.state_size
            )
        })
    }
}

pub fn random_state(size: usize, rng: &mut impl Rng) -> Vec<f32> {
    (0..size).map(|_| rng.random_range(-1.0..1.0)).collect()
}
