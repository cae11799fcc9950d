//! Keeps `-h` of a measuring command to about one screen. `--help` has every flag that it uses.

use clap::Arg;

use crate::cli::flags::CommandOptions;

/// In the order that they are shown.
const COMMON_FLAGS: [&str; 17] = [
    "model",
    "weights",
    "device",
    "precision",
    "arithmetic",
    "cameras",
    "lengths",
    "samples",
    "target_hz",
    "mode",
    "inference_type",
    "chunk",
    "duration",
    "try",
    "clients",
    "out",
    "json",
];

pub fn arrange_help<Own: CommandOptions>(flag: Arg) -> Arg {
    if Own::UNUSED_KEYS.contains(&flag.get_id().as_str()) {
        return flag.hide(true);
    }
    let is_for_scenarios = flag.get_help_heading() == Some("Scenarios");
    match COMMON_FLAGS.iter().position(|name| flag.get_id() == name) {
        Some(place) if !is_for_scenarios => flag.help_heading(None).display_order(place),
        _ if flag.is_positional() => flag,
        _ => flag.hide_short_help(true),
    }
}
