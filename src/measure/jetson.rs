//! Reads a Jetson's power mode, clocks and GPU temperature. None of it needs root.
//!
//! python/vlaprof/_jetson.py reads the same files for a recorded loop.

use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Jetson {
    pub board: String,
    /// Null where `nvpmodel` could not be asked, as in many containers.
    pub power_mode: Option<String>,
    /// All that the board offers.
    pub power_modes: Vec<PowerMode>,
    /// Of the slowest cluster of cores.
    pub cpu_clock: Option<Clock>,
    pub gpu_clock: Option<Clock>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PowerMode {
    /// What `nvpmodel -m` takes. The same number is another mode on another board.
    pub id: u32,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Clock {
    pub current_mhz: f64,
    /// The range in which the governor moves the clock.
    pub min_mhz: f64,
    pub max_mhz: f64,
    pub board_max_mhz: f64,
}

impl Jetson {
    /// A MAXN mode has no power limit. The other names hold their watts, such as `25W` or `MODE_15W_6CORE`.
    pub fn fastest_mode(&self) -> Option<&PowerMode> {
        self.power_modes.iter().max_by_key(|mode| watts(&mode.name))
    }

    pub fn is_in_a_slower_mode(&self) -> bool {
        match (&self.power_mode, self.fastest_mode()) {
            (Some(current), Some(fastest)) => watts(current) < watts(&fastest.name),
            _ => false,
        }
    }

    pub fn clocks(&self) -> impl Iterator<Item = (&'static str, Clock)> {
        [("CPU", self.cpu_clock), ("GPU", self.gpu_clock)]
            .into_iter()
            .filter_map(|(name, clock)| Some((name, clock?)))
    }
}

fn watts(mode_name: &str) -> u32 {
    if mode_name.contains("MAXN") {
        return u32::MAX;
    }
    mode_name.split('_').find_map(|word| word.strip_suffix('W')?.parse().ok()).unwrap_or(0)
}

/// A folder that stands for `/`, for the tests.
const ROOT_VARIABLE: &str = "VLAPROF_TEST_ROOT";
/// A part of the name of the GPU's devfreq folder: on an Orin, on JetPack 5, on a Xavier and on a Thor.
const GPU_NAMES: [&str; 4] = [".gpu", ".ga10b", ".gv11b", "gpu-gpc"];
/// The sensor of a GPU that is switched off reads -256.
const LOWEST_CELSIUS: f64 = -100.0;

pub struct Board {
    root: PathBuf,
    name: String,
}

fn text(path: PathBuf) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim_matches(['\0', '\n', ' ']).to_owned())
}

fn largest_number(path: PathBuf) -> Option<f64> {
    text(path)?.split_whitespace().filter_map(|word| word.parse().ok()).reduce(f64::max)
}

impl Board {
    /// `None` on any other machine.
    pub fn find() -> Option<Self> {
        let root = PathBuf::from(std::env::var_os(ROOT_VARIABLE).unwrap_or("/".into()));
        let model = text(root.join("proc/device-tree/model"));
        // A container hides the device tree, and a maker's own carrier board need not say "Jetson".
        let has_release = root.join("etc/nv_tegra_release").exists();
        let is_jetson = has_release || model.as_ref().is_some_and(|model| model.contains("Jetson"));
        is_jetson.then(|| Self { root, name: model.unwrap_or("Jetson".into()) })
    }

    pub fn describe(&self) -> Jetson {
        let clusters = self.folders("sys/devices/system/cpu/cpufreq").filter_map(|folder| {
            let files = ["scaling_cur_freq", "scaling_min_freq", "scaling_max_freq", "cpuinfo_max_freq"];
            read_clock(&folder, files, "scaling_governor", 1e3)
        });
        Jetson {
            board: self.name.clone(),
            power_mode: self.power_mode(),
            power_modes: self.power_modes(),
            cpu_clock: clusters
                .min_by(|a, b| a.max_mhz.total_cmp(&b.max_mhz).then(a.min_mhz.total_cmp(&b.min_mhz))),
            gpu_clock: self.gpu_clock(),
        }
    }

    pub fn gpu_clock(&self) -> Option<Clock> {
        let is_gpu = |folder: &PathBuf| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            GPU_NAMES.iter().any(|part| name.contains(part))
        };
        let folder = self.folders("sys/class/devfreq").find(is_gpu)?;
        read_clock(&folder, ["cur_freq", "min_freq", "max_freq", "available_frequencies"], "governor", 1e6)
    }

    pub fn gpu_temperature_c(&self) -> Option<f64> {
        let is_gpu = |zone: &PathBuf| {
            text(zone.join("type")).is_some_and(|kind| kind.to_lowercase().starts_with("gpu"))
        };
        let zone = self.folders("sys/class/thermal").find(is_gpu)?;
        Some(largest_number(zone.join("temp"))? / 1000.0).filter(|&celsius| celsius > LOWEST_CELSIUS)
    }

    fn folders(&self, parent: &str) -> impl Iterator<Item = PathBuf> {
        self.root.join(parent).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn power_mode(&self) -> Option<String> {
        let answer = Command::new(self.root.join("usr/sbin/nvpmodel")).arg("-q").output().ok()?.stdout;
        let answer = String::from_utf8_lossy(&answer);
        answer.lines().find_map(|line| Some(line.split_once("Power Mode:")?.1.trim().to_owned()))
    }

    fn power_modes(&self) -> Vec<PowerMode> {
        let heading =
            Regex::new(r"(?m)^<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)").expect("the pattern is valid");
        let config = text(self.root.join("etc/nvpmodel.conf")).unwrap_or_default();
        let modes = heading.captures_iter(&config);
        modes
            .filter_map(|found| Some(PowerMode { id: found[1].parse().ok()?, name: found[2].to_owned() }))
            .collect()
    }
}

/// `files` hold the current, the lowest and the highest clock, and the highest of the board.
fn read_clock(folder: &Path, files: [&str; 4], governor_file: &str, units_per_mhz: f64) -> Option<Clock> {
    let [current, min, max, board_max] =
        files.map(|file| Some(largest_number(folder.join(file))? / units_per_mhz));
    // This governor always runs at the highest clock.
    let is_at_max = text(folder.join(governor_file)).is_some_and(|governor| governor == "performance");
    let min = if is_at_max { max } else { min };
    Some(Clock { current_mhz: current?, min_mhz: min?, max_mhz: max?, board_max_mhz: board_max? })
}
