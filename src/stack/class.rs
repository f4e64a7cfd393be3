//! Stack sizes, and where a stack lies in its slot.
//!
//! ```text
//! slot start                                                        slot end
//! | guard | limit, rounded up to pages | a page (or two) | stagger |
//!         ^ lowest usable address             grows <--- ^ top
//! ```

use std::ops::Range;

use crate::sys::memory;

/// The stack limit of a goroutine that asks for no other.
pub const DEFAULT_LIMIT: usize = 256 << 10;
/// The largest stack limit.
pub const MAX_LIMIT: usize = 1 << 30;
const MIN_LIMIT: usize = 32 << 10;

/// Rust probes each page of a large frame. C need not, so one page is too easy to jump.
pub(super) const MIN_GUARD: usize = 16 << 10;

/// Tops take this many positions, a cache line apart, so that they do not all share a cache set.
/// Each step is taken from the only page that a shallow goroutine touches.
const STAGGER_STEPS: usize = 16;
const CACHE_LINE: usize = 64;
const _: () = assert!(STAGGER_STEPS * CACHE_LINE <= 4096);

/// A stack limit that is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeClass(u8);

impl SizeClass {
    pub(super) const COUNT: usize = (MAX_LIMIT / MIN_LIMIT).ilog2() as usize + 1;

    /// The smallest class that holds `bytes`, unless that is more than [`MAX_LIMIT`].
    pub const fn for_limit(bytes: usize) -> Option<Self> {
        if bytes > MAX_LIMIT {
            return None;
        }
        Some(Self(bytes.div_ceil(MIN_LIMIT).next_power_of_two().ilog2() as u8))
    }

    /// How many bytes a stack of this class holds at least.
    #[inline]
    pub const fn limit(self) -> usize {
        MIN_LIMIT << self.0
    }

    pub(super) fn from_index(index: usize) -> Self {
        Self(index as u8)
    }

    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// The shape of one class's slots. It fits in a word, so each stack carries a copy.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    slot_size: u32,
    guard_shift: u8,
    page_shift: u8,
    pub class: SizeClass,
}

impl Layout {
    pub fn new(class: SizeClass) -> Self {
        Self::with_page_size(class, memory::page_size())
    }

    fn with_page_size(class: SizeClass, page: usize) -> Self {
        let guard = MIN_GUARD.max(page);
        // An odd number of pages spreads the tops over all TLB sets and stagger steps.
        let pages = ((guard + class.limit()).div_ceil(page) + 1) | 1;
        Self {
            slot_size: (pages * page) as u32,
            guard_shift: guard.ilog2() as u8,
            page_shift: page.ilog2() as u8,
            class,
        }
    }

    pub fn slot_size(self) -> usize {
        self.slot_size as usize
    }

    #[inline]
    pub fn guard(self, slot_start: usize) -> Range<usize> {
        slot_start..slot_start + (1 << self.guard_shift)
    }

    /// The start of the page that holds `address`.
    pub fn page_of(self, address: usize) -> usize {
        address >> self.page_shift << self.page_shift
    }

    /// The pages that a free stack can do without: all but the one that its next user starts on.
    pub fn depths(self, slot_start: usize) -> Range<usize> {
        self.guard(slot_start).end..self.page_of(slot_start + self.slot_size() - 1)
    }

    #[inline]
    pub fn usable(self, slot_start: usize) -> Range<usize> {
        let stagger = (slot_start >> self.page_shift) % STAGGER_STEPS * CACHE_LINE;
        self.guard(slot_start).end..slot_start + self.slot_size as usize - stagger
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn limits_round_up_to_a_class() {
        let limit = |bytes| SizeClass::for_limit(bytes).map(SizeClass::limit);
        assert_eq!(limit(0), Some(MIN_LIMIT));
        assert_eq!(limit(DEFAULT_LIMIT), Some(DEFAULT_LIMIT));
        assert_eq!(limit(DEFAULT_LIMIT + 1), Some(2 * DEFAULT_LIMIT));
        assert_eq!(limit(MAX_LIMIT), Some(MAX_LIMIT));
        assert_eq!([limit(MAX_LIMIT + 1), limit(usize::MAX)], [None, None]);
    }

    #[test]
    fn every_class_fits_its_slot_at_every_page_size() {
        for page in [4 << 10, 16 << 10, 64 << 10] {
            for class in (0..SizeClass::COUNT).map(SizeClass::from_index) {
                let layout = Layout::with_page_size(class, page);
                let mut staggers = HashSet::new();
                for start in (page..).step_by(layout.slot_size()).take(STAGGER_STEPS) {
                    let (guard, usable) = (layout.guard(start), layout.usable(start));
                    assert!(guard.len() >= MIN_GUARD && guard.end % page == 0);
                    assert!(usable.len() >= class.limit() && usable.end % 64 == 0);
                    assert!(staggers.insert(start + layout.slot_size() - usable.end));
                }
            }
        }
    }
}
