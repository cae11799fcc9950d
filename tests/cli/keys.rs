//! Keys are planted in logs and settings, and looked for in everything that comes out.

use crate::support::{Ran, Scratch};

const VARIABLES: &str = include_str!("../fixtures/keys/variables.txt");
const LEAKY_TEXT: &str = include_str!("../fixtures/keys/text.txt").trim_ascii_end();
const EXPORTS: &str = "--junit junit.xml --comment comment.md";

fn plant(scratch: &mut Scratch) {
    let variables = VARIABLES.lines().map(|line| line.split_once('=').unwrap());
    scratch.variables.extend(variables.map(|(name, value)| (name, value.to_owned())));
}

/// `inputs` are the files that the test itself wrote.
#[track_caller]
fn assert_no_key(scratch: &Scratch, inputs: &[&str], printed: &[Ran]) {
    let files = scratch.files().into_iter().filter(|(name, _)| !inputs.contains(&name.as_str()));
    let mut texts: Vec<(String, String)> =
        files.map(|(name, bytes)| (name, String::from_utf8_lossy(&bytes).into())).collect();
    texts.extend(
        printed.iter().map(|ran| ("the terminal".to_owned(), format!("{}{}", ran.stdout, ran.stderr))),
    );
    for (place, text) in &texts {
        let leak = text.lines().find(|line| line.to_lowercase().contains("planted"));
        assert!(leak.is_none(), "{place}: {leak:.400?}");
    }
    assert!(texts.iter().any(|(_, text)| text.contains("[key")), "no text got through at all");
}

#[test]
fn nothing_that_is_quoted_from_a_log_has_a_key() {
    let printed_log = (0..90).map(|call| match call % 13 {
        7 => format!("ERROR request failed: {LEAKY_TEXT}\n"),
        9 if call < 60 => format!("{LEAKY_TEXT}\n"),
        _ => "inference took 21 ms\n".into(),
    });
    let row = |call: usize| if call == 5 { LEAKY_TEXT } else { "" };
    let table = (0..90).map(|call| format!("21,{},http://host/?token=plantedG\n", row(call)));
    let json = (0..90).map(|call| format!("{{\"e2e_ms\": 21, \"error\": {:?}}}\n", row(call)));
    for text in [
        printed_log.collect(),
        "e2e_ms,error,variant_id\n".to_owned() + &table.collect::<String>(),
        json.collect::<String>().replace("plantedA", r"\u0070lantedA"),
        format!("e2e_ms\n21\n{LEAKY_TEXT}\n"),
    ] {
        let mut scratch = Scratch::new();
        plant(&mut scratch);
        scratch.write("log", text);
        let printed = [
            scratch.run(&format!("check log {EXPORTS} --explain")),
            scratch.run("report log --out out --trace --json"),
            scratch.run(&format!("compare log log --out both {EXPORTS}")),
        ];
        assert_no_key(&scratch, &["log"], &printed);
    }
}

#[test]
fn a_password_that_is_an_ordinary_word_changes_no_verdict() {
    let mut scratch = Scratch::new();
    scratch.variables.push(("DB_PASSWORD", "timeout".into()));
    let rows = (0..100).map(|call| format!("20,{}", if call % 4 == 0 { "timeout" } else { "ok" }));
    assert_eq!(scratch.check("e2e_ms,status", rows, "")["verdict"], "fail");
}

#[test]
fn a_setting_with_credentials_is_refused_and_not_stored() {
    let scratch = Scratch::new();
    for command in ["run", "soak", "limit", "tune --try cameras=1"] {
        for flags in [
            "--model lerobot:https://me:plantedF@127.0.0.1/x",
            "--tokenizer https://127.0.0.1/t?token=plantedG",
        ] {
            let ran = scratch.run(&format!("{command} {flags}")).refuses(&["cannot contain"]);
            assert!(!ran.stderr.contains("planted") && scratch.files().is_empty(), "{command} {flags}");
        }
    }
}
