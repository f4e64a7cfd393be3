//! What a workload reports.

use std::fmt;
use std::time::Duration;

/// A workload's results, in the order of its rows in the driver's table.
pub type Figures = Vec<Figure>;

/// One measurement. Lower is always better.
pub struct Figure {
    value: f64,
    unit: &'static str,
}

impl Figure {
    pub fn nanos_each(total: Duration, count: u64) -> Self {
        Self { value: total.as_secs_f64() * 1e9 / count as f64, unit: "ns" }
    }

    pub fn millis(duration: Duration) -> Self {
        Self { value: duration.as_secs_f64() * 1e3, unit: "ms" }
    }

    pub fn bytes_each(total: u64, count: u64) -> Self {
        Self { value: total as f64 / count as f64, unit: "bytes" }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.4} {}", self.value, self.unit)
    }
}
