//! The page of an estimate. It has no verdict, since nothing was measured.

use super::goal;
use crate::estimate::{
    DeviceEstimate, ExpectedLatency, LatencyEstimate, Outlook, PublishedLatency, RuntimeClass, Validation,
};
use crate::report::page::{Column, KeyFigure, Overview, Page, Table, Topic};
use crate::text::listed;
use crate::text::number::{counted, percent, plain};

/// With so few devices, the terminal has room for each published time with its source.
const MOST_DEVICES_IN_FULL: usize = 3;

pub fn estimate_page(estimate: &LatencyEstimate) -> Page {
    let has_ranges = estimate.devices.iter().any(|device| device.expected.is_some());
    let published: Vec<&PublishedLatency> =
        estimate.devices.iter().flat_map(|device| &device.published).collect();
    let (mut tables, mut findings, mut asides) = (Vec::new(), Vec::new(), Vec::new());
    if has_ranges {
        tables.extend([
            ranges_table(estimate),
            published_table(&published, true).detail(),
            sources_table(estimate).on(Topic::Method).detail(),
        ]);
        if estimate.devices.len() <= MOST_DEVICES_IN_FULL {
            findings.extend(published.iter().map(|latency| published_sentence(latency)));
        } else if !published.is_empty() {
            asides.push(
                "The report has the set-up and the source of each published time; --on NAME prints them."
                    .into(),
            );
        }
        findings.extend(reading_the_ranges(estimate));
    } else if published.is_empty() {
        findings.push(
            "Nothing is known of this model on these devices: no rated peak, and no published time.".into(),
        );
    } else {
        tables.push(published_table(&published, false));
    }
    findings.extend(estimate.measured.as_ref().map(|placement| placement.sentence.clone()));
    Page {
        title: estimate_title(estimate),
        headline: format!(
            "This is an estimate, and not a measurement. To measure, run this on the device: {}",
            estimate.measure_command
        ),
        notes: estimate.notes.clone(),
        findings,
        asides,
        tables,
        overview: overview(estimate),
        ..Page::default()
    }
}

fn overview(estimate: &LatencyEstimate) -> Overview {
    let likely = |name: &str, class: RuntimeClass| {
        let ranges: Vec<_> = estimate.devices.iter().filter_map(|device| device.expected).collect();
        let count = ranges.iter().filter(|own| own.get(class).outlook == Outlook::Likely).count();
        let value = (!ranges.is_empty()).then(|| format!("{count} of {}", counted(ranges.len(), "device")));
        KeyFigure::new(name, value, "likely to be fast enough")
    };
    let memory = estimate.needed_memory_gb.map(|gb| format!("{gb:.1} GB"));
    Overview {
        answer: "An estimate, and not a measurement".into(),
        evidence: Some(format!("To measure, run this on the device: {}", estimate.measure_command)),
        figures: vec![
            KeyFigure::budget(Some(estimate.budget_ms), "for a call"),
            KeyFigure::new("Memory needed", memory, "estimated"),
            likely("With eager PyTorch", RuntimeClass::Eager),
            likely("With a hand-tuned runtime", RuntimeClass::Tuned),
        ],
        ..Overview::default()
    }
}

pub(in crate::report) fn estimate_title(estimate: &LatencyEstimate) -> String {
    let counts = [
        (estimate.cameras, "camera"),
        (estimate.prompt_tokens, "prompt token"),
        (estimate.denoise_steps, "denoising step"),
    ];
    let mut parts = vec![estimate.model.clone()];
    parts.extend(estimate.cameras.map(|_| estimate.precision.to_string()));
    parts.extend(counts.into_iter().filter_map(|(count, noun)| Some(counted(count?, noun))));
    format!("Estimate for {}, at {}", parts.join(", "), goal(&estimate.control_loop))
}

/// Two digits are all that an estimate has.
fn rough(ms: f64) -> String {
    let scale = 10f64.powf(ms.log10().floor() - 1.0);
    plain((ms / scale).round() * scale)
}

