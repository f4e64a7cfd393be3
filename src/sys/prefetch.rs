//! Asking for memory ahead of its use.

use std::arch::asm;
use std::ops::Range;

use super::tls::peek;

const CACHE_LINE: usize = 64;

/// Starts loading these addresses into the cache. They need not be valid.
#[inline(always)]
pub fn prefetch(addresses: Range<usize>) {
    for_each_line(&addresses, |line| {
        // SAFETY: a prefetch never faults, and changes nothing that a program can see.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    });
}

/// Brings ranges on many pages into the cache, and lets the waits overlap. It reads them, because
/// prefetches of such pages have proved to be dropped.
///
/// # Safety
///
/// The ranges must be readable.
pub unsafe fn touch(ranges: &[Range<usize>]) {
    for range in ranges {
        // SAFETY: the line is part of a readable page.
        for_each_line(range, |line| _ = unsafe { peek(line) });
    }
}

/// Spelled out, since the fewer instructions there are between loads, the more of them overlap.
#[inline(always)]
fn for_each_line(addresses: &Range<usize>, visit: impl Fn(usize)) {
    let mut line = addresses.start & !(CACHE_LINE - 1);
    while line < addresses.end {
        visit(line);
        line += CACHE_LINE;
    }
}
