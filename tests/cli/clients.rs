//! Several robots on one server, which serves one call at a time.

use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::servers::{Server, start};
use crate::support::{Scratch, assert_near, items, number, read_json, wait_until};

/// Few calls settle a verdict, with so many misses allowed.
const BRIEF: &str = "--lengths 8 --warmup 1 --fixed-inputs --max-miss-rate 50%";

/// openpi's own server, whose calls take `delay_s`.
fn openpi_server(delay_s: f64) -> (Scratch, Server) {
    let mut scratch = Scratch::new();
    scratch.variables.push(("SERVER_DELAY_S", delay_s.to_string()));
    let server = start(&mut scratch, "openpi", "none", &[]);
    (scratch, server)
}

/// Starts a server on openpi's protocol, and returns the flag that names it. It answers at once until it has more
/// than `capacity` clients, and then takes `delay` for each call. So its clients decide a verdict, not the machine.
fn server_for(capacity: usize, delay: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let model = format!("--model openpi:ws://{}", listener.local_addr().unwrap());
    let (clients, turn) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(())));
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (clients, turn) = (clients.clone(), turn.clone());
            std::thread::spawn(move || {
                let mut socket = tungstenite::accept(stream.unwrap()).unwrap();
                clients.fetch_add(1, SeqCst);
                socket.send(packed(vec![])).unwrap();
                while socket.read().is_ok_and(|request| request.is_binary()) {
                    if clients.load(SeqCst) > capacity {
                        let _turn = turn.lock().unwrap();
                        std::thread::sleep(delay);
                    }
                    let _ = socket.send(packed(vec![("actions".into(), vec![rmpv::Value::F64(0.0)].into())]));
                }
                clients.fetch_sub(1, SeqCst);
            });
        }
    });
    model
}

fn packed(entries: Vec<(rmpv::Value, rmpv::Value)>) -> tungstenite::Message {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &entries.into()).unwrap();
    bytes.into()
}

#[test]
fn an_overloaded_server_fails_and_its_queue_is_not_called_network() {
    // Five clients at 2 Hz ask for twice what it can give.
    let (scratch, server) = openpi_server(0.2);
    let soak = format!("soak {} {BRIEF} --target-hz 2 --clients 5 --duration 6s --out soak", server.model);
    let page = scratch.run(&soak).exits(1).stdout;
    assert!(page.contains("behind the others"), "{page}");
    let found = scratch.run("check soak --json").exits(1).json();
    let shared = &found["shared_server"];
    assert_eq!(items(&shared["by_client"]).len(), 5);
    // The network's time is what one client alone spends outside the server, however slow this machine is.
    let alone = scratch.run("check soak/alone --json").json();
    assert_near(&shared["network_ms"], number(&alone["variants"][0]["transport_ms_median"]), 1e-3);
    assert!(number(&shared["queue_ms"]) + number(&shared["network_ms"]) > 400.0, "{shared}");

    // Two frames of 224 x 224 x 3, and little else.
    let bytes = number(&found["link"]["sent_bytes_per_call"]);
    assert!((301_056.0..302_000.0).contains(&bytes));
    assert_near(&found["link"]["steady_mbit_per_sec"], 5.0 * 2.0 * 8.0 * bytes / 1e6, 1e-9);
    scratch.run(&soak).refuses(&["already contains"]);
    scratch.run("report soak --trace").refuses(&["several clients"]);
}

#[test]
fn the_search_finds_the_most_clients() {
    let (scratch, model) = (Scratch::new(), server_for(2, Duration::from_millis(300)));
    let search =
        format!("limit {model} {BRIEF} --target-hz 2 --clients 2,4 --duration 10s --out search --json");
    let found = scratch.run(&search).exits(0).json();
    assert_eq!((&found["max_passing_value"], &found["min_failing_value"]), (&2.into(), &3.into()), "{found}");
    assert_eq!(found["max_passing_length"], Value::Null);
}

#[test]
fn clients_collide_unless_they_are_staggered() {
    let (scratch, model) = (Scratch::new(), server_for(1, Duration::from_millis(900)));
    // The server takes 900 ms of the budget of 1750 ms, so only a call that waits behind another misses.
    let soak = format!(
        "soak {model} --lengths 8 --warmup 1 --target-hz 0.5 --overhead-ms 250 --clients 2 --duration 8s --json"
    );
    assert!(number(&scratch.run(&soak).json()["miss_rate"]) >= 0.5);
    assert!(number(&scratch.run(&format!("{soak} --stagger")).json()["miss_rate"]) < 0.5);
    scratch.run("soak --stagger").refuses(&["--clients"]);
}

