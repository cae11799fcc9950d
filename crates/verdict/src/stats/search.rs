//! Bisection.

/// The first number in `(low, high]` for which `holds` is true, given that it is true for `high`. Neither end is tried.
pub fn first_holding(mut low: usize, mut high: usize, mut holds: impl FnMut(usize) -> bool) -> usize {
    while high - low > 1 {
        let middle = low.midpoint(high);
        if holds(middle) { high = middle } else { low = middle }
    }
    high
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_threshold_is_found() {
        assert!((4..=40).all(|first| super::first_holding(3, 40, |number| number >= first) == first));
    }
}
