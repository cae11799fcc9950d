//! The forms that GR00T's versions give an observation and its arrays.

use anyhow::{Context, Result, anyhow};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use npyz::NpyFile;
use rmpv::Value;
use vlaprof_engine::{Frame, Observation};

use crate::policy::servers::arrays::{Array, entry, map, unpack_rows};
use crate::settings::Robot;

const DEFAULT_LANGUAGE_KEY: &str = "annotation.human.action.task_description";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RequestLayout {
    /// A batch of one, in the groups `video`, `state` and `language`.
    Grouped,
    /// A batch of one with keys such as `video.front`, under `--use-sim-policy-wrapper`.
    SimWrapper,
    /// Such keys with no batch, directly under `data`, in N1.5.
    Bare,
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub layout: RequestLayout,
    /// Arrays are `.npy` files, and not in msgpack-numpy's form, which only N1.7 has.
    pub has_npy_arrays: bool,
    pub is_n2: bool,
    /// How many past frames the policy takes.
    pub frames: usize,
    pub states: usize,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match (self.layout, self.has_npy_arrays) {
            (RequestLayout::Bare, _) => "in N1.5's form",
            (RequestLayout::Grouped, true) if self.is_n2 => "in N2's form",
            (RequestLayout::Grouped, true) => "in N1.6's form",
            (RequestLayout::Grouped, false) => "in N1.7's form",
            (RequestLayout::SimWrapper, _) => "in the simulator wrapper's form",
        }
    }

    /// The `data` of a `get_action` request.
    pub fn request_data(self, robot: &Robot, observation: &Observation) -> Result<Value> {
        let cameras = robot.cameras.iter().map(String::as_str).zip(observation.images);
        let video = cameras
            .map(|(key, frame)| Ok((key, self.video(frame)?)))
            .collect::<Result<Vec<_>>>()?
            .into_iter();
        let parts = robot.split_state(observation.state);
        let state = parts.map(|(key, values)| (key, self.packed(Array::floats(values), self.states)));
        let language_key = robot.prompt_key.as_deref().unwrap_or(DEFAULT_LANGUAGE_KEY);
        let texts = Value::Array(vec![observation.instruction.into()]);
        let entries = if self.layout == RequestLayout::Grouped {
            let language = map([(language_key, Value::Array(vec![texts]))]);
            map([("video", map(video)), ("state", map(state)), ("language", language)])
        } else {
            let flat = |group: &str, key: &str| format!("{group}{}", key.strip_prefix(group).unwrap_or(key));
            let video = video.map(|(key, array)| (flat("video.", key), array));
            let state = state.map(|(key, array)| (flat("state.", key), array));
            map(video.chain(state).chain([(language_key.to_owned(), texts)]))
        };
        Ok(if self.layout == RequestLayout::Bare {
            entries
        } else {
            map([("observation", entries), ("options", Value::Nil)])
        })
    }

    /// N2's client compresses every frame of the history anew in each call, so that time is part of the call here too.
    fn video(self, frame: &Frame) -> Result<Value> {
        if !self.is_n2 {
            return Ok(self.packed(Array::image(frame, false), self.frames));
        }
        let files =
            (0..self.frames).map(|_| jpeg_file(frame).map(Value::from)).collect::<Result<Vec<_>>>()?;
        let shape = [1, self.frames as u32, frame.height, frame.width, 3];
        Ok(map([
            ("__ndarray_jpeg__", true.into()),
            ("as_jpeg", files.into()),
            ("jpeg_shape", shape.into_iter().map(Value::from).collect()),
        ]))
    }

    /// With the same values at each of `history` times.
    fn packed(self, array: Array, history: usize) -> Value {
        let batch = (self.layout != RequestLayout::Bare).then_some(1);
        let shape: Vec<u64> = batch.into_iter().chain([history as u64]).chain(array.shape).collect();
        let bytes = if history == 1 { array.bytes } else { array.bytes.repeat(history) };
        if self.has_npy_arrays {
            let file = npy_file(Array { dtype: array.dtype, shape, bytes });
            return map([("__ndarray_class__", true.into()), ("as_npy", file.into())]);
        }
        map([
            (&b"nd"[..], true.into()),
            (b"type", array.dtype.into()),
            (b"kind", Value::Binary(Vec::new())),
            (b"shape", shape.into_iter().map(Value::from).collect()),
            (b"data", bytes.into()),
        ])
    }
}

/// With the quality of N2's client, and Pillow's default subsampling.
fn jpeg_file(frame: &Frame) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 95);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.encode(&frame.rgb, frame.width.try_into()?, frame.height.try_into()?, ColorType::Rgb)?;
    Ok(file)
}

/// Written here since npyz takes values one by one, and this is timed.
fn npy_file(array: Array) -> Vec<u8> {
    const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";
    const ALIGNMENT: usize = 64;
    let sizes: String = array.shape.iter().map(|size| format!("{size},")).collect();
    let fields = format!("{{'descr': '{}', 'fortran_order': False, 'shape': ({sizes})}}", array.dtype);
    let prefix_bytes = MAGIC_AND_VERSION.len() + size_of::<u16>();
    let width = (prefix_bytes + fields.len() + 1).next_multiple_of(ALIGNMENT) - prefix_bytes - 1;
    let header = format!("{fields:width$}\n");
    [MAGIC_AND_VERSION, &(header.len() as u16).to_le_bytes(), header.as_bytes(), &array.bytes].concat()
}

/// One part of an action, in either form of array.
pub fn action_rows(part: &Value) -> Result<Vec<Vec<f64>>> {
    let Some(mut bytes) = entry(part, "as_npy").and_then(Value::as_slice) else {
        return unpack_rows(part, "type");
    };
    let read_header = || {
        let file = NpyFile::new(&mut bytes).ok()?;
        Some((file.dtype().descr().replace('\'', ""), file.shape().to_vec(), file.order()))
    };
    let header = crate::panics::catch(read_header).map_err(|panic| anyhow!(panic))?;
    let (dtype, shape, order) = header.context("the reply is malformed: its as_npy is not a .npy file")?;
    let rows = Array { dtype, shape, bytes: bytes.to_vec() }.to_rows()?;
    if order == npyz::Order::C {
        return Ok(rows);
    }
    // In Fortran's order the values run down the columns.
    let (values, width) = (rows.concat(), rows[0].len());
    Ok((0..rows.len())
        .map(|row| (0..width).map(|column| values[column * rows.len() + row]).collect())
        .collect())
}
