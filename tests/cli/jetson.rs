//! A Jetson's power mode and clocks, on a made-up tree of its files.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{SOAK_OF_ONE_CALL, Scratch, finish, items};

const SWEEP: &str = "run --lengths 8 --samples 2 --repeats 1 --warmup 0";
const CPU: &str = "root/sys/devices/system/cpu/cpufreq/policy0";
const GPU: &str = "root/sys/class/devfreq/17000000.gpu";

fn set_mode(scratch: &Scratch, name: &str) {
    scratch.write("root/usr/sbin/nvpmodel", format!("#!/bin/sh\necho 'NV Power Mode: {name}'\necho 0\n"));
    std::fs::set_permissions(scratch.path("root/usr/sbin/nvpmodel"), PermissionsExt::from_mode(0o755))
        .unwrap();
}

/// Each range is the lowest and the highest clock, in MHz.
fn set_clocks(scratch: &Scratch, cpu_mhz: [u64; 2], gpu_mhz: [u64; 2]) {
    for (name, place) in [("cur", 0), ("min", 0), ("max", 1)] {
        scratch.write(&format!("{CPU}/scaling_{name}_freq"), format!("{}\n", cpu_mhz[place] * 1000));
        scratch.write(&format!("{GPU}/{name}_freq"), format!("{}\n", gpu_mhz[place] * 1_000_000));
    }
}

/// An Orin Nano Super in its 15 W mode. Its fastest mode is not number 0, and one cluster of its cores is
/// switched off, so that its clocks cannot be read.
fn orin_nano() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.variables.push(("VLAPROF_TEST_ROOT", scratch.path("root").display().to_string()));
    scratch.copy("orin-nano", "root");
    // The copy of nvpmodel is not executable.
    set_mode(&scratch, "15W");
    scratch
}

fn low_clocks(report: &Value) -> Option<String> {
    let warning = items(&report["warnings"]).iter().find(|warning| warning["code"] == "low_clocks")?;
    Some(format!("{} {}", warning["message"].as_str()?, warning["advice"].as_str()?))
}

fn warning_of(scratch: &Scratch) -> Option<String> {
    low_clocks(&scratch.run(&format!("{SWEEP} --json")).exits(0).json())
}

#[test]
fn a_low_power_mode_is_recorded_with_the_command_that_raises_it() {
    let scratch = orin_nano();
    let report = scratch.run(&format!("{SWEEP} --out run --json")).exits(0).json();
    let jetson = &report["environment"]["jetson"];
    assert_eq!([&jetson["board"], &jetson["power_mode"]], ["NVIDIA Jetson Orin Nano Developer Kit", "15W"]);
    assert_eq!(
        jetson["gpu_clock"],
        json!({"current_mhz": 306, "min_mhz": 306, "max_mhz": 612, "board_max_mhz": 1020})
    );
    let warning = low_clocks(&report).unwrap();
    for words in ["fastest is MAXN_SUPER", "1498 of its 1728 MHz", "`sudo nvpmodel -m 2`, and reboot"] {
        assert!(warning.contains(words), "{warning}");
    }
    assert!(scratch.read("run/reports/report.md").contains("CPU 730 to 1498 of 1728 MHz"));
}

#[test]
fn in_the_fastest_mode_only_what_is_left_is_advised() {
    let scratch = orin_nano();
    set_mode(&scratch, "MAXN_SUPER");
    set_clocks(&scratch, [1728, 1728], [306, 1020]);
    let warning = warning_of(&scratch).unwrap();
    assert!(
        warning.contains("GPU clock may drop") && !warning.contains("nvpmodel") && !warning.contains("CPU")
    );
    scratch.write(&format!("{GPU}/governor"), "performance\n");
    assert!(warning_of(&scratch).unwrap().contains("throttled to 306"));
    scratch.write(&format!("{GPU}/cur_freq"), "1020000000\n");
    assert_eq!(warning_of(&scratch), None);
    set_clocks(&scratch, [1728, 1728], [612, 612]);
    assert!(warning_of(&scratch).unwrap().contains("cooling"));

    scratch.write("root/etc/nvpmodel.conf", "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=7W >\n");
    set_mode(&scratch, "15W");
    let warning = warning_of(&scratch).unwrap();
    assert!(warning.contains("Super configuration") && !warning.contains("limited"), "{warning}");
}

#[test]
fn a_container_that_hides_the_mode_still_shows_the_clocks() {
    let scratch = orin_nano();
    for folder in ["proc", "usr", "etc"] {
        std::fs::remove_dir_all(scratch.path("root").join(folder)).unwrap();
    }
    assert_eq!(warning_of(&scratch), None);
    scratch.write("root/etc/nv_tegra_release", "# R36 (release), REVISION: 4.3\n");
    let warning = warning_of(&scratch).unwrap();
    assert!(warning.contains("612 of its 1020 MHz") && warning.contains("could not be read"), "{warning}");
}

#[test]
fn a_run_does_not_resume_in_another_power_mode() {
    let scratch = orin_nano();
    scratch.run(
        "run --lengths 8 --samples 4 --repeats 1 --warmup 0 --out run --paced --target-hz 1 --time-limit 2s",
    );
    set_mode(&scratch, "25W");
    scratch.run("run --resume --out run").refuses(&["power mode 15W", "25W"]);
}

#[test]
fn a_soak_reads_the_gpu_from_sysfs() {
    let scratch = orin_nano();
    let read = || {
        let mut command = scratch.command(SOAK_OF_ONE_CALL);
        let report = finish(command.env("CUDA_VISIBLE_DEVICES", "")).json();
        assert!(low_clocks(&report).is_some());
        ["min_gpu_clock_mhz", "max_gpu_temperature_c"].map(|key| report["resources"][key].as_f64())
    };
    assert_eq!(read(), [Some(306.0), Some(52.5)]);
    scratch.write("root/sys/class/thermal/thermal_zone1/temp", "-256000");
    assert_eq!(read(), [Some(306.0), None]);
}

#[test]
fn a_cap_is_named_without_the_list_of_modes_and_so_is_throttling() {
    let scratch = orin_nano();
    std::fs::remove_file(scratch.path("root/etc/nvpmodel.conf")).unwrap();
    assert!(warning_of(&scratch).unwrap().contains("612 of its 1020 MHz"));
    set_clocks(&scratch, [1728, 1728], [1020, 1020]);
    scratch.write(&format!("{GPU}/cur_freq"), "408000000\n");
    assert!(warning_of(&scratch).unwrap().contains("GPU is throttled to 408"));
}
