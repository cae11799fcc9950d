//! Makes a unit of instructions that only some CPUs of an architecture have.

/// The unit of `$instructions`, with its loops compiled for the features, if this CPU has them all.
macro_rules! unit {
    ($name:literal, $instructions:ident, largest_weight: $largest_weight:literal, $is_detected:ident($($feature:tt),+)) => {{
        use $crate::kernels::cpu::panels::PANEL;
        use $crate::kernels::cpu::units::{Blocks, Line, Product, STREAMS, loops};

        $(#[target_feature(enable = $feature)])+
        fn multiply(product: Product) {
            loops::multiply($instructions, product)
        }
        $(#[target_feature(enable = $feature)])+
        fn one_row(input: &[u32], panels: [&[Line]; STREAMS]) -> [[f32; PANEL]; STREAMS] {
            loops::one_row($instructions, input, panels, |line| *line)
        }
        $(#[target_feature(enable = $feature)])+
        fn spin(rounds: usize) -> f64 {
            loops::spin($instructions, rounds)
        }
        // SAFETY: the unit, and so any call of these three, exists only where the CPU has their features.
        ($(std::arch::$is_detected!($feature))&&+).then_some(Unit {
            name: $name,
            arithmetic: $instructions::ARITHMETIC,
            is_twin: false,
            is_avx512: $instructions::LANES == 16,
            largest_weight: $largest_weight,
            weight_flip: if $instructions::HAS_UNSIGNED_WEIGHTS { loops::SIGN_BITS } else { 0 },
            blocks: Blocks::FOR_VECTORS,
            multiply: |product| unsafe { multiply(product) },
            one_row: |input, panels| unsafe { one_row(input, panels) },
            spin: |rounds| unsafe { spin(rounds) },
        })
    }};
}
pub(super) use unit;
