//! The Python that the tests use: `VLAPROF_TEST_PYTHON`, or else an environment that they make on first use.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Each file in tests/, with the flags that pip needs for it.
const REQUIREMENTS: [(&str, &[&str]); 2] =
    [("requirements.txt", &[]), ("requirements-openpi.txt", &["--no-deps", "--require-hashes"])];
const IMPORTS: &str = "import fastapi, json_numpy, msgpack_numpy, numpy, openpi_server, PIL, pytest, urllib3, uvicorn, websockets, zmq";
const OWN_PYTHON: &str =
    "a Python with the packages of tests/requirements.txt and tests/requirements-openpi.txt";

/// The interpreter's path. Without one, the calling test fails.
pub fn python() -> &'static str {
    // A failure is kept too, so that a hundred tests do not each try the network.
    static PYTHON: LazyLock<Result<String>> = LazyLock::new(|| match std::env::var("VLAPROF_TEST_PYTHON") {
        Ok(python) => checked(python),
        Err(_) => own_environment().with_context(|| {
            format!("The tests could not set up their Python. VLAPROF_TEST_PYTHON may name {OWN_PYTHON}.")
        }),
    });
    PYTHON.as_deref().unwrap_or_else(|error| {
        panic!("{}", error.chain().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    })
}

fn checked(python: String) -> Result<String> {
    output_of(Command::new(&python).args(["-c", IMPORTS]))
        .with_context(|| format!("Unset VLAPROF_TEST_PYTHON, or let it name {OWN_PYTHON}."))?;
    Ok(python)
}

fn own_environment() -> Result<String> {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let version = output_of(Command::new("python3").arg("-VV")).context("Install Python 3.")?;
    let mut key = Sha256::new_with_prefix(version);
    for (file, _) in REQUIREMENTS {
        key.update(std::fs::read(tests.join(file))?);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("python-{:.16x}", key.finalize()));
    let (python, finished) = (folder.join("bin/python"), folder.join("finished"));

    // Another test process may be making it too.
    std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    if !(finished.exists() && python.exists()) {
        // Straight to stderr, since the test harness hides what `eprintln!` prints.
        let _ = writeln!(std::io::stderr(), "Installing the tests' Python packages in {}", folder.display());
        // `--clear` removes what an interrupted attempt has left.
        output_of(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder))
            .context("Install Python's venv module, which on Debian is the package python3-venv.")?;
        for (file, flags) in REQUIREMENTS {
            let mut pip = Command::new(&python);
            pip.args(["-m", "pip", "install", "--quiet"]).args(flags).arg("-r").arg(tests.join(file));
            output_of(&mut pip)
                .context("Check that pip can reach its package index, and run the tests again.")?;
        }
        File::create(finished)?;
    }
    Ok(python.display().to_string())
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("{command:?} did not start"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    Ok(output.stdout)
}
