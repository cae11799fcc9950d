//! Frames as cameras and phones save them.

use image::{ImageEncoder, RgbImage};

use crate::python::with_policy;
use crate::support::Scratch;

#[test]
fn a_frame_is_turned_as_its_exif_says() {
    let (scratch, model) = with_policy("def infer(o): return list(o['images'][0].shape)");
    // TIFF with one tag: orientation 6, a quarter turn.
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    RgbImage::new(40, 30).write_with_encoder(encoder).unwrap();
    scratch.write("frame.jpg", bytes);
    assert_eq!(
        scratch.run(&format!("act {model} --image frame.jpg --json")).json()["actions"],
        serde_json::json!([[40, 30, 3]])
    );
}

#[test]
fn too_many_pixels_are_refused_from_the_headers() {
    let scratch = Scratch::new();
    let mut bytes = std::io::Cursor::new(Vec::new());
    RgbImage::new(1, 1).write_to(&mut bytes, image::ImageFormat::Bmp).unwrap();
    // A header of 8000 x 8000 without its pixels: decoding it would give another error.
    let mut bytes = bytes.into_inner();
    bytes[18..26].copy_from_slice(&[8000u32.to_le_bytes(); 2].concat());
    (0..30).for_each(|frame| scratch.write(&format!("frames/{frame}.bmp"), &bytes));
    scratch.run("run --images frames").refuses(&["4 GiB"]);
}
