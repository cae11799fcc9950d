//! A card's rated peaks, from its own attributes.

use super::driver::Card;
use crate::device::RatedPeaks;

/// Dense operations in a clock of one multiprocessor: in f32, and on its tensor cores in 16 bits. From NVIDIA's
/// data sheets. A GeForce halves the second with f32 sums, so this stays an upper bound.
fn operations_per_clock(architecture: u32) -> Option<[f64; 2]> {
    match architecture {
        70 | 75 => Some([128.0, 1024.0]),
        80 => Some([128.0, 2048.0]),
        86 | 89 | 120 => Some([256.0, 1024.0]),
        90 => Some([256.0, 4096.0]),
        100 | 103 => Some([256.0, 8192.0]),
        _ => None,
    }
}

/// `None` for an unknown architecture, and for a Jetson, whose driver does not give its memory's true clock.
pub fn rated(card: &Card) -> Option<RatedPeaks> {
    let [in_f32, in_16_bits] = operations_per_clock(card.architecture)?;
    let gigaclocks_per_sec = f64::from(card.multiprocessors) * f64::from(card.clock_khz) / 1e6;
    // The memory moves data on both edges of its clock.
    let memory_gb_per_sec =
        2.0 * f64::from(card.memory_clock_khz) * f64::from(card.memory_bus_bits) / 8.0 / 1e6;
    (!card.is_integrated && gigaclocks_per_sec > 0.0 && memory_gb_per_sec > 0.0).then_some(RatedPeaks {
        f32_gflop_per_sec: in_f32 * gigaclocks_per_sec,
        half_gflop_per_sec: in_16_bits * gigaclocks_per_sec,
        memory_gb_per_sec,
        cache_gb: f64::from(card.cache_bytes) / 1e9,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(
        architecture: u32,
        multiprocessors: u32,
        [clock_mhz, memory_mhz]: [u32; 2],
        memory_bus_bits: u32,
    ) -> Card {
        let (clock_khz, memory_clock_khz) = (1000 * clock_mhz, 1000 * memory_mhz);
        Card {
            architecture,
            multiprocessors,
            clock_khz,
            memory_clock_khz,
            memory_bus_bits,
            ..Card::default()
        }
    }

    /// The A100 40 GB, the T4 and the L40S. Their data sheets give TFLOP/s in f32 and in 16 bits, and GB/s.
    #[test]
    fn the_peaks_are_those_of_the_data_sheets() {
        for (card, published) in [
            (card(80, 108, [1410, 1215], 5120), [19.5, 312.0, 1555.0]),
            (card(75, 40, [1590, 5001], 256), [8.1, 65.0, 320.0]),
            (card(89, 142, [2520, 9001], 384), [91.6, 362.0, 864.0]),
        ] {
            let peaks = rated(&card).unwrap();
            let found =
                [peaks.f32_gflop_per_sec / 1e3, peaks.half_gflop_per_sec / 1e3, peaks.memory_gb_per_sec];
            assert!(
                found.iter().zip(published).all(|(found, published)| (found / published - 1.0).abs() < 0.02),
                "{found:?}"
            );
        }
        assert!(rated(&card(130, 108, [1410, 1215], 5120)).is_none());
        assert!(rated(&card(80, 108, [1410, 0], 5120)).is_none());
    }
}
