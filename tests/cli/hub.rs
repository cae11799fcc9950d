//! Downloads, from a stand-in for the hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::models::assert_matches_upstream;
use crate::support::{Scratch, fixture};

const TOKEN: &str = "hf_granted";

/// Each request as its lines, joined and in lower case.
type Requests = Arc<Mutex<Vec<String>>>;

/// It serves the folders under `root`. A repository's owner says how it misbehaves.
struct Hub {
    root: PathBuf,
    requests: Requests,
}

impl Hub {
    fn answer(&self, mut stream: TcpStream) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
        let first_line = request.lines().next().unwrap();
        let earlier_tries =
            self.requests.lock().unwrap().iter().filter(|seen| seen.starts_with(first_line)).count();
        self.requests.lock().unwrap().push(request.clone());
        let (method, path) = (first_line.split(' ').next().unwrap(), first_line.split(' ').nth(1).unwrap());
        let parts: Vec<&str> = path.trim_start_matches("/api/models").splitn(6, '/').collect();
        let (owner, folder) = (parts[1], self.root.join(parts[2]));
        let file = match parts.get(5) {
            Some(name) => std::fs::read(folder.join(name)).ok(),
            None if owner == "mirror" => None,
            None => {
                let names = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
                let files: Vec<_> = names.map(|name| json!({"rfilename": name.to_str()})).collect();
                Some(json!({"siblings": files}).to_string().into())
            }
        };
        let is_download = method == "get" && path.ends_with("/model.safetensors");
        let (mut status, mut headers, mut body) = match (owner, file) {
            ("gated", _) if !request.contains(TOKEN) => {
                (401, "x-error-code: GatedRepo\r\n".into(), Vec::new())
            }
            ("unknown", _) => (401, "x-error-code: RepoNotFound\r\n".into(), Vec::new()),
            ("busy", _) if earlier_tries < 2 => {
                ([429, 408][earlier_tries], "retry-after: 0\r\n".into(), Vec::new())
            }
            ("limited", _) if earlier_tries == 0 && path.ends_with("/main/config.json") => {
                (429, "ratelimit: \"api\";r=0;t=2\r\nretry-after: 0\r\n".into(), Vec::new())
            }
            ("moved", _) => {
                let (own, path) = (stream.local_addr().unwrap(), path.replacen("moved", "gated", 1));
                (307, format!("location: http://{own}{path}\r\n"), Vec::new())
            }
            ("swamped", _) => (429, "retry-after: 0\r\n".into(), Vec::new()),
            ("flaky", _) if path.ends_with("/main/config.json") && earlier_tries == 0 => return,
            (_, None) => (404, String::new(), Vec::new()),
            (_, Some(bytes)) => {
                (200, format!("x-repo-commit: abc123\r\netag: \"{:x}\"\r\n", Sha256::digest(&bytes)), bytes)
            }
        };
        let range = request.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-'));
        if let Some(first) = range.filter(|_| owner != "rangeless") {
            headers += &format!("content-range: bytes {first}-{}/{}\r\n", body.len() - 1, body.len());
            (status, body) = (206, body.split_off(first.parse().unwrap()));
        }
        if owner == "damaged" && is_download {
            body[99_999] ^= 1;
        }
        let length = body.len();
        if ["flaky", "rangeless"].contains(&owner) && is_download && earlier_tries < 2 {
            body.truncate(100_000);
        }
        // A client may hang up as soon as it has read a redirect.
        let _ = write!(
            stream,
            "HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n"
        );
        let _ = stream.write_all(if method == "get" { &body } else { &[] });
    }
}

/// The fixtures are served as one repository, `ANY_OWNER/model`.
fn serve(fixtures: &[&str]) -> (Scratch, Requests) {
    let (listener, mut scratch) = (TcpListener::bind("127.0.0.1:0").unwrap(), Scratch::new());
    fixtures.iter().for_each(|name| scratch.copy(name, "served/model"));
    scratch.variables = vec![
        ("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap())),
        ("NO_PROXY", "127.0.0.1".into()),
        ("HF_HUB_OFFLINE", "0".into()),
    ];
    let hub = Hub { root: scratch.path("served"), requests: Requests::default() };
    let requests = hub.requests.clone();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| hub.answer(stream)));
    (scratch, requests)
}

fn downloads_of_weights(requests: &Requests) -> Vec<String> {
    let is_one = |request: &&String| request.starts_with("get") && request.contains("/model.safetensors ");
    requests.lock().unwrap().iter().filter(is_one).cloned().collect()
}

#[test]
fn a_model_is_downloaded_into_the_standard_cache() {
    Scratch::new().run("act --model owner/model").refuses(&["not in the cache", "HF_HUB_OFFLINE"]);
    let (mut scratch, _) = serve(&["smolvlm"]);
    scratch.run("act --model gated/model").refuses(&["is gated; accept", "HF_TOKEN"]);
    scratch.run("act --model unknown/model").refuses(&["not found"]);
    scratch.run("act --model damaged/model").refuses(&["model.safetensors", "arrived damaged"]);
    let first = scratch.run("act --model owner/model --json").exits(0);
    assert!(
        first.stderr.contains("Downloading model.safetensors")
            && first.json()["policy"]["revision"] == "abc123"
    );
    assert!(first.json()["policy"]["notes"][0].as_str().unwrap().contains("not trained to act"));
    assert_eq!(scratch.read("hub/hub/models--owner--model/refs/main"), "abc123");
    scratch.variables.push(("HF_HUB_OFFLINE", "1".into()));
    assert_matches_upstream(&scratch, "owner/model", &fixture("smolvlm"), "");
}

