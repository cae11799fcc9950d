//! The stamp in a message's header, in each encoding that a bag may use.
//!
//! Stamps are only ever compared with each other, so a message that begins with something else does no harm.

use std::io::Read;

use prost::encoding::decode_varint;
use serde::Deserialize;

use crate::input::ZSTD_MAGIC;

/// A stamp stands near a message's beginning, and the rest may be a whole frame.
const MOST_UNPACKED_BYTES: u64 = 1 << 16;

pub fn stamp_ns(encoding: &str, data: &[u8]) -> Option<u64> {
    // `ros2 bag record --compression-mode message` packs each message by itself.
    let mut unpacked = Vec::new();
    if data.starts_with(ZSTD_MAGIC) {
        zstd::Decoder::with_buffer(data).ok()?.take(MOST_UNPACKED_BYTES).read_to_end(&mut unpacked).ok()?;
    }
    let data = if unpacked.is_empty() { data } else { &unpacked };
    let (seconds, nanoseconds) = match encoding {
        // A ROS 1 header begins with a sequence number.
        "ros1" => two_numbers(data.get(4..)?, u32::from_le_bytes)?,
        "json" => in_json(data)?,
        "protobuf" => in_protobuf(data, 2)?,
        _ => in_cdr(data)?,
    };
    seconds.checked_mul(1_000_000_000)?.checked_add(nanoseconds).filter(|&ns| ns != 0)
}

fn two_numbers(bytes: &[u8], read: fn([u8; 4]) -> u32) -> Option<(u64, u64)> {
    let (first, rest) = bytes.split_first_chunk()?;
    Some((read(*first).into(), read(*rest.first_chunk()?).into()))
}

/// The second byte names the kind of CDR. It is odd for little-endian.
fn in_cdr(data: &[u8]) -> Option<(u64, u64)> {
    let [0, kind @ (0 | 1 | 6 | 7), _, _, fields @ ..] = data else { return None };
    two_numbers(fields, if kind % 2 == 1 { u32::from_le_bytes } else { u32::from_be_bytes })
}

fn in_json(data: &[u8]) -> Option<(u64, u64)> {
    #[derive(Deserialize)]
    struct Stamped {
        header: Option<Box<Stamped>>,
        #[serde(alias = "timestamp")]
        stamp: Option<Time>,
    }
    #[derive(Deserialize)]
    struct Time {
        #[serde(alias = "secs", alias = "seconds")]
        sec: u64,
        #[serde(default, alias = "nsec", alias = "nsecs", alias = "nanos")]
        nanosec: u64,
    }
    let message: Stamped = serde_json::from_slice(data).ok()?;
    let time = message.header.and_then(|header| header.stamp).or(message.stamp)?;
    Some((time.sec, time.nanosec))
}

/// The first field that has the form of a `google.protobuf.Timestamp`, at most `depth` messages down.
fn in_protobuf(mut data: &[u8], depth: usize) -> Option<(u64, u64)> {
    let inner_depth = depth.checked_sub(1)?;
    loop {
        let skipped_bytes = match decode_varint(&mut data).ok()? & 7 {
            0 => decode_varint(&mut data).ok().map(|_| 0)?,
            1 => 8,
            5 => 4,
            2 => {
                let length = usize::try_from(decode_varint(&mut data).ok()?).ok()?;
                let inner = data.get(..length)?;
                if let Some(time) = as_timestamp(inner).or_else(|| in_protobuf(inner, inner_depth)) {
                    return Some(time);
                }
                length
            }
            _ => return None,
        };
        data = data.get(skipped_bytes..)?;
    }
}

/// Seconds are field 1 and nanoseconds field 2. Either is left out when it is 0.
fn as_timestamp(mut data: &[u8]) -> Option<(u64, u64)> {
    let mut take_field = |tag: u8| match data.strip_prefix(&[tag]) {
        Some(rest) => {
            data = rest;
            decode_varint(&mut data).ok()
        }
        None => Some(0),
    };
    let time = (take_field(1 << 3)?, take_field(2 << 3)?);
    (data.is_empty() && time != (0, 0)).then_some(time)
}
