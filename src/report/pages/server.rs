//! A server's link and its clients, in words.

use vlaprof_verdict::Verdict;

use crate::analysis::Summary;
use crate::analysis::server::Link;
use crate::report::page::{Column, Table};
use crate::soak::shared_server::{ClientSummary, SharedServer};
use crate::steps::ModelledLink;
use crate::text::number::{counted, floored, percent, plain, short};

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
        None => format!("{sent}. The rest of the call uses up the budget, so no link is fast enough."),
    }
}

/// ` over a modelled link (20 ms round trip, 50 Mbit/s)`.
pub fn over_link(link: ModelledLink) -> String {
    let parts = [
        link.rtt_ms.map(|ms| format!("{} ms round trip", plain(ms))),
        link.pings
            .zip(link.lost_pings)
            .map(|(pings, lost)| format!("{}, {lost} lost", counted(pings, "ping"))),
        link.mbit_per_sec.map(|mbit| format!("{} Mbit/s", plain(mbit))),
    ];
    format!(" over a modelled link ({})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn smaller_images(summary: &Summary) -> Option<String> {
    /// What JPEG usually leaves of a camera's raw frame.
    const JPEG_SHARE: f64 = 0.1;
    let link = summary.modelled_link.filter(|_| summary.verdict != Verdict::Pass)?;
    let (sending_ms, sent_bytes) = (short(link.sending_ms?), summary.link?.sent_bytes_per_call);
    let start = format!("Sending a request takes {sending_ms} ms on this link");
    let Some(bytes) = link.passing_bytes.filter(|&bytes| bytes > 0) else {
        return Some(format!(
            "{start}. Smaller images would save some of that, but the run would not pass even if sending took no time."
        ));
    };
    let share = bytes as f64 / sent_bytes as f64;
    let is_lerobot = summary.policy.as_ref().is_some_and(|policy| policy.lerobot.is_some());
    let flag = if is_lerobot { " (--inference.encoding=jpeg)" } else { "" };
    let with_jpeg = if share >= JPEG_SHARE {
        "which should be enough if it encodes quickly"
    } else {
        "which is not enough without smaller frames too"
    };
    Some(format!(
        "{start}. It would pass with requests of {} kB, which is {} of their size. That means raw frames with {} of \
         their width and height. JPEG{flag} usually shrinks a frame to about a tenth, {with_jpeg}.",
        floored(bytes as f64 / 1000.0),
        percent(share),
        percent(share.sqrt())
    ))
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
        ("verdict", &|row| Some(row.verdict.to_string())),
    ];
    Table::of(
        format!("By client; the other tables show client {}, the worst", shared.worst_client),
        &shared.by_client,
        columns,
    )
}
