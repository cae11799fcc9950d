//! Where a LeRobot dataset keeps what, as its `meta/` folder says.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use polars::prelude::{DataFrame, DataType};
use serde_json::Value;

use crate::text::{self, MIB};

pub struct Camera {
    pub key: String,
    is_video: bool,
}

pub struct Episode {
    pub index: usize,
    pub frames: usize,
    pub rows_file: PathBuf,
    /// For each camera, its video and the episode's start in it, in seconds; `None` for stored images.
    pub videos: Vec<Option<(PathBuf, f64)>>,
}

pub struct Layout {
    pub folder: PathBuf,
    pub fps: f64,
    pub cameras: Vec<Camera>,
    pub state_keys: Vec<String>,
    pub tasks: HashMap<usize, String>,
    pub episodes: Vec<Episode>,
}

/// Other columns are not decoded, so a feature of any type may stand beside those that are wanted.
fn read_table(path: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<DataFrame> {
    vlaprof_logs::parquet::read(text::read_bytes(path, 8192 * MIB)?, usize::MAX, is_wanted)
        .with_context(|| format!("cannot read {}", path.display()))
}

pub fn number(table: &DataFrame, column: &str, row: usize) -> Result<f64> {
    table
        .column(column)
        .ok()
        .and_then(|column| column.get(row).ok()?.extract())
        .with_context(|| format!("a table has no number under {column}"))
}

/// A path that the dataset names, which must not lead out of it.
pub fn inside(folder: &Path, relative: &str) -> Result<PathBuf> {
    ensure!(
        Path::new(relative).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
        "it names {relative:?}, which lies outside it"
    );
    Ok(folder.join(relative))
}

/// Fills a Python format string such as `data/chunk-{chunk_index:03d}/{video_key}`.
fn fill(template: &str, video_key: &str, numbers: &[(&str, usize)]) -> Result<String> {
    let mut parts = template.split('{');
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (field, rest) = part.split_once('}').unwrap_or((part, ""));
        let (name, format) = field.split_once(':').unwrap_or((field, ""));
        let width = usize::from(format.trim_end_matches('d').parse::<u8>().unwrap_or(0));
        match numbers.iter().find(|(known, _)| *known == name) {
            Some((_, number)) => path += &format!("{number:0width$}{rest}"),
            None if name == "video_key" => path += &format!("{video_key}{rest}"),
            None => bail!("meta/info.json: the path {template:?} has the unknown field {name:?}"),
        }
    }
    Ok(path)
}

fn json_lines(path: &Path) -> Result<Vec<Value>> {
    let text = text::read(path, 1024 * MIB)?;
    serde_json::Deserializer::from_str(&text)
        .into_iter()
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not valid", path.display()))
}

fn is_camera(feature: &Value) -> bool {
    // Older datasets have the mark under other names.
    let depth_marks = ["/info/is_depth_map", "/info/video.is_depth_map", "/video_info/video.is_depth_map"];
    let is_depth = depth_marks.iter().any(|mark| feature.pointer(mark) == Some(&Value::Bool(true)));
    (feature["dtype"] == "video" || feature["dtype"] == "image") && !is_depth
}

impl Layout {
    pub fn read_rows(&self, file: &Path) -> Result<DataFrame> {
        read_table(file, &|name| {
            ["episode_index", "frame_index", "task_index", "timestamp"].contains(&name)
                || self.state_keys.iter().any(|key| key == name)
                || self.cameras.iter().any(|camera| camera.key == name)
        })
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let info_path = folder.join("meta/info.json");
        ensure!(info_path.exists(), "it has no meta/info.json; give --dataset the dataset's top folder");
        let info: Value = text::read_json(&info_path)?;
        let features: Vec<(&String, &Value)> = info["features"].as_object().into_iter().flatten().collect();
        let cameras = features
            .iter()
            .filter(|(_, feature)| is_camera(feature))
            .map(|(key, feature)| Camera { key: (*key).clone(), is_video: feature["dtype"] == "video" });
        let is_state = |key: &&String| *key == "state" || key.starts_with("observation.state");
        let mut state_keys: Vec<String> =
            features.iter().map(|(key, _)| *key).filter(is_state).cloned().collect();
        if state_keys.iter().any(|key| key == "observation.state") {
            state_keys = vec!["observation.state".into()];
        }
        let fps = info["fps"].as_f64().filter(|&fps| fps > 0.0).context("meta/info.json has no fps")?;
        let mut layout = Self {
            folder: folder.to_owned(),
            fps,
            cameras: cameras.collect(),
            state_keys,
            tasks: HashMap::new(),
            episodes: Vec::new(),
        };
        ensure!(
            !layout.cameras.is_empty(),
            "it has no camera: no feature of dtype video or image, other than depth maps"
        );
        match info["codebase_version"].as_str().unwrap_or("none") {
            "v2.0" | "v2.1" => layout.read_version_2(&info)?,
            "v3.0" => layout.read_version_3(&info)?,
            other => bail!(
                "its codebase_version is {other}, and vlaprof reads v2.1 and v3.0; convert it with LeRobot"
            ),
        }
        Ok(layout)
    }

