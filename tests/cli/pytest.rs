//! Runs python/tests, so that one command tests everything.

use std::path::Path;
use std::process::Command;

use crate::interpreter::python;
use crate::support::{finish, report_skip};

#[test]
fn the_python_package_passes_its_tests() {
    let binaries = Path::new(env!("CARGO_BIN_EXE_vlaprof")).parent().unwrap();
    let mut pytest = Command::new(python());
    pytest
        .args(["-B", "-m", "pytest", "-q", "-ra", "--tb=short", "--color=no", "-p", "no:cacheprovider"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    let ran = finish(&mut pytest).exits(0);
    ran.stdout.lines().filter_map(|line| line.strip_prefix("SKIPPED ")).for_each(report_skip);
}
