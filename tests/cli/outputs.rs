//! What goes to browsers, spreadsheets, terminals and other tools.

use std::process::{Command, Stdio};

use crate::support::{Scratch, TINY, assert_near, can_run, finish, fixture, items, read_json};

pub fn with_hostile_names() -> Scratch {
    let scratch = Scratch::new();
    let names = ["<script>document.title='x'</script>", "=1+1|[a](b)\u{1b}[2J", "../../../escape"];
    let row = |row: usize| {
        format!(
            "{},\"{}\",{},{},{}\n",
            row / 3,
            names[row % 3],
            5 + row,
            20 + 9 * row,
            if row == 4 { "<img src=x>" } else { "" }
        )
    };
    scratch.write(
        "times.csv",
        format!("sample_id,variant_id,decode_ms,e2e_ms,error\n{}", (0..24).map(row).collect::<String>()),
    );
    scratch
}

#[test]
fn users_text_stays_text() {
    let scratch = with_hostile_names();
    let ran = scratch.run("report times.csv --out out").exits(0);
    scratch.run("check times.csv --junit out/junit.xml").exits(1);
    assert!(!(ran.stdout + &ran.stderr).contains('\u{1b}'));
    for name in ["reports/report.html", "reports/report.md", "plots/stages.svg", "junit.xml"] {
        let text = scratch.read(&format!("out/{name}"));
        assert!(
            text.contains("&lt;script&gt;")
                && !text.contains("<script")
                && !text.contains("<img")
                && !text.contains('\u{1b}'),
            "{name}"
        );
    }
    assert!(!scratch.read("out/reports/report.md").contains("|[a](b)"));
    for name in ["summary", "per_sample"] {
        assert!(
            scratch
                .table(&format!("out/reports/{name}.csv"))
                .iter()
                .any(|row| row["variant_id"].starts_with("'=1+1"))
        );
    }
}

/// The page has no script and allows none, so a second page frames it and reads its layout.
fn layout_in_chromium(scratch: &Scratch, [width, height]: [u32; 2], answers: &str) -> String {
    let script = format!(
        "const page = this.contentDocument, all = css => [...page.querySelectorAll(css)], \
         box = item => item.getBoundingClientRect(); document.body.textContent = [{answers}].join()"
    );
    let frame =
        format!("<iframe width={width} height={height} src=out/reports/report.html onload=\"{script}\">");
    scratch.write("frame.html", frame + "</iframe>");
    let flags = "--headless --no-sandbox --disable-gpu --allow-file-access-from-files \
         --disable-background-networking --user-data-dir=profile --dump-dom";
    let mut chromium = Command::new("chromium");
    chromium
        .args(flags.split(' '))
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .arg(scratch.path("frame.html"))
        .current_dir(scratch.path(""));
    finish(&mut chromium).stdout
}

#[test]
fn the_page_fits_a_phone_in_chromium() {
    if !can_run("chromium", &["--version"]) {
        return;
    }
    let scratch = with_hostile_names();
    scratch.run("report times.csv --out out").exits(0);
    let answers = "page.documentElement.scrollWidth <= 390, all('.badge')[0].textContent, \
                   all('svg circle title').length > 9, all('script, img, link').length, \
                   all('svg').every(svg => !svg.clientWidth || svg.clientWidth > 0.8 * svg.viewBox.baseVal.width)";
    let shown = layout_in_chromium(&scratch, [390, 844], answers);
    assert!(shown.contains("true,FAIL,true,0,true"), "{shown}");
    scratch.run("report @format-1/sweep --out out").exits(0);
    let in_sight = "all('#latency th').filter(cell => box(cell).right <= 390).map(cell => cell.textContent)";
    let shown = layout_in_chromium(&scratch, [390, 844], in_sight);
    assert!(shown.contains("variant,verdict,median,p95"), "{shown}");
}

#[test]
fn the_first_screen_has_the_answer_and_two_plots_side_by_side() {
    if !can_run("chromium", &["--version"]) {
        return;
    }
    let scratch = Scratch::new();
    scratch.run("report @format-1/sweep --out out --target-hz 100").exits(0);
    let answers = "all('h1, .figures div, .advice, figure').filter(item => box(item).bottom <= 900).length, \
                   box(all('figure')[0]).top == box(all('figure')[1]).top, all('figure h3').slice(0, 2).map(title => title.textContent), \
                   all('nav a').every(link => page.getElementById(link.hash.slice(1)))";
    let shown = layout_in_chromium(&scratch, [1280, 900], answers);
    assert!(shown.contains("8,true,End-to-end latency,Where the time goes,true"), "{shown}");
}

#[test]
fn a_page_of_the_most_variants_is_small_enough_to_send() {
    let scratch = Scratch::new();
    let header =
        "sample_id,variant_id,L_instr,tokenize_ms,prefill_ms,vision_ms,decode_ms,e2e_ms,peak_host_memory_mb";
    let row = |row: usize| {
        let (sample, length, noise) = (row / 4096, row % 4096 + 1, row * 7919 % 13);
        let prefill_ms = 300 + length / 10 + noise;
        format!("{sample},L{length:04},{length},1,{prefill_ms},200,20,{},{}\n", prefill_ms + 21, 900 + noise)
    };
    scratch.write("times.csv", format!("{header}\n{}", (0..6 * 4096).map(row).collect::<String>()));
    scratch.run("report times.csv --out out --bootstrap 40").exits(0);
    let page = scratch.read("out/reports/report.html");
    assert!(page.len() < 5_000_000 && page.contains("<td>4096 tokens</td>"), "{}", page.len());
}

