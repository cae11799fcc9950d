//! Keys are planted through every entrance, and looked for in everything that comes out.

use crate::python::with_policy;
use crate::support::*;

const VARIABLES: [(&str, &str); 6] = [
    ("VLAPROF_API_KEY", "plantedA-1"),
    ("HF_TOKEN", "plantedB_2"),
    ("HUGGING_FACE_HUB_TOKEN", "plantedC3"),
    ("AWS_SECRET_ACCESS_KEY", "plantedD/4+x"),
    ("db_password", "plantedE5"),
    ("OPENAI_KEY2", "plantedL6"),
];
const LEAKY_TEXT: &str = "refused plantedA-1 plantedB_2 plantedC3 plantedD/4+x plantedE5 https://me:plantedF@host/act \
                          plantedD%2F4%2Bx plantedL6 https://me:a/plantedM@host/#access_token=plantedN \
                          plantedD%2F4%2Bx plantedL6 https://me:a/plantedM@host/#access_token=plantedN \
                          /act?token=plantedG&sig=plantedH Bearer plantedI.9 hf_plantedJabcdefghijklmnopqrstuvwxyz";
const EXPORTS: &str = "--junit junit.xml --comment comment.md";

fn plant(scratch: &mut Scratch) {
    scratch.variables.extend(VARIABLES.map(|(name, value)| (name, value.to_owned())));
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
fn a_python_policys_errors_prints_and_stages_lose_their_keys() {
    let source = format!(
        "os.environ['LATE_TOKEN'] = 'plantedK'
def infer(observation):
    global calls
    calls += 1
    with vlaprof.stage('https://me:plantedF@host'):
        print({LEAKY_TEXT:?})
    if calls == 4:
        raise ValueError({LEAKY_TEXT:?} + ' plantedK')
    if calls == 6 and not os.path.exists('died'):
        open('died', 'w'); os._exit(1)
    return [0]"
    );
    let Some((mut scratch, model)) = with_policy(&source) else { return };
    plant(&mut scratch);
    scratch.write("broken.py", format!("raise ValueError({LEAKY_TEXT:?})"));
    let python = model.split_once(' ').unwrap().1;
    scratch.write(
        "two.toml",
        "model = 'python:policy.py'\nrounds = 1\n[scenario.a]\n[scenario.b]\nmodel = 'python:broken.py'",
    );
    let printed = [
        scratch.run(&format!("run {model} {TINY} --out run --verbose")).exits(0),
        scratch.run(&format!("check run {EXPORTS} --json")),
        scratch.run("report run --trace --latex").exits(0),
        scratch.run(&format!("run two.toml {python} {TINY} --out study")),
        scratch.run(&format!("act --model python:broken.py {python}")).exits(2),
    ];
    assert_no_key(&scratch, &["policy.py", "broken.py"], &printed);
}

#[test]
fn a_recording_stores_no_key() {
    let scratch = Scratch::new();
    let source = format!(
        "
with vlaprof.record('loop', 50) as loop:
    ticks(loop, 20)
    for padding in (0, 465):
        try:
            with loop.tick(), vlaprof.stage('get /act?token=plantedG'):
                raise ValueError('x' * padding + ' ' + {LEAKY_TEXT:?})
        except ValueError:
            pass
    loop.fail_tick({LEAKY_TEXT:?})
    loop.action([{LEAKY_TEXT:?}])
    ticks(loop, 20)"
    );
    let Some(mut command) = crate::recorder::python(&scratch, &source) else { return };
    let recorded = finish(command.envs(VARIABLES)).exits(0);
    // The report is made without the variables, so the recorder alone must have removed the keys.
    let printed =
        [recorded, scratch.run("report loop").exits(0), scratch.run(&format!("check loop {EXPORTS}"))];
    assert_no_key(&scratch, &["robot.py"], &printed);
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
