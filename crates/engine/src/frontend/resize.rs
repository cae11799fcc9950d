//! Resizing rows of RGB bytes.

use anyhow::Result;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{ResizeOptions, Resizer};

/// Each image comes with its width and height. The typed call compiles one pixel format, where the plain one
/// compiles thirteen for each kind of buffer.
pub fn resize_rgb(
    resizer: &mut Resizer,
    (source, [width, height]): (&[u8], [u32; 2]),
    (target, [new_width, new_height]): (&mut [u8], [u32; 2]),
    options: &ResizeOptions,
) -> Result<()> {
    let source = TypedImageRef::<U8x3>::from_buffer(width, height, source)?;
    let mut target = TypedImage::<U8x3>::from_buffer(new_width, new_height, target)?;
    Ok(resizer.resize_typed(&source, &mut target, options)?)
}