    fn path(
        &self,
        info: &Value,
        template_key: &str,
        video_key: &str,
        numbers: &[(&str, usize)],
    ) -> Result<PathBuf> {
        let template =
            info[template_key].as_str().with_context(|| format!("meta/info.json has no {template_key}"))?;
        inside(&self.folder, &fill(template, video_key, numbers)?)
    }

    /// A file for each episode.
    fn read_version_2(&mut self, info: &Value) -> Result<()> {
        let whole = |record: &Value, key: &str| {
            record[key]
                .as_u64()
                .filter(|&number| number <= u32::MAX.into())
                .map(|number| number as usize)
                .with_context(|| format!("a record in meta/ has no {key}"))
        };
        for record in json_lines(&self.folder.join("meta/tasks.jsonl"))? {
            self.tasks.insert(
                whole(&record, "task_index")?,
                record["task"].as_str().context("meta/tasks.jsonl has a record without a task")?.into(),
            );
        }
        for record in json_lines(&self.folder.join("meta/episodes.jsonl"))? {
            let index = whole(&record, "episode_index")?;
            let numbers = [
                ("episode_index", index),
                ("episode_chunk", index / whole(info, "chunks_size").unwrap_or(1000).max(1)),
            ];
            let video = |camera: &Camera| {
                camera
                    .is_video
                    .then(|| Ok((self.path(info, "video_path", &camera.key, &numbers)?, 0.0)))
                    .transpose()
            };
            let videos = self.cameras.iter().map(video).collect::<Result<_>>()?;
            self.episodes.push(Episode {
                index,
                frames: whole(&record, "length")?,
                rows_file: self.path(info, "data_path", "", &numbers)?,
                videos,
            });
        }
        Ok(())
    }

    /// Many episodes in each file.
    fn read_version_3(&mut self, info: &Value) -> Result<()> {
        let tasks = read_table(&self.folder.join("meta/tasks.parquet"), &|_| true)?;
        // The text is the pandas index, whose column name varies.
        let texts = tasks
            .columns()
            .iter()
            .find(|column| *column.dtype() == DataType::String)
            .context("meta/tasks.parquet has no text column")?;
        for (row, text) in texts.str()?.iter().enumerate() {
            self.tasks.insert(number(&tasks, "task_index", row)? as usize, text.unwrap_or_default().into());
        }
        let list = |folder: PathBuf| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let mut files: Vec<PathBuf> = list(self.folder.join("meta/episodes"))
            .flat_map(list)
            .filter(|file| file.extension().is_some_and(|extension| extension == "parquet"))
            .collect();
        files.sort();
        for table in files.iter().map(|file| read_table(file, &|name| !name.starts_with("stats/"))) {
            let table = table?;
            for row in 0..table.height() {
                let whole = |column: &str| number(&table, column, row).map(|number| number as u32 as usize);
                let numbers = |prefix: &str| {
                    anyhow::Ok([
                        ("chunk_index", whole(&format!("{prefix}/chunk_index"))?),
                        ("file_index", whole(&format!("{prefix}/file_index"))?),
                    ])
                };
                let video = |key: &str| {
                    let file = self.path(info, "video_path", key, &numbers(&format!("videos/{key}"))?)?;
                    Ok((file, number(&table, &format!("videos/{key}/from_timestamp"), row)?))
                };
                let videos = self
                    .cameras
                    .iter()
                    .map(|camera| camera.is_video.then(|| video(&camera.key)).transpose())
                    .collect::<Result<_>>()?;
                let rows_file = self.path(info, "data_path", "", &numbers("data")?)?;
                self.episodes.push(Episode {
                    index: whole("episode_index")?,
                    frames: whole("length")?,
                    rows_file,
                    videos,
                });
            }
        }
        Ok(())
    }
}
