//! What the device's limits say of a run.

use crate::analysis::roofline::StageLimit;
use crate::analysis::{Summary, VariantSummary};
use crate::findings::WarningCode;
use crate::measure::CpuCeiling;
use crate::report::page::{Column, Table, Topic};
use crate::steps::Field;
use crate::text::number::{counted, percent, short};

/// On a shared machine the probes themselves vary by about this factor.
const MARGIN: f64 = 1.5;

pub fn headroom(summary: &Summary, row: &VariantSummary) -> Option<String> {
    let (limits, least_ms, hz) =
        (summary.device_limits.as_ref()?, row.least_ms()?, summary.target_control_hz);
    let stages = summary.variants.iter().flat_map(|row| &row.roofline);
    let fastest = stages.max_by(|one, other| one.share_of_limit.total_cmp(&other.share_of_limit))?;
    if fastest.share_of_limit > 1.0 {
        return Some(format!(
            "The device's limit is wrong: {} ran at {} of it. So this run cannot say how fast other software could be.",
            fastest.stage,
            percent(fastest.share_of_limit)
        ));
    }
    let (factor, budget_ms) = (row.median(Field::E2eMs)? / least_ms, summary.budget_ms);
    let step = |about: &str| {
        format!("a call{} takes {about}{} ms", summary.place_of(&row.variant_id), short(least_ms))
    };
    let perfect = format!("a perfect runtime would be {factor:.1} times as fast");
    if limits.is_rated {
        let unreachable = format!("no runtime that does this work reaches {hz} Hz on it at this precision");
        let outlook = if least_ms > budget_ms { unreachable } else { perfect };
        return Some(format!("At this card's rated peaks, {}: {outlook}.", step("")));
    }
    let Some(ceiling) = &limits.cpu_ceiling else {
        let outlook = if least_ms > MARGIN * budget_ms {
            format!("this engine cannot reach {hz} Hz here at this precision, though another runtime may")
        } else if least_ms > budget_ms {
            format!("this engine would hardly reach {hz} Hz")
        } else {
            format!("this engine could be up to {factor:.1} times as fast")
        };
        let basis = "At the best rates that this engine's kernels showed on this device";
        return Some(format!("{basis}, {}: {outlook}.", step("about ")));
    };
    let outlook = match doubt(summary, ceiling) {
        Some(doubt) => format!("a perfect runtime would be {factor:.1} times as fast or more, since {doubt}"),
        None if least_ms > MARGIN * budget_ms => {
            format!("no software that does this work reaches {hz} Hz on this CPU at this precision")
        }
        None if least_ms > budget_ms => format!("any runtime would hardly reach {hz} Hz"),
        None => perfect,
    };
    let threads = counted(ceiling.threads, "thread");
    Some(format!("At this CPU's ceiling on {threads}, {}: {outlook}.", step("about ")))
}

/// Why the true ceiling may be higher.
fn doubt(summary: &Summary, ceiling: &CpuCeiling) -> Option<String> {
    if !ceiling.unprobed_units.is_empty() {
        Some(format!("{} could not be probed", ceiling.unprobed_units.join(" and ")))
    } else if summary.warnings.iter().any(|warning| warning.code == WarningCode::BusyMachine) {
        Some("other programs may have slowed the probes".into())
    } else {
        None
    }
}

pub fn table(summary: &Summary) -> Table {
    let rows = summary.variants.iter().flat_map(|row| row.roofline.iter().map(|stage| (row.name(), stage)));
    let rates = summary.device_limits.as_ref().map(|limits| {
        let basis = match &limits.cpu_ceiling {
            Some(ceiling) => {
                format!("the CPU's ceiling with {} on {}", ceiling.unit, counted(ceiling.threads, "thread"))
            }
            None if limits.is_rated => "the card's rated peaks".into(),
            None => "this engine's best rates on the device".into(),
        };
        format!(
            "{basis}, {} GFLOP/s and {} GB/s",
            short(limits.gemm_gflop_per_sec),
            short(limits.memory_gb_per_sec)
        )
    });
    let columns: &[Column<(String, &StageLimit)>] = &[
        ("variant", &|(name, _)| Some(name.clone())),
        ("stage", &|(_, stage)| Some(stage.stage.clone())),
        ("GFLOP", &|(_, stage)| Some(short(stage.gflop))),
        ("GB read", &|(_, stage)| Some(short(stage.gb))),
        ("least ms", &|(_, stage)| Some(short(stage.least_ms))),
        ("share of the limit", &|(_, stage)| Some(percent(stage.share_of_limit))),
        ("limited by", &|(_, stage)| Some(stage.bound_by.clone())),
    ];
    Table::of(
        format!("Each stage compared with {}", rates.unwrap_or_default()),
        &rows.collect::<Vec<_>>(),
        columns,
    )
    .on(Topic::Stages)
    .detail()
}
