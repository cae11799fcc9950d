//! `--image-size 224` and `--image-size 640x480`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const MAX_IMAGE_SIDE: u32 = 8192;

/// The width and the height.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct ImageSize(pub [u32; 2]);

impl FromStr for ImageSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (width, height) = text.split_once(['x', 'X']).unwrap_or((text, text));
        let pixels =
            |side: &str| side.trim().parse().ok().filter(|pixels| (1..=MAX_IMAGE_SIDE).contains(pixels));
        let size = pixels(width).zip(pixels(height)).map(|sides| Self(sides.into()));
        size.ok_or(format!("write it like 224 or 640x480, with up to {MAX_IMAGE_SIDE} pixels a side"))
    }
}

impl TryFrom<Value> for ImageSize {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.to_string().trim_matches('"').parse()
    }
}

impl From<ImageSize> for String {
    fn from(ImageSize([width, height]): ImageSize) -> String {
        format!("{width}x{height}")
    }
}
