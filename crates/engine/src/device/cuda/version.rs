//! Which versions of CUDA work together, and the command that installs one that does.

use std::fmt;
use std::path::Path;

/// cubecl's kernels are C++17, which is the default from this version on.
pub const OLDEST: Version = Version { major: 12, minor: 0 };
const LAST_OF_CUDA_12: Version = Version { major: 12, minor: 9 };
/// Jetson Thor, which only CUDA 13 knows.
const THOR: u32 = 110;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: i32,
    pub minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

/// Why this NVRTC cannot serve this driver. cubecl loads PTX, and a driver refuses PTX that is newer than itself.
pub fn mismatch(nvrtc: Version, driver: Version) -> Option<String> {
    if nvrtc > driver {
        Some(format!("is version {nvrtc}, but the driver supports only CUDA {driver} and older"))
    } else if nvrtc < OLDEST {
        Some(format!("is version {nvrtc}, but the kernels need {OLDEST} or newer"))
    } else {
        None
    }
}

/// The newest NVRTC that both the driver and the card support, if possible of CUDA 12. Its packages have other names
/// than those of CUDA 13, so they install beside the ones that torch needs.
pub fn newest_usable(driver: Version, architecture: u32) -> Version {
    match driver {
        // Some drivers report 12.7, but NVIDIA published no toolkit of that version.
        Version { major: 12, minor: 7 } => Version { major: 12, minor: 6 },
        _ if architecture != THOR => driver.min(LAST_OF_CUDA_12),
        _ => driver,
    }
}

/// Installs this version of NVRTC, with headers, for this Python.
pub fn pip_command(Version { major, minor }: Version, python: &Path) -> String {
    let quoted = format!("'{}'", python.display().to_string().replace('\'', r"'\''"));
    let config =
        python.ancestors().nth(2).and_then(|root| std::fs::read_to_string(root.join("pyvenv.cfg")).ok());
    // An environment that uv made has no pip.
    let is_of_uv = config.is_some_and(|config| config.lines().any(|line| line.starts_with("uv =")));
    let install = if is_of_uv {
        format!("uv pip install --python {quoted}")
    } else {
        format!("{quoted} -m pip install")
    };
    // NVIDIA renamed its packages with CUDA 13.
    let (suffix, crt_package) = if major < 13 { ("-cu12", "nvcc") } else { ("", "crt") };
    // The headers get no version, so that those which torch needs stay as they are.
    let headers = ["runtime", crt_package, "cccl"].map(|package| format!("nvidia-cuda-{package}{suffix}"));
    format!("{install} 'nvidia-cuda-nvrtc{suffix}=={major}.{minor}.*' {}", headers.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(major: i32, minor: i32) -> Version {
        Version { major, minor }
    }

    #[test]
    fn nvrtc_may_be_older_than_the_driver_but_not_newer() {
        for (nvrtc, driver, works) in [
            (version(13, 0), version(13, 0), true),
            (version(12, 9), version(13, 0), true),
            (version(12, 0), version(12, 2), true),
            (version(13, 5), version(13, 0), false),
            (version(13, 0), version(12, 9), false),
            (version(11, 8), version(12, 2), false),
        ] {
            assert_eq!(mismatch(nvrtc, driver).is_none(), works, "{nvrtc} on {driver}");
        }
    }

    #[test]
    fn the_command_names_packages_that_exist_for_the_driver_and_the_card() {
        let command =
            |driver, architecture| pip_command(newest_usable(driver, architecture), Path::new("it's/python"));
        assert_eq!(
            command(version(13, 0), 110),
            r"'it'\''s/python' -m pip install 'nvidia-cuda-nvrtc==13.0.*' nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl"
        );
        assert!(command(version(13, 0), 90).contains("'nvidia-cuda-nvrtc-cu12==12.9.*'"));
        assert!(
            command(version(12, 7), 89).contains("==12.6.*' nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12")
        );
    }
}
