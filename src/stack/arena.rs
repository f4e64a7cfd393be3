//! One mapping, cut into slots of equal size.

use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use crate::sys::memory::{self, Mapping};

/// Linux maps nothing above 48 bits unless asked to, which leaves the rest of a word for a tag.
const ADDRESS_BITS: u32 = 48;

/// Slots smaller than a page fill their pages, so once there are many, huge pages waste little and
/// save most faults.
const HUGE_ARENA_BYTES: usize = 32 << 20;

/// The sole right to one slot of a pool. Dropping it leaks the slot.
///
/// It carries a tag for its user, which starts at zero and lasts while the slot is mapped.
#[derive(Debug)]
#[must_use]
pub struct Slot(NonZeroUsize);

impl Slot {
    /// The slot's first byte, aligned to any power of two up to a page that divides its size.
    #[inline]
    pub fn address(&self) -> NonNull<u8> {
        // SAFETY: no mapping starts at zero.
        unsafe { NonNull::new_unchecked(self.start() as *mut u8) }
    }

    /// Remakes a slot, with a tag of zero.
    ///
    /// # Safety
    /// `address` is that of a slot which was dropped, and has not been remade since.
    #[inline]
    pub unsafe fn from_address(address: NonNull<u8>) -> Self {
        Self(address.addr())
    }

    #[inline]
    pub(super) fn start(&self) -> usize {
        self.0.get() & ((1 << ADDRESS_BITS) - 1)
    }

    #[inline]
    pub(super) fn tag(&self) -> u16 {
        (self.0.get() >> ADDRESS_BITS) as u16
    }

    pub(super) fn set_tag(&mut self, tag: u16) {
        self.0 = self.address().addr() | usize::from(tag) << ADDRESS_BITS;
    }
}

/// A mapping, and those of its free slots that hold no memory.
pub struct Arena {
    mapping: Mapping,
    slot_size: usize,
    /// The slots from this address on have never been handed out.
    fresh: usize,
    /// Free slots whose pages went back to the kernel, highest address first.
    pub released: Vec<Slot>,
}

impl Arena {
    /// Maps an arena of `slots` slots, or fewer if that many do not fit.
    pub fn reserve(slot_size: usize, mut slots: usize) -> io::Result<Self> {
        let mapping = loop {
            match Mapping::reserve(slots * slot_size) {
                Ok(mapping) => break mapping,
                Err(_) if slots > 1 => slots /= 2,
                Err(error) => return Err(memory::explain_failure(error, slot_size)),
            }
        };
        if slot_size < memory::page_size() && slots * slot_size >= HUGE_ARENA_BYTES {
            mapping.allow_huge_pages(true);
        }
        if mapping.range().end > 1 << ADDRESS_BITS {
            return Err(io::Error::other("the kernel maps memory above 48 bits"));
        }
        Ok(Self { fresh: mapping.range().start, mapping, slot_size, released: Vec::new() })
    }

    pub fn range(&self) -> Range<usize> {
        self.mapping.range()
    }

    /// The part whose slots have been handed out at some time.
    pub fn used(&self) -> Range<usize> {
        self.range().start..self.fresh
    }

    /// Call before releasing part of the arena, or the kernel would fill the holes in again.
    pub fn forbid_huge_pages(&self) {
        self.mapping.allow_huge_pages(false);
    }

    /// How many slots are out of the arena: in use, or in a cache or free list.
    pub fn lent(&self) -> usize {
        self.used().len() / self.slot_size - self.released.len()
    }

    pub fn has_room(&self) -> bool {
        !self.released.is_empty() || self.fresh < self.range().end
    }

    /// Passes up to `count` slots to `receive`, highest address first.
    pub fn lend(&mut self, count: usize, receive: impl FnMut(Slot)) {
        if !self.released.is_empty() {
            let kept = self.released.len().saturating_sub(count);
            self.released.drain(kept..).for_each(receive);
            if kept == 0 {
                self.released = Vec::new();
            }
            return;
        }
        let batch = self.fresh..self.range().end.min(self.fresh + count * self.slot_size);
        self.fresh = batch.end;
        let starts = batch.step_by(self.slot_size).rev();
        starts.filter_map(NonZeroUsize::new).map(Slot).for_each(receive);
    }
}
