//! Between a robot's units and the range that a model works in.

/// `value = normalised x scale + offset`, for each dimension.
#[derive(Clone, Debug, Default)]
pub struct Scaling {
    pub scale: Vec<f64>,
    pub offset: Vec<f64>,
    /// Whether normalised values are held to [-1, 1].
    pub clips: bool,
}

impl Scaling {
    pub fn identity(size: usize) -> Self {
        Self { scale: vec![1.0; size], offset: vec![0.0; size], clips: false }
    }

    /// Maps -1 to `low` and 1 to `high`.
    pub fn between(low: &[f64], high: &[f64]) -> Self {
        let half_range = |(low, high): (&f64, &f64)| if low == high { 0.5e-8 } else { (high - low) / 2.0 };
        let scale: Vec<f64> = low.iter().zip(high).map(half_range).collect();
        Self { offset: low.iter().zip(&scale).map(|(low, scale)| low + scale).collect(), scale, clips: false }
    }

    pub fn size(&self) -> usize {
        self.scale.len()
    }

    fn terms(&self) -> impl Iterator<Item = (&f64, &f64)> {
        self.scale.iter().zip(&self.offset)
    }

    pub fn normalise(&self, values: &[f32]) -> Vec<f32> {
        let normalised = values
            .iter()
            .zip(self.terms())
            .map(|(&value, (scale, offset))| ((f64::from(value) - offset) / scale) as f32);
        normalised.map(|value| if self.clips { value.clamp(-1.0, 1.0) } else { value }).collect()
    }

    /// Also crops a padded row to the robot's dimensions.
    pub fn restore(&self, normalised: impl Iterator<Item = f64>) -> Vec<f64> {
        normalised.zip(self.terms()).map(|(value, (scale, offset))| value * scale + offset).collect()
    }
}
