//! Where to look for goroutines that are not resting, so that those which are cost no scan.
//!
//! Records are grouped in *districts* of 64, and a bit says that one of them may have run lately.
//! Districts that are 4 GiB apart share a bit, which only makes for a needless look.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::sched::goroutine::{Goroutine, RECORDS};
use crate::sys::barrier::heavy_fence;

pub const DISTRICT: usize = 64 * size_of::<Goroutine>();
const WORDS: usize = 4096;

/// Relaxed: see [`note`].
static BITS: [AtomicU64; WORDS] = [const { AtomicU64::new(0) }; WORDS];

#[inline(always)]
fn position(address: usize) -> (usize, u64) {
    let district = address / DISTRICT;
    (district / 64 % WORDS, 1 << (district % 64))
}

/// Has the next sweep look at the record at `address`. It writes once per district and sweep.
///
/// A goroutine calls this after it is mounted, which takes a light fence. That pairs with the heavy
/// one in [`take`]: either it finds the bit cleared, or that sweep sees that it has run.
#[inline(always)]
pub fn note(address: usize) {
    let (word, bit) = position(address);
    if BITS[word].load(Relaxed) & bit == 0 {
        BITS[word].fetch_or(bit, Relaxed);
    }
}

/// Returns the districts to look at, and forgets them. The caller notes again what is not done.
pub fn take() -> Vec<Range<usize>> {
    let take = |word: &AtomicU64| if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Relaxed) };
    let bits: Vec<_> = BITS.iter().map(take).collect();
    heavy_fence();
    districts(|word| bits[word])
}

/// The districts that are noted now.
pub fn list() -> Vec<Range<usize>> {
    districts(|word| BITS[word].load(Relaxed))
}

/// In the order in which their records were first handed out. No two overlap.
fn districts(word_at: impl Fn(usize) -> u64) -> Vec<Range<usize>> {
    let is_noted = |start: &usize| {
        let (word, bit) = position(*start);
        word_at(word) & bit != 0
    };
    let in_arena = |used: Range<usize>| {
        let starts = (used.start / DISTRICT * DISTRICT..used.end).step_by(DISTRICT);
        starts
            .filter(is_noted)
            .map(move |start| start.max(used.start)..used.end.min(start + DISTRICT))
    };
    RECORDS.used().into_iter().flat_map(in_arena).collect()
}
