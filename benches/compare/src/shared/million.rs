//! The clock and the memory gauge of `million`.

use std::fs;
use std::time::{Duration, Instant};

use crate::figure::{Figure, Figures};

/// Goroutines announce themselves just before they park. This is ample for the last few to do so.
pub const SETTLING_TIME: Duration = Duration::from_millis(10);

/// Times a run and measures its memory part-way, with the clock stopped.
pub struct Meter {
    bytes_before: u64,
    bytes_parked: u64,
    elapsed: Duration,
    running_since: Instant,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            bytes_before: resident_bytes(),
            bytes_parked: 0,
            elapsed: Duration::ZERO,
            running_since: Instant::now(),
        }
    }

    pub fn pause(&mut self) {
        self.elapsed += self.running_since.elapsed();
    }

    pub fn measure_memory_and_resume(&mut self) {
        self.bytes_parked = resident_bytes().saturating_sub(self.bytes_before);
        self.running_since = Instant::now();
    }

    pub fn finish(mut self, goroutines: u64) -> Figures {
        self.pause();
        vec![Figure::millis(self.elapsed), Figure::bytes_each(self.bytes_parked, goroutines)]
    }
}

fn resident_bytes() -> u64 {
    resident_bytes_of(std::process::id())
}

/// Includes page tables, which widely spaced stacks make significant.
pub fn resident_bytes_of(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("/proc is mounted");
    let kibibytes = |field: &str| -> u64 {
        status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
            .unwrap_or_else(|| panic!("/proc/self/status has no {field}"))
    };
    (kibibytes("VmRSS:") + kibibytes("VmPTE:")) * 1024
}
