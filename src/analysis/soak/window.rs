//! The totals of a stretch of a soak, which merge as the soak grows.

use crate::schema::SoakWindow;
use crate::stats::larger;

#[derive(Clone, Copy, Default)]
pub struct Window {
    pub start_ms: f64,
    pub steps: u64,
    pub misses: u64,
    pub successes: u64,
    pub latency_total_ms: f64,
    pub worst_response_ms: Option<f64>,
    pub memory_mb: Option<f64>,
}

impl Window {
    pub fn merged(self, later: &Window) -> Window {
        Window {
            start_ms: self.start_ms,
            steps: self.steps + later.steps,
            misses: self.misses + later.misses,
            successes: self.successes + later.successes,
            latency_total_ms: self.latency_total_ms + later.latency_total_ms,
            worst_response_ms: larger(self.worst_response_ms, later.worst_response_ms),
            memory_mb: larger(self.memory_mb, later.memory_mb),
        }
    }

    pub fn shown(&self) -> SoakWindow {
        SoakWindow {
            start_s: self.start_ms / 1000.0,
            steps: self.steps,
            misses: self.misses,
            e2e_ms_mean: (self.successes > 0).then(|| self.latency_total_ms / self.successes as f64),
            response_ms_max: self.worst_response_ms,
            host_memory_mb: self.memory_mb,
        }
    }
}

pub fn merge_all(windows: &[Window]) -> Window {
    windows[1..].iter().fold(windows[0], Window::merged)
}
