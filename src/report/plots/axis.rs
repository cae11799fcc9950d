//! An axis for plotters to draw: with ticks of our own, and a break before a far budget or a spike.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use super::{Chart, Point, Scale, Style};
use crate::text::number::short;

/// The share of an axis that lies beyond its break.
const BEYOND_BREAK: f64 = 0.14;
/// The values there stand from this far into that part, clear of the zigzag, to this far.
const NEAR_SHARE: f64 = 0.25;
const FAR_SHARE: f64 = 0.6;

#[derive(Clone)]
pub struct Axis {
    /// From its start to its end, without what lies beyond a break.
    range: Range<f64>,
    far_value: Option<f64>,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn x_of(chart: &Chart, most_ticks: usize) -> Self {
        let series = || chart.series.iter().filter(|series| !series.style.is_rule());
        let bars = series().find(|series| series.style == Style::Bars);
        let bar_room = bars.map_or(0.0, |bars| smallest_gap(bars.points.iter().map(|point| point.x)));
        let margin = 0.6 * if chart.x.has_names { 1.0 } else { bar_room };
        let mut range =
            extent(series().flat_map(|series| &series.points).map(|point| point.x), &chart.x, margin);
        let ticks = ticks(&chart.x, &range, most_ticks);
        // Names are read from the top.
        if chart.x.has_names {
            range = range.end..range.start;
        }
        Self { range, far_value: None, ticks }
    }

    pub fn y_of(chart: &Chart, most_ticks: usize) -> Self {
        let values = |point: &Point| {
            let (low, high) = point.span.unwrap_or((point.y, point.y));
            [low, point.y, high]
        };
        let (budgets, others): (Vec<_>, Vec<_>) =
            chart.series.iter().partition(|series| series.style == Style::Budget);
        let data = || others.iter().flat_map(|series| &series.points).flat_map(values);
        let highest = data().fold(f64::MIN, f64::max);
        if let Some(end) = chart.y.break_above.filter(|&end| highest > 2.0 * end) {
            let range = 0.0..end;
            let ticks =
                [(highest, short(highest))].into_iter().chain(ticks(&chart.y, &range, most_ticks)).collect();
            return Self { range, far_value: Some(highest), ticks };
        }
        let (budget, own_range) =
            (budgets.first().map(|budget| &budget.points[0]), extent(data(), &chart.y, 0.0));
        // From zero, even low data show their headroom. Only a budget that would flatten them goes beyond a break.
        let room = (own_range.end - own_range.start) * if chart.y.is_from_zero { 7.0 } else { 1.0 };
        let far = budget.filter(|budget| !(own_range.start - room..own_range.end + room).contains(&budget.y));
        let range = match far {
            Some(_) => own_range,
            None => extent(data().chain(budget.map(|budget| budget.y)), &chart.y, 0.0),
        };
        let far_tick = far.map(|far| (far.y, far.text.clone()));
        let ticks = far_tick.into_iter().chain(ticks(&chart.y, &range, most_ticks)).collect();
        Self { range, far_value: far.map(|far| far.y), ticks }
    }

    /// From 0 at the axis's start to 1 at its end.
    fn share(&self, value: f64) -> f64 {
        let share = (value - self.range.start) / (self.range.end - self.range.start);
        let Some(far_value) = self.far_value else { return share };
        if far_value < self.range.end {
            let far_share = BEYOND_BREAK * (1.0 - FAR_SHARE);
            return if value == far_value { far_share } else { BEYOND_BREAK + share * (1.0 - BEYOND_BREAK) };
        }
        if value <= self.range.end {
            return share * (1.0 - BEYOND_BREAK);
        }
        let far_share = (far_value - self.range.start) / (self.range.end - self.range.start);
        let beyond = NEAR_SHARE + (FAR_SHARE - NEAR_SHARE) * share.ln() / far_share.ln();
        1.0 - BEYOND_BREAK + beyond.min(1.0) * BEYOND_BREAK
    }

    /// The value next to the break, if there is one.
    pub fn break_at(&self) -> Option<f64> {
        self.far_value
            .map(|far_value| if far_value > self.range.end { self.range.end } else { self.range.start })
    }

    /// Keeps the ticks whose labels touch no earlier one's, on an axis of this length.
    pub fn thin_out(&mut self, length: f64, label_length: impl Fn(&str) -> f64) {
        let mut taken: Vec<Range<f64>> = Vec::new();
        for (value, label) in std::mem::take(&mut self.ticks) {
            let (centre, half) = (length * self.share(value), label_length(&label) / 2.0);
            if taken.iter().all(|other| centre + half <= other.start || other.end <= centre - half) {
                taken.push(centre - half..centre + half);
                self.ticks.push((value, label));
            }
        }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() {
            Vec::new()
        } else {
            self.ticks.iter().map(|(value, _)| *value).collect()
        }
    }