#[test]
fn a_cache_can_be_shared_and_is_not_written_again() {
    let (scratch, _) = serve(&["smolvlm"]);
    let metadata = |name: &str| scratch.path(name).metadata().unwrap();
    let written = || metadata("hub/hub/models--owner--model/refs/main").modified().unwrap();
    scratch.run("act --model owner/model").exits(0);
    let first_written = written();
    scratch.run("act --model owner/model").exits(0);
    assert_eq!(written(), first_written);
    let blob = metadata("hub/hub/models--owner--model/snapshots/abc123/model.safetensors");
    assert_eq!(blob.permissions().mode(), metadata("served/model/config.json").permissions().mode());
}

#[test]
fn a_dropped_connection_goes_on_where_it_stopped() {
    let (scratch, requests) = serve(&["smolvlm"]);
    assert_matches_upstream(&scratch, "flaky/model", &fixture("smolvlm"), "");
    let downloads = downloads_of_weights(&requests);
    assert!(downloads.len() == 3 && downloads[2].contains("range: bytes=200000-"), "{downloads:?}");
    assert_matches_upstream(&scratch, "rangeless/model", &fixture("smolvlm"), "");
}

#[test]
fn a_rate_limit_is_waited_out_but_not_for_ever() {
    let (scratch, _) = serve(&["smolvlm"]);
    assert!(scratch.run("act --model busy/model").exits(0).stderr.contains("429"));
    scratch.run("act --model swamped/model").refuses(&["HTTP 429", "later"]);
    let cache = |owner: &str| scratch.path(&format!("hub/hub/models--{owner}--model"));
    std::fs::rename(cache("busy"), cache("swamped")).unwrap();
    assert!(!scratch.run("act --model swamped/model").exits(0).stderr.contains("trying again"));
}

#[test]
fn older_variables_work_and_a_cached_gated_model_needs_no_token() {
    for (variable, value) in [("HF_TOKEN_PATH", "my-token"), ("HUGGING_FACE_HUB_TOKEN", TOKEN)] {
        let (mut scratch, _) = serve(&["smolvlm"]);
        scratch.write("my-token", format!("{TOKEN}\n"));
        scratch.variables.extend([("HUGGINGFACE_HUB_CACHE", "old-cache".into()), (variable, value.into())]);
        scratch.run("act --model gated/model").exits(0);
        assert!(scratch.path("old-cache/models--gated--model").is_dir());
        scratch.variables.pop();
        scratch.run("act --model gated/model").exits(0);
    }
}

#[test]
fn an_oft_head_of_any_step_is_found_on_the_hub() {
    let (mut scratch, _) = serve(&["openvla", "openvla-oft"]);
    for entry in std::fs::read_dir(scratch.path("served/model")).unwrap().map(Result::unwrap) {
        if let Some((part, _)) = entry.file_name().to_str().unwrap().split_once("--") {
            std::fs::rename(entry.path(), entry.path().with_file_name(format!("{part}--1234_checkpoint.pt")))
                .unwrap();
        }
    }
    let cases = scratch.path("served/model");
    assert_matches_upstream(&scratch, "owner/model", cases.to_str().unwrap(), "");
    scratch.variables.push(("HF_HUB_OFFLINE", "1".into()));
    assert_matches_upstream(&scratch, "owner/model", cases.to_str().unwrap(), "");
}

#[test]
fn an_openvla_that_cannot_be_listed_runs_and_does_not_pass() {
    let (mut scratch, _) = serve(&["openvla"]);
    for is_offline in ["0", "1"] {
        scratch.variables.push(("HF_HUB_OFFLINE", is_offline.into()));
        for (owner, verdict) in [("owner", "pass"), ("mirror", "inconclusive")] {
            let flags =
                "--lengths 8 --samples 8 --repeats 1 --target-hz 2 --fixed-inputs --max-miss-rate 90%";
            assert_eq!(
                scratch.run(&format!("run --model {owner}/model {flags} --json")).json()["verdict"],
                verdict
            );
        }
    }
}

#[test]
fn a_tokenizer_is_found_in_its_subfolder_and_is_tried_before_the_weights() {
    let (scratch, requests) = serve(&["pi05-finetune"]);
    scratch.run("act --model owner/model --tokenizer gated/tokenizer").refuses(&["gated/tokenizer is gated"]);
    assert!(downloads_of_weights(&requests).is_empty());
    assert_matches_upstream(&scratch, "owner/model", &fixture("pi05-finetune"), "");
}

#[test]
fn the_hubs_own_rate_limit_header_comes_first() {
    let (scratch, _) = serve(&["smolvlm"]);
    assert!(scratch.run("act --model limited/model").exits(0).stderr.contains("trying again in 2 s"));
}

#[test]
fn a_redirect_on_the_same_host_keeps_the_token_and_an_old_login_is_named() {
    let (mut scratch, _) = serve(&["smolvlm"]);
    scratch.variables.push(("HF_TOKEN", "hf_oauth_old".into()));
    scratch.run("act --model moved/model").refuses(&["expired", "hf auth login"]);
    scratch.variables.push(("HF_TOKEN", TOKEN.into()));
    scratch.run("act --model moved/model").exits(0);
}

#[test]
fn a_cache_path_is_expanded_and_either_offline_variable_counts() {
    let (mut scratch, _) = serve(&["smolvlm"]);
    let home = scratch.path("home").display().to_string();
    scratch.variables.extend([("HOME", home), ("DISK", "ssd".into()), ("HF_HOME", "~/$DISK".into())]);
    scratch.run("act --model owner/model").exits(0);
    assert!(scratch.path("home/ssd/hub/models--owner--model").is_dir());
    scratch.variables.extend([("HF_HUB_OFFLINE", String::new()), ("TRANSFORMERS_OFFLINE", "1".into())]);
    scratch.run("act --model other/model").refuses(&["TRANSFORMERS_OFFLINE"]);
}
