//! Real inputs from a LeRobot dataset, v2.1 or v3.0: every camera's frame, the state and the task.

mod layout;
mod video;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use polars::prelude::{AnyValue, DataFrame, DataType};
use rand::seq::index;
use vlaprof_engine::Frame;
use vlaprof_seeds::stream;

use self::layout::{Camera, Episode, Layout, number};
use super::frames::{MAX_TOTAL_BYTES, NamedFrame, decode_frame};

/// One moment of an episode.
#[derive(Clone)]
pub struct Moment {
    pub views: Vec<NamedFrame>,
    pub state: Vec<f32>,
    pub task: String,
}

/// Up to `count` distinct moments, each as likely as any other.
pub fn sample(folder: &Path, count: usize, seed: u64) -> Result<Vec<Moment>> {
    let read = || {
        let layout = Layout::read(folder)?;
        let ends: Vec<usize> = layout
            .episodes
            .iter()
            .scan(0, |end, episode| Some(*end + episode.frames).inspect(|next| *end = *next))
            .collect();
        let total = ends.last().copied().filter(|&total| total > 0).context("it has no frames")?;
        let mut by_file: BTreeMap<&Path, Vec<(usize, &Episode, usize)>> = BTreeMap::new();
        for (order, pick) in
            index::sample(&mut stream(seed, &["dataset"]), total, count.min(total)).into_iter().enumerate()
        {
            let place = ends.partition_point(|&end| end <= pick);
            let episode = &layout.episodes[place];
            by_file.entry(&episode.rows_file).or_default().push((
                order,
                episode,
                pick + episode.frames - ends[place],
            ));
        }
        let (mut moments, mut total_bytes) = (BTreeMap::new(), 0);
        for (file, picks) in by_file {
            let rows = layout.read_rows(file)?;
            for (order, episode, frame) in picks {
                let moment = read_moment(&layout, &rows, episode, frame)
                    .with_context(|| format!("frame {frame} of episode {}", episode.index))?;
                total_bytes += moment.views.iter().map(|view| view.frame.rgb.len() as u64).sum::<u64>();
                // A dataset's moments are all of one size, so the first tells whether the rest will fit.
                ensure!(
                    total_bytes / (moments.len() as u64 + 1) * count.min(total) as u64 <= MAX_TOTAL_BYTES,
                    "its frames are over the limit of 4 GiB when decoded; lower --samples"
                );
                moments.insert(order, moment);
            }
        }
        Ok(moments.into_values().collect())
    };
    read().with_context(|| format!("cannot use the LeRobot dataset {}", folder.display()))
}

fn read_moment(layout: &Layout, rows: &DataFrame, episode: &Episode, frame: usize) -> Result<Moment> {
    let is_wanted = |row: &usize| {
        [("episode_index", episode.index), ("frame_index", frame)]
            .iter()
            .all(|&(name, wanted)| number(rows, name, *row).is_ok_and(|found| found == wanted as f64))
    };
    let row = (0..rows.height())
        .find(is_wanted)
        .with_context(|| format!("{} has no row for it", episode.rows_file.display()))?;
    let task_index = number(rows, "task_index", row)? as usize;
    let task = layout
        .tasks
        .get(&task_index)
        .with_context(|| format!("its task {task_index} is not among the tasks in meta/"))?;
    let mut state = Vec::new();
    for key in &layout.state_keys {
        match rows.column(key)?.get(row)? {
            AnyValue::List(values) | AnyValue::Array(values, _) => {
                state.extend(values.cast(&DataType::Float32)?.f32()?.iter().flatten())
            }
            _ => state.push(number(rows, key, row)? as f32),
        }
    }
    let view = |(camera, video): (&Camera, &Option<(PathBuf, f64)>)| {
        let image = match video {
            Some((file, start_seconds)) => {
                video::frame_at(file, start_seconds + number(rows, "timestamp", row)?, layout.fps)?
            }
            None => stored_image(layout, rows, &camera.key, row)?,
        };
        anyhow::Ok(NamedFrame {
            name: format!("{}, episode {}, frame {frame}", camera.key, episode.index),
            frame: image,
        })
    };
    Ok(Moment {
        views: layout.cameras.iter().zip(&episode.videos).map(view).collect::<Result<_>>()?,
        state,
        task: task.clone(),
    })
}

/// A feature of dtype `image` holds an encoded picture, or the path of one.
fn stored_image(layout: &Layout, rows: &DataFrame, key: &str, row: usize) -> Result<Frame> {
    let parts = rows.column(key)?.struct_()?;
    match (parts.field_by_name("bytes")?.binary()?.get(row), parts.field_by_name("path")?.str()?.get(row)) {
        (Some(bytes), _) => decode_frame(bytes, key),
        (None, path) => super::read_frame(&layout::inside(
            &layout.folder,
            path.with_context(|| format!("{key} is empty"))?,
        )?),
    }
}
