//! One frame of a video, decoded by ffmpeg from the PATH.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use vlaprof_engine::Frame;

use crate::text::escape::excerpt;
use crate::workload::frames::decode_frame;

pub fn frame_at(file: &Path, seconds: f64, fps: f64) -> Result<Frame> {
    ensure!(file.is_file(), "the video {} is missing; download the whole dataset", file.display());
    // ffmpeg gives the first frame at or after a time, so half a frame early is safe against rounding.
    let from_seconds = (seconds - 0.5 / fps).max(0.0);
    let output = Command::new("ffmpeg")
        .args(["-v", "error", "-protocol_whitelist", "file", "-ss", &format!("{from_seconds:.6}"), "-i"])
        .arg(std::path::absolute(file)?)
        .args(["-frames:v", "1", "-f", "image2pipe", "-c:v", "bmp", "-pix_fmt", "bgr24", "-"])
        .stdin(Stdio::null())
        .output()
        .context(
            "its frames are in videos, and ffmpeg was not found on the PATH; install ffmpeg, \
             with an AV1 decoder",
        )?;
    let complaint = excerpt(String::from_utf8_lossy(&output.stderr).trim(), 400);
    ensure!(
        output.status.success() && !output.stdout.is_empty(),
        "ffmpeg gave no frame at {seconds:.3} s of {}: {complaint}",
        file.display()
    );
    decode_frame(&output.stdout, "ffmpeg's output")
}