#[test]
fn a_report_names_lengths_in_words_and_leaves_out_a_flat_plot() {
    let scratch = Scratch::new();
    scratch.run("report @format-1/sweep --out out").exits(0);
    let page = scratch.read("out/reports/report.html");
    assert!(page.contains("<td>16 tokens</td>") && !page.contains("L016") && !page.contains("L_input"));
    assert_eq!(page.matches("<figure>").count(), page.matches(".</figcaption>").count());
    // The KV cache grows from 1.11 to 1.14 MiB.
    assert!(!page.contains("Memory of a call") && scratch.path("out/plots/memory.svg").exists());
}

#[test]
fn the_reports_command_repeats_the_run() {
    let scratch = Scratch::new();
    scratch.run(&format!("run {TINY} --target-hz 7 --precision int8 --out first")).exits(0);
    let page = scratch.read("first/reports/report.html");
    let command = page.split_once("<pre>vlaprof ").unwrap().1.split_once("</pre>").unwrap().0;
    let command = command.replace("<span class=\"flag\">", "").replace("</span>", "");
    scratch.run(&format!("{command} --out second")).exits(0);
    let settings = |folder: &str| read_json(scratch.path(&format!("{folder}/run.json")))["settings"].clone();
    assert_eq!(settings("first"), settings("second"));
}

#[test]
fn a_comparison_links_to_each_report_and_keeps_the_colours_of_its_stages() {
    let scratch = Scratch::new();
    for name in ["a#1", "b"] {
        scratch.copy("format-1/sweep", name);
        scratch.run(&format!("report {name}")).exits(0);
    }
    scratch.run("compare a#1 b --out far/away").exits(0);
    assert!(
        scratch.read("far/away/reports/report.html").contains("href=\"../../../a%231/reports/report.html\"")
    );
    let color_of = |file: &str, stage: &str| {
        let plot = scratch.read(file);
        let labels =
            regex::Regex::new(r">\n(prefill without vision|vision|decode|image_preprocess)\n<").unwrap();
        let place = labels.captures_iter(&plot).position(|found| &found[1] == stage).unwrap();
        let blocks = regex::Regex::new(r#"<rect [^>]*opacity="1" fill="(#\w+)""#).unwrap();
        let mut colors =
            blocks.captures_iter(&plot).map(|found| found[1].to_owned()).filter(|color| color != "#FFFFFF");
        colors.nth(place).unwrap()
    };
    for stage in ["prefill without vision", "decode"] {
        assert_eq!(color_of("b/plots/stages.svg", stage), color_of("far/away/plots/latency.svg", stage));
    }
}

#[test]
fn a_models_prompt_limit_is_told_once() {
    let ran = Scratch::new().run(&format!("run --model @smolvla {TINY}")).exits(0);
    let told = ran.stdout + &ran.stderr;
    assert_eq!(told.lines().filter(|line| line.contains("flat")).count(), 1, "{told}");
    assert!(told.contains("--padding none"));
    let flags = "--padding none --lengths 8,64 --samples 1 --repeats 1 --warmup 0";
    let ran = Scratch::new().run(&format!("run --model @smolvla {flags}")).exits(0);
    assert!(ran.stderr.contains("--max-prompt-tokens") && !ran.stdout.contains("truncated at"));
}

#[test]
fn a_trace_and_parquet_hold_every_step() {
    let scratch = Scratch::new();
    scratch.run("report @format-1/sweep --out out --trace --parquet").exits(0);
    let (trace, rows) = (
        read_json(scratch.path("out/reports/trace.json")),
        scratch.table(&fixture("format-1/sweep/samples.csv")),
    );
    let slices =
        |name: &'static str| items(&trace["traceEvents"]).iter().filter(move |event| event["name"] == name);
    assert_eq!(slices("prefill").count(), rows.len());
    slices("prefill").zip(&rows).for_each(|(slice, row)| {
        assert_near(&slice["dur"], 1000.0 * row["prefill_ms"].parse::<f64>().unwrap(), 1e-3)
    });
    let variants =
        |path: &str| scratch.run(&format!("check {path} --json")).json()["variants"][1]["e2e_ms_p95"].clone();
    assert_eq!(variants("out/reports/samples.parquet"), variants("@format-1/sweep"));
}

#[test]
fn junit_has_a_case_for_each_variant() {
    let scratch = Scratch::new();
    scratch.run("check @statistics/steps.csv --junit results/junit.xml").exits(1);
    scratch.copy("format-1/sweep", "run");
    scratch.run("check run --junit run/samples.csv").refuses(&["overwrite"]);
    let xml = scratch.read("results/junit.xml");
    assert!(
        ["<testcase ", "<failure ", "<error "].map(|tag| xml.matches(tag).count()) == [3, 1, 2]
            && xml.contains("errors=\"2\""),
        "{xml}"
    );
}

#[test]
fn every_command_has_examples_and_completions() {
    let scratch = Scratch::new();
    let completions = scratch.run("completions bash").exits(0).stdout;
    for command in [
        "run",
        "report",
        "check",
        "limit",
        "tune",
        "record",
        "compare",
        "soak",
        "act",
        "models",
        "devices",
        "init",
        "schema",
        "completions",
    ] {
        assert!(
            scratch.run(&format!("{command} --help")).exits(0).stdout.contains("Examples:")
                && completions.contains(&format!("vlaprof,{command})"))
        );
    }
    assert_eq!(scratch.run("devices --json").exits(0).json()["devices"][0]["available"], true);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let scratch = Scratch::new();
    let mut command = scratch.command("check @statistics/steps.csv --json");
    assert_eq!(
        command.stdout(writer.try_clone().unwrap()).stderr(Stdio::from(writer)).status().unwrap().code(),
        Some(1)
    );
}
