//! A server's link and its clients, in words.

use crate::report::page::{Column, Table};
use crate::schema::{ClientSummary, Link, SharedServer};
use crate::text::number::{percent, short};

pub fn link_sentence(link: &Link) -> String {
    let sent = format!(
        "A call sends {} kB, which at this rate is {} Mbit/s",
        short(link.sent_bytes_per_call as f64 / 1000.0),
        short(link.steady_mbit_per_sec)
    );
    match link.needed_mbit_per_sec {
        Some(needed) => {
            format!(
                "{sent}. To send it within what is left of the budget, the link needs {} Mbit/s.",
                short(needed)
            )
        }
        None => format!("{sent}. The rest of a step uses up the budget, so no link is fast enough."),
    }
}

pub fn queue_sentence(shared: &SharedServer) -> Option<String> {
    let (queue, clients) = (short(shared.queue_ms?), shared.clients);
    let (round_trip, alone) = (short(shared.round_trip_ms?), short(shared.alone_round_trip_ms?));
    let start = format!(
        "With {clients} clients the median round trip is {round_trip} ms, against {alone} ms for one"
    );
    Some(match (shared.server_ms, shared.alone_server_ms, shared.network_ms) {
        (Some(server_ms), Some(alone_server_ms), Some(network_ms)) => format!(
            "{start}: {queue} ms of waiting behind the others, {} ms in the policy ({} alone), and {} ms of network.",
            short(server_ms),
            short(alone_server_ms),
            short(network_ms)
        ),
        _ => format!("{start}: the others add {queue} ms."),
    })
}

pub fn by_client(shared: &SharedServer) -> Table {
    let columns: &[Column<ClientSummary>] = &[
        ("client", &|row| Some(row.client.to_string())),
        ("calls due", &|row| Some(row.calls_due.to_string())),
        ("median ms", &|row| row.e2e_ms_pooled_p50.map(short)),
        ("due to done, p99 ms", &|row| row.response_ms_p99.map(short)),
        ("miss rate", &|row| Some(percent(row.miss_rate))),
        ("verdict", &|row| Some(row.verdict.name().into())),
    ];
    Table::of(format!("By client; the rest is of client {}", shared.worst_client), &shared.by_client, columns)
}
