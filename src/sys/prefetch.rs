//! Asking for memory ahead of its use.

use std::arch::asm;
use std::ops::Range;

const CACHE_LINE: usize = 64;

/// Starts loading these addresses into the cache. They need not be valid.
#[inline(always)]
pub fn prefetch(addresses: Range<usize>) {
    for line in (addresses.start & !(CACHE_LINE - 1)..addresses.end).step_by(CACHE_LINE) {
        // SAFETY: a prefetch never faults, and changes nothing that a program can see.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
}

/// The same for ranges on many pages. One line of each goes first, so that the CPU finds all the
/// pages at once.
#[inline]
pub fn prefetch_scattered(ranges: impl Iterator<Item = Range<usize>> + Clone) {
    let ranges = ranges.filter(|range| !range.is_empty());
    ranges.clone().for_each(|range| prefetch(range.end - 1..range.end));
    ranges.for_each(prefetch);
}
