//! The `vlaprof` Python package, embedded so that any interpreter can use it with nothing installed.

use serde_json::Value;

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../python/vlaprof/", $name, ".py")))),*]
    };
}

const MODULES: &[(&str, &str)] = modules![
    "__init__",
    "_adapters",
    "_busy_processes",
    "_columns",
    "_commands",
    "_cpu_wait",
    "_devices",
    "_folder",
    "_garbage",
    "_jetson",
    "_layers",
    "_lerobot",
    "_lerobot_commands",
    "_lerobot_inputs",
    "_lerobot_loading",
    "_lerobot_loop",
    "_lerobot_rollout",
    "_lerobot_server",
    "_lerobot_types",
    "_loop_thread",
    "_own_modules",
    "_record_command",
    "_recorder",
    "_reply",
    "_run",
    "_secrets",
    "_source",
    "_stage",
    "_step_clock",
    "_worker",
    "_wrapping"
];

/// Defines `start(sources, module, config)`, which calls that module's `main`. It comes before any installed
/// package, whose version may differ.
pub const LOADER: &str = include_str!("../python/loader.py");

/// The modules for which `is_wanted` holds, as the loader takes them.
pub fn sources(is_wanted: impl Fn(&str) -> bool) -> Value {
    MODULES.iter().copied().filter(|(name, _)| is_wanted(name)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_module_of_the_wheel_is_embedded() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/python/vlaprof")).unwrap();
        for name in files.map(|file| file.unwrap().file_name().into_string().unwrap()) {
            let Some(module) = name.strip_suffix(".py") else { continue };
            assert!(super::MODULES.iter().any(|(embedded, _)| *embedded == module), "{name}");
        }
    }
}
