//! Signs that a parked goroutine is using the state of the thread that it last ran on.
//!
//! | Sign | Catches | Blames |
//! |---|---|---|
//! | A word on its stack points into the thread's thread-locals | Hoisted addresses; borrows | That goroutine |
//! | A word on its stack points at a cell that a thread-local points at | Borrows through a `Box` or `Rc` | That goroutine |
//! | A thread-local points at an `Rc` that has clones out | `rand::rng()`, wherever it is kept | All who may hold one |
//! | The thread owns the lock of stdout or stderr | `stdout().lock()` | All who may hold it |
//!
//! All of them can be false alarms. Any thread may look, also while the owner is running: whatever
//! a parked goroutine holds stays as it is.

use std::ops::Range;
use std::thread;

use super::stdio::ThreadNumber;
use crate::sys::tls::{self, holds, peek};

const WORD: usize = size_of::<usize>();
/// Blocks closer together than this are scanned for as one.
const MERGE_GAP: usize = 256;
/// How far into what a thread-local points at a borrow is recognised.
const POINTEE_REACH: usize = 64;
/// Linux maps nothing below the first, and nothing above the second unless asked.
const ADDRESSES: Range<usize> = 1 << 16..1 << 48;
/// A slot that has held this many pointers, none to an `Rc`, is an allocator's or a counter.
const MOST_STRIKES: u8 = 16;
/// More owners than this, with no goroutine to blame, are not told from clones that are out.
const MOST_OWNERS: u32 = 64;

/// What is known of one thread's thread-locals.
pub struct ThreadState {
    ranges: Vec<Range<usize>>,
    /// The runtime's own thread-local, whose address unoptimised code leaves all over the stack.
    own: usize,
    slots: Vec<Slot>,
    /// The indices of the slots that hold a pointer.
    pointing: Vec<usize>,
    number: ThreadNumber,
}

/// One word of a Rust object's thread-locals.
struct Slot {
    address: usize,
    /// What it held when last looked at, at first what the thread started with.
    value: usize,
    is_pointer: bool,
    /// If it points at what looks like an `Rc`, the strong count with no clones out.
    owners: Option<u32>,
    strikes: u8,
}

impl ThreadState {
    /// Takes stock of the calling thread, before any goroutine has run on it.
    pub fn of_current_thread(own: usize) -> Self {
        // This is an `Arc` that channels and locks keep clones of. Made now, it is never suspected.
        let number = ThreadNumber::of(&thread::current());
        let blocks = tls::blocks();
        let rust_words = blocks.iter().filter(|block| block.is_rust).flat_map(|block| {
            (block.range.start.next_multiple_of(WORD)..block.range.end & !(WORD - 1)).step_by(WORD)
        });
        let slots = rust_words
            .map(|address| Slot {
                address,
                // SAFETY: the word is in one of this thread's blocks.
                value: unsafe { peek(address) },
                is_pointer: false,
                owners: None,
                strikes: 0,
            })
            .collect();
        let pointer = tls::thread_pointer();
        let mut ranges: Vec<_> = blocks.into_iter().map(|block| block.range).collect();
        ranges.push(pointer..pointer + 1);
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, merged| {
            let is_close = next.start <= merged.end + MERGE_GAP;
            if is_close {
                merged.end = merged.end.max(next.end);
            }
            is_close
        });
        Self { ranges, own, slots, pointing: Vec::new(), number }
    }

    /// Catches up with what the thread-locals hold now. Call it before the methods below.
    ///
    /// # Safety
    ///
    /// The thread must be alive.
    pub unsafe fn refresh(&mut self) {
        let mut has_changed = false;
        for slot in &mut self.slots {
            // SAFETY: the word is in one of the thread's blocks.
            let value = unsafe { peek(slot.address) };
            if value != slot.value {
                has_changed |= slot.update(value);
            }
        }
        if has_changed {
            self.pointing.clear();
            self.pointing
                .extend((0..self.slots.len()).filter(|&index| self.slots[index].is_pointer));
        }
    }

    fn pointers(&self) -> impl Iterator<Item = &Slot> {
        self.pointing.iter().map(|&index| &self.slots[index])
    }

    /// Whether any word in `stack` refers to the thread's state.
    ///
    /// # Safety
    ///
    /// `stack` must be aligned and mapped.
    pub unsafe fn is_referred_to_by(&self, stack: Range<usize>) -> bool {
        let points_into = |range: &Range<usize>| {
            stack.clone().step_by(WORD).any(|address| {
                // SAFETY: the caller vouches for the range.
                let word = unsafe { peek(address) };
                word.wrapping_sub(range.start) < range.end - range.start && word != self.own
            })
        };
        let is_borrowed = |slot: &Slot| {
            points_into(&(slot.value..slot.value + POINTEE_REACH)) && slot.points_at_cell()
        };
        self.ranges.iter().any(points_into) || self.pointers().any(is_borrowed)
    }

    /// Whether something of the thread's is held by somebody, we cannot tell whom.
    pub fn has_lent(&self) -> bool {
        self.number.owns_standard_stream() || self.pointers().any(|slot| self.has_clones_out(slot))
    }

    fn has_clones_out(&self, slot: &Slot) -> bool {
        let Some(owners) = slot.owners else { return false };
        let has_count = |count| holds(slot.value, count) != Some(false);
        // A count that has fallen below the owners' is not mistaken for a higher one.
        !(0..=owners).rev().any(has_count) && looks_like_rc(slot.value)
    }

    /// Call when no goroutine can be holding anything of the thread's. The clones that are out
    /// then have other owners, such as a global registry, and are not blamed on goroutines again.
    pub fn acquit(&mut self) {
        for &index in &self.pointing {
            let slot = &mut self.slots[index];
            if let Some(owners) = &mut slot.owners {
                let count = (1..=MOST_OWNERS).find(|&count| holds(slot.value, count) == Some(true));
                *owners = count.unwrap_or(*owners);
            }
        }
    }
}

impl Slot {
    /// Whether the value that it points at begins with a small number, as a `RefCell` or a counter
    /// does. Allocators, generators and text buffers do not, and leave many stale pointers about.
    fn points_at_cell(&self) -> bool {
        let value = self.value + if self.owners.is_some() { 2 * WORD } else { 0 };
        [0, u32::MAX].into_iter().any(|high_half| holds(value + 4, high_half) == Some(true))
    }

    /// Returns whether it began or ceased to hold a pointer.
    #[cold]
    fn update(&mut self, value: usize) -> bool {
        self.value = value;
        let is_pointer =
            self.strikes < MOST_STRIKES && ADDRESSES.contains(&value) && value.is_multiple_of(WORD);
        self.owners = (is_pointer && looks_like_rc(value)).then_some(1);
        self.strikes = if self.owners.is_some() { 0 } else { self.strikes + u8::from(is_pointer) };
        std::mem::replace(&mut self.is_pointer, is_pointer) != is_pointer
    }
}

/// An `Rc` or `Arc` begins with two 64-bit counts. The weak one is 1 unless there are `Weak`s.
fn looks_like_rc(address: usize) -> bool {
    [(8, 1), (12, 0), (4, 0)]
        .into_iter()
        .all(|(offset, value)| holds(address + offset, value) == Some(true))
}
