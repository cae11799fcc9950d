//! Devices against the budget, on a logarithmic axis.

use super::{
    BLUE, Chart, GREEN, GREY, ORANGE, PURPLE, Point, SKY, Scale, Series, Style, Subject, VERMILION, plain,
};
use crate::estimate::{DeviceEstimate, LatencyEstimate, RuntimeClass};
use crate::report::page::with_interval;
use crate::report::pages::estimate_title;

pub fn of_estimate(estimate: &LatencyEstimate) -> Option<Chart> {
    let devices = || estimate.devices.iter().zip((0..).map(f64::from));
    let point = |device: &DeviceEstimate, place: f64, ms: f64, range: Option<(f64, f64)>| Point {
        span: range.map(|(low_ms, high_ms)| (low_ms.log10(), high_ms.log10())),
        text: format!("{}: {} ms", device.name, with_interval(ms, range)),
        ..Point::at(place, ms.log10())
    };
    let floors = devices().filter_map(|(device, place)| Some(point(device, place, device.floor_ms?, None)));
    let mut series = vec![Series::new("floor", GREY, Style::Markers, floors)];
    for (class, color) in RuntimeClass::ALL.into_iter().zip([BLUE, GREEN, PURPLE]) {
        let ranges = devices().filter_map(|(device, place)| {
            let range = *device.expected?.get(class);
            Some(point(device, place, range.mid_ms, Some((range.low_ms, range.high_ms))))
        });
        series.push(Series::new(class.words().trim_start_matches("a "), color, Style::Markers, ranges));
    }
    for (label, color, is_alike) in
        [("published", ORANGE, true), ("published, other precision or model", SKY, false)]
    {
        let published = devices().flat_map(|(device, place)| {
            let own = device.published.iter().filter(move |latency| {
                (estimate.cameras.is_none() || latency.is_like(estimate.precision)) == is_alike
            });
            own.map(move |latency| point(device, place, latency.total_ms, None))
        });
        series.push(Series::new(label, color, Style::Dots, published));
    }
    let measured = devices().filter_map(|(device, place)| {
        Some(point(device, place, estimate.measured.as_ref()?.measured_ms, None))
    });
    series.push(Series::new("your measurement", VERMILION, Style::Markers, measured));
    series.push(Series::rule(
        format!("budget, {} ms", plain(estimate.budget_ms)),
        VERMILION,
        estimate.budget_ms.log10(),
    ));

    let label = |device: &DeviceEstimate| match device.fits {
        Some(false) => format!("{} (too small)", device.name),
        _ => device.name.clone(),
    };
    let y =
        Scale { ticks: logarithmic_ticks(&series), ..Scale::numbers("latency of a call (ms, logarithmic)") };
    let subject = Subject { text: estimate_title(estimate), caveats: "estimate".into() };
    Chart::new(
        "devices",
        "Estimated latency on each device",
        &subject,
        Scale::names(estimate.devices.iter().map(label)),
        y,
    )
    .captioned(
        "These are estimates, and not measurements. Each bar is an 80% range. A device may be fast enough \
             if its bar is left of the budget.",
    )
    .with(series)
}

/// At 1, 2 and 5 in each decade that the points cover. The decades come first, so that they stay where room is short.
fn logarithmic_ticks(series: &[Series]) -> Vec<(f64, String)> {
    let ends = |point: &Point| <[f64; 2]>::from(point.span.unwrap_or((point.y, point.y)));
    let places = || series.iter().flat_map(|series| &series.points).flat_map(ends);
    let (lowest, highest) = (places().fold(f64::MAX, f64::min), places().fold(f64::MIN, f64::max));
    let mut ticks = Vec::new();
    for factor in [1.0, 5.0, 2.0] {
        for decade in lowest.floor() as i32..=highest.ceil() as i32 {
            let ms: f64 = factor * 10f64.powi(decade);
            if (lowest - 0.2..highest + 0.2).contains(&ms.log10()) {
                ticks.push((ms.log10(), plain(ms)));
            }
        }
    }
    ticks
}
