//! NumPy arrays on the wire, and msgpack maps.

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use rmpv::Value;
use vlaprof_engine::Frame;

use crate::settings::Robot;

/// In C order, with a dtype such as `<f4`.
pub struct Array {
    pub dtype: String,
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn image(frame: &Frame, channels_first: bool) -> Self {
        let (height, width) = (frame.height.into(), frame.width.into());
        let plane = |channel: usize| {
            frame.rgb.as_chunks::<3>().0.iter().map(|pixel| pixel[channel]).collect::<Vec<u8>>()
        };
        match channels_first {
            true => Self {
                dtype: "|u1".into(),
                shape: vec![3, height, width],
                bytes: [0, 1, 2].map(plane).concat(),
            },
            false => Self { dtype: "|u1".into(), shape: vec![height, width, 3], bytes: frame.rgb.clone() },
        }
    }

    pub fn floats(values: &[f32]) -> Self {
        Self {
            dtype: "<f4".into(),
            shape: vec![values.len() as u64],
            bytes: values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        }
    }

    /// The last axis is a row.
    pub fn to_rows(&self) -> Result<Vec<Vec<f64>>> {
        fn each<const SIZE: usize>(bytes: &[u8], read: impl Fn([u8; SIZE]) -> f64) -> Option<Vec<f64>> {
            let (values, rest) = bytes.as_chunks();
            rest.is_empty().then(|| values.iter().map(|&value| read(value)).collect())
        }
        let values = match self.dtype.as_str() {
            "<f2" => each(&self.bytes, |bytes| f16::from_le_bytes(bytes).into()),
            "<f4" => each(&self.bytes, |bytes| f32::from_le_bytes(bytes).into()),
            "<f8" => each(&self.bytes, f64::from_le_bytes),
            "<i4" => each(&self.bytes, |bytes| i32::from_le_bytes(bytes).into()),
            "<i8" => each(&self.bytes, |bytes| i64::from_le_bytes(bytes) as f64),
            other => bail!(
                "the reply is malformed: its actions have the dtype {other:?}, not a float or an integer"
            ),
        };
        let count = self.shape.iter().try_fold(1u64, |count, &size| count.checked_mul(size));
        let values = values.filter(|values| Some(values.len() as u64) == count);
        let values = values.with_context(|| {
            format!(
                "the reply is malformed: {} bytes are not an array of shape {:?}",
                self.bytes.len(),
                self.shape
            )
        })?;
        checked_rows(
            values
                .chunks(self.shape.last().map_or(1, |&width| width.max(1) as usize))
                .map(<[f64]>::to_vec)
                .collect(),
        )
    }
}

/// Each camera's key, with its frame in the robot's layout.
pub fn camera_arrays<'a>(robot: &'a Robot, frames: &'a [Frame]) -> impl Iterator<Item = (&'a str, Array)> {
    robot
        .cameras
        .iter()
        .zip(frames)
        .map(|(key, frame)| (key.as_str(), Array::image(frame, robot.channels_first)))
}

pub fn checked_rows(rows: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
    ensure!(
        rows.first()
            .is_some_and(|first| !first.is_empty() && rows.iter().all(|row| row.len() == first.len())),
        "the reply is malformed: its actions are empty or ragged"
    );
    ensure!(
        rows.iter().flatten().all(|value| value.is_finite()),
        "the reply contains NaN or infinite actions"
    );
    Ok(rows)
}

/// Actions that a server sent as plain lists: one row, or several.
pub fn rows_of_lists(lists: &serde_json::Value) -> Result<Vec<Vec<f64>>> {
    use serde::Deserialize;
    let rows = Vec::<Vec<f64>>::deserialize(lists).or_else(|_| Vec::deserialize(lists).map(|row| vec![row]));
    checked_rows(
        rows.ok().context(
            "the reply is malformed: its actions are not an array of finite numbers (NaN is not one)",
        )?,
    )
}

pub fn map<Key: Into<Value>>(entries: impl IntoIterator<Item = (Key, Value)>) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

/// A map's entry, whether its key was sent as text or as bytes.
pub fn entry<'a>(map: &'a Value, key: &str) -> Option<&'a Value> {
    map.as_map()?.iter().find(|(name, _)| name.as_slice() == Some(key.as_bytes())).map(|(_, value)| value)
}

pub fn pack(value: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 19);
    rmpv::encode::write_value(&mut bytes, value)?;
    Ok(bytes)
}

pub fn unpack(mut bytes: &[u8]) -> Result<Value> {
    const MAX_DEPTH: usize = 64;
    let value =
        rmpv::decode::read_value_with_max_depth(&mut bytes, MAX_DEPTH).ok().filter(|_| bytes.is_empty());
    value.context("the reply is malformed: it is not msgpack; check the kind of server in --model")
}

/// Whatever JSON has no form for is null.
pub fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => {
            entries.iter().filter_map(|(key, value)| Some((key.as_str()?, to_json(value)))).collect()
        }
        Value::String(text) => text.as_str().into(),
        Value::Integer(number) => number.as_i64().into(),
        other => other.as_f64().into(),
    }
}

/// Actions as a packed array, whose dtype is under `dtype_key`, or as plain lists.
pub fn unpack_rows(value: &Value, dtype_key: &str) -> Result<Vec<Vec<f64>>> {
    let array = || {
        Some(Array {
            dtype: String::from_utf8_lossy(entry(value, dtype_key)?.as_slice()?).into_owned(),
            shape: entry(value, "shape")?.as_array()?.iter().map(Value::as_u64).collect::<Option<_>>()?,
            bytes: entry(value, "data")?.as_slice()?.to_vec(),
        })
    };
    array().map_or_else(|| rows_of_lists(&to_json(value)), |array| array.to_rows())
}

/// The actions of a map that has an array for each part of the robot.
pub fn joined_parts(
    action: &Value,
    rows_of: impl Fn(&Value) -> Result<Vec<Vec<f64>>>,
) -> Result<Vec<Vec<f64>>> {
    let parts = action
        .as_map()
        .filter(|parts| !parts.is_empty())
        .context("the reply is malformed: it has no actions")?;
    let mut actions: Vec<Vec<f64>> = Vec::new();
    for (_, part) in parts {
        let rows = rows_of(part)?;
        ensure!(
            actions.is_empty() || actions.len() == rows.len(),
            "the reply is malformed: the parts of its action differ in length"
        );
        actions.resize(rows.len(), Vec::new());
        actions.iter_mut().zip(rows).for_each(|(action, row)| action.extend(row));
    }
    Ok(actions)
}
