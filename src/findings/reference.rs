//! Keeps the manual's reference of warnings current. `VLAPROF_TEST_UPDATE=1` writes it anew.

use strum::VariantArray;

use super::{Effect, WarningCode};

const INTRODUCTION: &str = "# Warnings

This page is generated from the program: `VLAPROF_TEST_UPDATE=1 cargo test --release --lib reference` writes it.

Some warnings turn a pass into inconclusive. A fail stays a fail, unless the table says otherwise.
`--accept CODE` overrules such a warning, and the report then says so.

| code | cause | effect | `--accept` |
|---|---|---|---|
";

fn effect_in_words(effects: &[Effect]) -> &'static str {
    match effects.iter().find(|&&effect| effect != Effect::Informs) {
        None => "",
        Some(Effect::VoidsMisses) => "turns a fail into inconclusive",
        Some(Effect::Fails) => "fails",
        Some(Effect::SplitsHistory) => "splits a history by host",
        Some(_) if effects.contains(&Effect::Informs) => "may prevent a pass",
        Some(_) => "prevents a pass",
    }
}

#[test]
fn the_reference_of_warnings_is_current() {
    let mut text = INTRODUCTION.to_owned();
    for code in WarningCode::VARIANTS {
        let accept = if code.can_be_accepted() { "yes" } else { "no" };
        text += &format!("| `{code}` |{} | {} | {accept} |\n", code.cause(), effect_in_words(code.effects()));
    }
    crate::assert_page_is_current("docs/reference/warnings.md", &text);
}
