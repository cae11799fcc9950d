//! The manual's links, and how much the terminal prints.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::Scratch;

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["guides", "reference", "internals"]
        .into_iter()
        .flat_map(|part| root.join("docs").join(part).read_dir().unwrap());
    let pages = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    pages.chain([root.join("README.md")]).collect()
}

/// As GitHub names a heading.
fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches('#')
        .trim()
        .chars()
        .filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_of_the_manual_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_sweep_of_eight_lengths_prints_at_most_30_lines_unless_it_is_verbose() {
    let scratch = Scratch::new();
    let ran = scratch.run("run --samples 6 --repeats 1 --target-hz 1 --out run").exits(0);
    // Whether the machine is busy or drifts depends on the other tests.
    let is_steady = |line: &&str| !line.starts_with("warning") && !line.contains("[busy_machine]");
    assert!(
        ran.stdout.lines().chain(ran.stderr.lines()).filter(is_steady).count() <= 27,
        "{}{}",
        ran.stderr,
        ran.stdout
    );
    for words in
        ["128 tokens", "Where the time goes", "100 more tokens", "Next: measure again without --samples"]
    {
        assert!(ran.stdout.contains(words), "{words}: {}", ran.stdout);
    }
    assert!(
        !ran.stdout.contains("host_to_device")
            && scratch.run("report run --verbose").stdout.contains("host_to_device")
    );
}

#[test]
fn the_short_help_fits_a_screen_and_the_long_one_has_the_rest() {
    let [short, long] =
        ["-h", "--help"].map(|flag| Scratch::new().run(&format!("run {flag}")).exits(0).stdout);
    assert!(
        short.lines().count() <= 48 && short.contains("--inference-type") && !short.contains("--bootstrap"),
        "{short}"
    );
    assert!(long.contains("--bootstrap"));
}
