//! Downloads, from a stand-in for the hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use sha2::{Digest, Sha256};

use crate::models::assert_matches_upstream;
use crate::support::*;

fn answer(mut stream: TcpStream) {
    let lines: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let parts: Vec<&str> = lines[0].split([' ', '/']).collect();
    let (repository, file) = (parts[3], std::fs::read(fixture(&format!("smolvlm/{}", parts[6]))));
    let (status, headers, mut body) = match (repository, file) {
        ("gated", _) => (401, "x-error-code: GatedRepo\r\n".into(), Vec::new()),
        ("unknown", _) => (401, "x-error-code: RepoNotFound\r\n".into(), Vec::new()),
        (_, Err(_)) => (404, String::new(), Vec::new()),
        (_, Ok(bytes)) => {
            (200, format!("x-repo-commit: abc123\r\netag: \"{:x}\"\r\n", Sha256::digest(&bytes)), bytes)
        }
    };
    if repository == "damaged" && body.len() > 100_000 {
        body[99_999] ^= 1;
    }
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    )
    .unwrap();
    stream.write_all(if parts[0] == "GET" { &body } else { &[] }).unwrap();
}

#[test]
fn a_model_is_downloaded_into_the_standard_cache() {
    let (listener, mut scratch) = (TcpListener::bind("127.0.0.1:0").unwrap(), Scratch::new());
    scratch.run("act --model owner/model").refuses(&["not in the cache", "HF_HUB_OFFLINE"]);
    scratch.variables = vec![
        ("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap())),
        ("NO_PROXY", "127.0.0.1".into()),
        ("HF_HUB_OFFLINE", "0".into()),
    ];
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    scratch.run("act --model owner/gated").refuses(&["gated", "HF_TOKEN"]);
    scratch.run("act --model owner/unknown").refuses(&["not found"]);
    scratch.run("act --model owner/damaged").refuses(&["model.safetensors", "damaged"]);
    let first = scratch.run("act --model owner/model --json").exits(0);
    assert!(
        first.stderr.contains("Downloading model.safetensors")
            && first.json()["policy"]["revision"] == "abc123"
    );
    assert!(first.json()["policy"]["notes"][0].as_str().unwrap().contains("not trained to act"));
    assert_eq!(scratch.read("hub/hub/models--owner--model/refs/main"), "abc123");
    assert!(scratch.path("hub/hub/models--owner--model/snapshots/abc123/config.json").is_file());
    scratch.variables.push(("HF_HUB_OFFLINE", "1".into()));
    assert_matches_upstream(&scratch, "owner/model", &fixture("smolvlm"), "");
}
