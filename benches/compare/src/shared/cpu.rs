//! Timing workloads that mostly wait, where the wall clock would show only the waiting.

use std::time::Duration;

use nix::time::ClockId;

/// The CPU time that all threads of this process have used.
pub fn cpu_time() -> Duration {
    let time = ClockId::CLOCK_PROCESS_CPUTIME_ID.now();
    time.expect("Linux has this clock").into()
}
