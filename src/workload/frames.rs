//! Camera frames from image files, decoded before any timing starts.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fast_image_resize::{ResizeOptions, Resizer};
use image::{ImageDecoder, ImageReader};
use rand::seq::SliceRandom;
use vlaprof_engine::{Frame, resize_rgb};
use vlaprof_seeds::stream;

use crate::text::MIB;

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "bmp", "webp"];
const MAX_PIXELS: u64 = 64_000_000;
pub const MAX_TOTAL_BYTES: u64 = 4096 * MIB;

#[derive(Clone)]
pub struct NamedFrame {
    pub name: String,
    pub frame: Frame,
}

pub fn read_frame(path: &Path) -> Result<Frame> {
    decode_frame(&crate::text::read_bytes(path, 512 * MIB)?, &path.display().to_string())
}

fn unreadable(name: &str) -> String {
    format!("{name} is not a complete PNG, JPEG, BMP or WebP image; replace or remove it")
}

/// Reads no further than the header.
fn decoder_of<'a>(source: impl BufRead + Seek + 'a, name: &str) -> Result<impl ImageDecoder + 'a> {
    let decoder =
        ImageReader::new(source).with_guessed_format()?.into_decoder().with_context(|| unreadable(name))?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "{name} is {width} x {height}, beyond the limit of 64 megapixels; use frames of the camera's size"
    );
    Ok(decoder)
}

pub fn decode_frame(bytes: &[u8], name: &str) -> Result<Frame> {
    let mut decoder = decoder_of(Cursor::new(bytes), name)?;
    // A phone stores its sensor's rows, and says in EXIF which way is up.
    let orientation = decoder.orientation().with_context(|| unreadable(name))?;
    let mut image = image::DynamicImage::from_decoder(decoder).with_context(|| unreadable(name))?;
    image.apply_orientation(orientation);
    Ok(Frame { width: image.width(), height: image.height(), rgb: image.into_rgb8().into_raw() })
}

fn decoded_bytes(path: &Path) -> Result<u64> {
    let file = File::open(path).with_context(|| format!("cannot read {}; check the path", path.display()))?;
    let (width, height) = decoder_of(BufReader::new(file), &path.display().to_string())?.dimensions();
    Ok(3 * u64::from(width) * u64::from(height))
}

/// The frame as a camera of this width and height would hand it over.
pub fn resized(frame: Frame, size: Option<[u32; 2]>) -> Result<Frame> {
    let Some([width, height]) = size.filter(|&size| size != [frame.width, frame.height]) else {
        return Ok(frame);
    };
    let mut rgb = vec![0; 3 * width as usize * height as usize];
    let source = (&frame.rgb[..], [frame.width, frame.height]);
    resize_rgb(&mut Resizer::new(), source, (&mut rgb, [width, height]), &ResizeOptions::default())?;
    Ok(Frame { width, height, rgb })
}

/// One file, or up to `most` from a folder, chosen by seed.
pub fn load(path: &Path, most: usize, seed: u64) -> Result<Vec<NamedFrame>> {
    let mut files = if path.is_dir() { image_files(path)? } else { vec![path.to_owned()] };
    if files.len() > most {
        files.shuffle(&mut stream(seed, &["frames"]));
        files.truncate(most);
    }
    // One frame is within the limit by itself, and may be a pipe, which can be read only once.
    if files.len() > 1 {
        ensure!(
            files.iter().map(|file| decoded_bytes(file)).sum::<Result<u64>>()? <= MAX_TOTAL_BYTES,
            "the frames in {} are over the limit of 4 GiB when decoded; use fewer or smaller ones",
            path.display()
        );
    }
    let read = |file: &PathBuf| {
        let frame = read_frame(file)?;
        Ok(NamedFrame { name: file.file_name().unwrap_or_default().to_string_lossy().into_owned(), frame })
    };
    files.iter().map(read).collect()
}

fn image_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.with_context(|| format!("cannot list the images in {}", folder.display()))?;
    files.retain(|file| {
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && file
                .extension()
                .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
    });
    ensure!(
        !files.is_empty(),
        "{} contains no PNG, JPEG, BMP or WebP file; give --images a folder of images, or one image",
        folder.display()
    );
    files.sort();
    Ok(files)
}
