//! What stacks take, and giving it back at once.

use crate::sched::{self, Scheduler};
use crate::stack;

/// What [`stack_usage`] returns. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackUsage {
    /// Stacks that are in use, or free and kept warm for the next goroutine.
    pub stacks: usize,
    /// The address space that is set aside for stacks. It takes no memory.
    pub reserved: usize,
    /// The pages of all stacks that are in memory. Page tables are not included.
    pub resident: usize,
    /// How many of the stacks are [packed](crate::Builder::pack_when_idle), and so have no pages.
    pub packed_stacks: usize,
    /// What their copies take.
    pub packed: usize,
}

/// Measures all stacks together. It asks the kernel about each, so its time grows with their number.
///
/// ```
/// let usage = goro::run(goro::runtime::stack_usage);
/// assert!(usage.stacks >= 1);
/// assert!(usage.resident < usage.reserved);
/// ```
pub fn stack_usage() -> StackUsage {
    // Announced, since others may wait for the locks that it takes.
    sched::blocking(|| {
        let stack::Totals { stacks, reserved, packed_stacks, packed } = stack::totals();
        StackUsage { stacks, reserved, resident: stack::resident_bytes(), packed_stacks, packed }
    })
}

/// Gives back now what the runtime would within seconds: free stacks, and the pages that waiting
/// goroutines no longer need. Those that [may be packed](crate::Builder::pack_when_idle) are.
///
/// A processor that is busy gives up its own few free stacks at its next switch.
///
/// ```
/// goro::run(|| std::hint::black_box([1u8; 100_000]).len());
/// goro::runtime::trim();
/// ```
pub fn trim() {
    if let Some(scheduler) = Scheduler::running() {
        scheduler.trim();
    }
}