#[test]
fn the_worst_client_decides() {
    let scratch = Scratch::new();
    let header = "step,phase,status,error,sample_id,variant_id,scheduled_ms,start_ms,e2e_ms";
    let rows = |ms: f64| -> Vec<String> {
        (0..100).map(|call| format!("{call},measure,ok,,{call},L016,{0},{0},{ms}", 100 * call)).collect()
    };
    for (name, ms) in [("alone", 40.0), ("client-1", 40.0), ("client-2", 140.0), ("client-3", 40.0)] {
        scratch.forge_run(
            "soak",
            &format!("soak/{name}"),
            serde_json::json!({"lengths": 16}),
            header,
            &rows(ms),
        );
    }
    scratch.write("soak/clients.json", r#"{"clients": 3}"#);
    assert_eq!(scratch.run("check soak --json").exits(1).json()["shared_server"]["worst_client"], 2);
    scratch.run("check soak/client-1").exits(0);
    std::fs::remove_dir_all(scratch.path("soak/client-2")).unwrap();
    scratch.run("check soak").refuses(&["client-2"]);
}

#[test]
fn a_load_lighter_than_lerobots_own_is_no_pass() {
    let header = "step,phase,status,error,sample_id,variant_id,scheduled_ms,start_ms,e2e_ms";
    // With 200 ms calls it asks 21 ticks ahead, whatever the setting.
    for (refill_s, interval_ms, exit) in [(0.03, 460, 3), (0.21, 280, 0)] {
        let scratch = Scratch::new();
        let settings = serde_json::json!({"lengths": 16, "mode": "lerobot", "chunk": 50, "target_hz": 100, "refill_s": refill_s});
        let rows: Vec<String> = (0..100)
            .map(|call| format!("{call},measure,ok,,{call},L016,{0},{0},200", interval_ms * call))
            .collect();
        scratch.forge_run("soak", "client", settings, header, &rows);
        let mut manifest = read_json(scratch.path("client/run.json"));
        manifest["soak"]["shares_its_server"] = true.into();
        scratch.write("client/run.json", manifest.to_string());
        scratch.run("check client").exits(exit);
    }
}

#[test]
fn a_search_keeps_what_it_found_before_the_server_died() {
    let (scratch, mut server) = openpi_server(0.0);
    let flags =
        format!("limit {} {BRIEF} --target-hz 2 --clients 1,4 --duration 4s --out search", server.model);
    let search = scratch.command(&flags).spawn().unwrap();
    wait_until(|| scratch.read_so_far("search/clients-4/alone/samples.csv").contains("measure"));
    server.process.kill().unwrap();
    assert_eq!(search.wait_with_output().unwrap().status.code(), Some(2));
    assert_eq!(read_json(scratch.path("search/limit.json"))["max_passing_value"], 1);
}

#[test]
fn losing_the_server_stops_every_client() {
    let (scratch, mut server) = openpi_server(0.0);
    let flags = format!("soak {} {BRIEF} --target-hz 2 --clients 2 --duration 1h --out soak", server.model);
    let soak = scratch.command(&flags).spawn().unwrap();
    let has_measured =
        |client| scratch.read_so_far(&format!("soak/client-{client}/samples.csv")).contains("measure");
    wait_until(|| has_measured(1) && has_measured(2));
    server.process.kill().unwrap();
    assert_eq!(soak.wait_with_output().unwrap().status.code(), Some(2));
    scratch.run("check soak").exits(3);
}

#[test]
fn clients_need_a_server_and_a_usable_number() {
    let scratch = Scratch::new();
    scratch.run("soak --clients 2").refuses(&["needs a server"]);
    scratch.run("limit --clients 1,4").refuses(&["needs a server"]);
    scratch.run("soak --clients 0").refuses(&["from 1 to"]);
    scratch.run("soak --clients 1,4").refuses(&["one number"]);
    scratch.write("sweep.toml", "clients = 4");
    scratch.run("run sweep.toml").refuses(&["does not use clients"]);
}