    /// With what lies beyond a break, since plotters draws the axis's line between these.
    fn range(&self) -> Range<f64> {
        let Range { start, end } = self.range;
        let extra = (end - start) * BEYOND_BREAK / (1.0 - BEYOND_BREAK);
        match self.far_value {
            Some(far_value) if far_value > end => {
                start..start + (end - start) * ((far_value - start) / (end - start)).powi(3)
            }
            Some(_) => start - extra..end,
            None => start..end,
        }
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|(place, _)| place == value)
            .map(|(_, label)| label.clone())
            .unwrap_or_default()
    }
}

/// 0 with fewer than two places.
pub fn smallest_gap(places: impl Iterator<Item = f64>) -> f64 {
    let places: Vec<f64> = places.collect();
    places.array_windows().map(|[a, b]| (b - a).abs()).reduce(f64::min).unwrap_or(0.0)
}

/// The values and the scale's own ticks, with some room around them.
fn extent(values: impl Iterator<Item = f64>, scale: &Scale, least_margin: f64) -> Range<f64> {
    let values =
        values.chain(scale.ticks.iter().map(|(place, _)| *place)).chain(scale.is_from_zero.then_some(0.0));
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let is_flat = high - low <= 1e-9 * high.abs();
    let margin = least_margin.max(0.05 * if is_flat { high.abs().max(1.0) } else { high - low });
    (if scale.is_from_zero && low == 0.0 { 0.0 } else { low - margin })..high + margin
}

/// The scale's own, or else round numbers, each with as many decimals as their spacing needs.
fn ticks(scale: &Scale, range: &Range<f64>, most: usize) -> Vec<(f64, String)> {
    if !scale.ticks.is_empty() {
        return scale.ticks.clone();
    }
    let values = RangedCoordf64::from(range.clone()).key_points(most);
    let decimals =
        values.array_windows().next().map_or(0.0, |[a, b]| (-(b - a).log10() - 1e-6).ceil().max(0.0))
            as usize;
    // Or a tick that rounding left just under zero would read -0.
    let snapped = |value: f64| if value.abs() < 1e-9 * (range.end - range.start) { 0.0 } else { value };
    values.into_iter().map(|value| (value, format!("{:.decimals$}", snapped(value)))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::*;
    use super::*;

    #[test]
    fn the_data_keep_a_third_of_the_axis_wherever_the_budget_is() {
        for budget_ms in [0.1, 100.0, 1500.0, 1900.0, 2100.0, 2400.0, 3000.0, 1e6] {
            let data = Series::new("", BLUE, Style::Line, [Point::at(0.0, 2000.0), Point::at(1.0, 2200.0)]);
            let chart = Chart::new("", "", &Subject::of(None), Scale::default(), Scale::default());
            let axis = Axis::y_of(&chart.with([data, Series::budget(budget_ms)]).unwrap(), 8);
            let [low, high, budget] = [2000.0, 2200.0, budget_ms].map(|ms| axis.share(ms));
            assert!(high - low > 0.33 && (0.0..1.0).contains(&budget), "{budget_ms}");
            assert_eq!([budget < low, budget > high], [budget_ms < 2000.0, budget_ms > 2200.0]);
        }
    }

    #[test]
    fn an_axis_from_zero_is_broken_only_for_a_budget_that_would_flatten_the_data() {
        for (budget_ms, is_broken) in [(1.0, false), (100.0, false), (1000.0, true)] {
            let data = Series::new("", BLUE, Style::Line, [Point::at(0.0, 20.0), Point::at(1.0, 22.0)]);
            let chart = Chart::new("", "", &Subject::of(None), Scale::default(), Scale::lengths(""));
            let axis = Axis::y_of(&chart.with([data, Series::budget(budget_ms)]).unwrap(), 8);
            assert_eq!((axis.range.start, axis.break_at().is_some()), (0.0, is_broken), "{budget_ms}");
        }
    }

    #[test]
    fn a_spike_leaves_most_of_the_axis_to_what_lies_around_the_budget() {
        let points = [20.0, 40.0, 900.0, 9000.0].map(|ms| Point::at(ms, ms));
        let y = Scale { break_above: Some(66.0), ..Scale::lengths("") };
        let chart = Chart::new("", "", &Subject::of(None), Scale::default(), y);
        let series = [Series::new("", BLUE, Style::Line, points), Series::budget(33.0)];
        let axis = Axis::y_of(&chart.with(series).unwrap(), 8);
        let shares = [20.0, 33.0, 40.0, 900.0, 9000.0, axis.range().end].map(|ms| axis.share(ms));
        assert!(shares.is_sorted() && shares[1] > 0.4 && (shares[5] - 1.0).abs() < 1e-9, "{shares:?}");
        assert_eq!(axis.ticks[0].0, 9000.0);
    }
}
