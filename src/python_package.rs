//! The `vlaprof` Python package, embedded so that any interpreter can use it with nothing installed.

use include_dir::{Dir, include_dir};

static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/vlaprof");

/// Defines `start(sources, module, config)`, which calls that module's `main`. It comes before any installed
/// package, whose version may differ.
pub const LOADER: &str = include_str!("../python/loader.py");

/// The name and the source of each module.
pub fn sources() -> impl Iterator<Item = (&'static str, &'static str)> {
    PACKAGE
        .files()
        .filter_map(|file| Some((file.path().to_str()?.strip_suffix(".py")?, file.contents_utf8()?)))
}