fn ranges_table(estimate: &LatencyEstimate) -> Table {
    let range = |device: &DeviceEstimate, class: RuntimeClass| {
        let &ExpectedLatency { low_ms, high_ms, outlook, .. } = device.expected.as_ref()?.get(class);
        Some(format!("{}-{} {:10}", rough(low_ms), rough(high_ms), outlook))
    };
    let published = |device: &DeviceEstimate| {
        let alike: Vec<_> =
            device.published.iter().filter(|latency| latency.is_like(estimate.precision)).collect();
        let (shown, mark) =
            if alike.is_empty() { (device.published.iter().collect(), "*") } else { (alike, "") };
        match shown[..] {
            [] => None,
            [only] => Some(format!("{:.0}{mark}", only.total_ms)),
            [fastest, .., slowest] => Some(format!("{:.0}-{:.0}{mark}", fastest.total_ms, slowest.total_ms)),
        }
    };
    let fits = |device: &DeviceEstimate| {
        let word = match device.fits? {
            true if device.is_memory_tight => "tight",
            true => "yes",
            false => "no",
        };
        Some(word.to_owned())
    };
    let columns: &[Column<DeviceEstimate>] = &[
        ("device", &|device| Some(device.name.clone())),
        ("GB", &|device| device.memory_gb.map(plain)),
        ("fits", &fits),
        ("floor", &|device| device.floor_ms.map(plain)),
        ("eager PyTorch", &|device| range(device, RuntimeClass::Eager)),
        ("compiled", &|device| range(device, RuntimeClass::Compiled)),
        ("hand-tuned", &|device| range(device, RuntimeClass::Tuned)),
        ("published", &published),
    ];
    let title = format!(
        "Estimated latency of a call in ms (80% ranges), and the outlook for {} ms",
        plain(estimate.budget_ms)
    );
    let key =
        "The floor is the time at the device's rated peak speed. Published times are for other input sizes. Those \
         marked * are also for another precision or model."
            .into();
    Table { key, is_never_cut: true, ..Table::of(title, &estimate.devices, columns) }
}

fn reading_the_ranges(estimate: &LatencyEstimate) -> Vec<String> {
    let Validation { measurements, devices, median_error_factor, eager_median_error_factor, share_in_range } =
        estimate.validation;
    let mut sentences = Vec::from_iter(estimate.needed_memory_gb.map(|gb| {
        format!(
            "In {}, the model needs about {gb:.1} GB of memory. Loading it may take more.",
            estimate.precision
        )
    }));
    sentences.push(format!(
        "The estimates were tested against {measurements} published times from {devices} devices. Each device was \
         left out of the fit for its own test. The middle of a range was off by a factor of {median_error_factor:.2} \
         at the median ({eager_median_error_factor:.2} for eager PyTorch), and {} of the times were within their \
         range.",
        percent((100.0 * share_in_range).round() / 100.0)
    ));
    let lacking: Vec<&str> = estimate
        .devices
        .iter()
        .filter(|device| device.lacks_precision)
        .map(|device| device.name.as_str())
        .collect();
    if !lacking.is_empty() {
        sentences.push(format!(
            "These devices have no {} arithmetic, so their ranges are wider, and another --precision may be faster: \
             {}.",
            estimate.precision,
            listed(&lacking)
        ));
    }
    let is_widened = |class: &RuntimeClass| {
        estimate
            .devices
            .iter()
            .filter(|device| !device.lacks_precision)
            .filter_map(|device| device.expected)
            .any(|expected| expected.get(*class).is_widened)
    };
    let widened: Vec<&str> =
        RuntimeClass::ALL.into_iter().filter(is_widened).map(RuntimeClass::words).collect();
    if !widened.is_empty() {
        sentences.push(format!(
            "Some ranges could not be tested, because too few times are published for this model and precision. These \
             are made wider: {}.",
            widened.join(", ")
        ));
    }
    sentences
}

fn set_up(latency: &PublishedLatency) -> String {
    let counts = [
        (latency.cameras, "camera"),
        (latency.prompt_tokens, "prompt token"),
        (latency.chunk, "action"),
        (latency.denoise_steps, "denoising step"),
    ];
    let mut parts = vec![latency.runtime.clone()];
    parts.extend(latency.precision.map(|precision| precision.to_string()));
    parts.extend(counts.into_iter().filter_map(|(count, noun)| Some(counted(count?, noun))));
    parts.join(", ")
}

fn published_sentence(latency: &PublishedLatency) -> String {
    let PublishedLatency { device, total_ms, source, .. } = latency;
    format!("Published for the {device}: {} ms with {}. {source}", plain(*total_ms), set_up(latency))
}

fn published_table(published: &[&PublishedLatency], has_notes: bool) -> Table {
    let has_versions = published.iter().any(|latency| latency.model != published[0].model);
    let columns: &[Column<&PublishedLatency>] = &[
        ("device", &|latency| Some(latency.device.clone())),
        ("model", &|latency| has_versions.then(|| latency.model.clone())),
        ("ms", &|latency| Some(plain(latency.total_ms))),
        ("statistic", &|latency| latency.statistic.clone()),
        ("set-up", &|latency| Some(set_up(latency))),
        ("source", &|latency| Some(latency.source.clone())),
        ("notes", &|latency| latency.notes.clone().filter(|_| has_notes)),
    ];
    Table {
        is_never_cut: true,
        is_never_wrapped: true,
        ..Table::of("Published measurements", published, columns)
    }
}

fn sources_table(estimate: &LatencyEstimate) -> Table {
    let columns: &[Column<DeviceEstimate>] = &[
        ("device", &|device| Some(device.name.clone())),
        ("memory, GB", &|device| device.memory_gb.map(plain)),
        ("source", &|device| device.source.clone()),
    ];
    Table::of("The sources of the rated peaks", &estimate.devices, columns)
}
