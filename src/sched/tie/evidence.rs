//! Signs that a parked goroutine is using the state of the thread that it last ran on.
//!
//! | Sign | Catches | Blames |
//! |---|---|---|
//! | A word on its stack points into the thread's thread-locals | Hoisted addresses; borrows | That goroutine |
//! | A word on its stack points at a cell that a thread-local points at | Borrows through a `Box` or `Rc` | That goroutine |
//! | A thread-local points at an `Rc` that has clones out | `rand::rng()`, wherever it is kept | All who may hold one |
//! | A thread-local looks like the flag of a borrowed `RefCell` | Borrows that keep no address | All who may hold one |
//! | The thread owns the lock of stdout or stderr | `stdout().lock()` | All who may hold it |
//!
//! The last three are *loans*. All five can be false alarms. Any thread may look, also while the owner
//! is running: whatever a parked goroutine holds stays as it is.

use std::ops::Range;
use std::thread;

use super::counts;
use super::stdio::{LockImages, ThreadNumber};
use crate::sys::own;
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
/// Elsewhere a borrower keeps an address, so a flag could only add false alarms.
const SEES_FLAGS: bool = cfg!(target_arch = "x86_64");
/// A `RefCell`'s flag while it is borrowed mutably.
const WRITING: usize = usize::MAX;
/// Its flag while it is shared. No program has more borrows than this.
const READING: Range<usize> = 1..1 << 32;
/// A count can only be guessed at, so it is lost track of if it moves further between two audits.
const COUNT_STEPS: [i32; 9] = [0, 1, -1, 2, -2, 3, -3, 4, -4];

/// What a thread has lent out, compared with the previous audit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loans {
    None,
    Same,
    Changed,
}

/// What is known of one thread's thread-locals.
pub struct ThreadState {
    ranges: Vec<Range<usize>>,
    /// The runtime's own thread-locals, which are no evidence.
    own: Range<usize>,
    slots: Vec<Slot>,
    /// The indices of the slots that hold a pointer.
    pointing: Vec<usize>,
    /// Covers all that those point at.
    pointees: Range<usize>,
    /// How many slots look like the flag of a borrowed `RefCell`.
    borrowed: usize,
    /// One of those has changed since the last audit.
    have_borrows_changed: bool,
    number: ThreadNumber,
    /// At the last audit.
    held_locks: Option<LockImages>,
}

/// One word of a Rust object's thread-locals.
struct Slot {
    address: usize,
    /// What it held when last looked at, at first what the thread started with.
    value: usize,
    is_pointer: bool,
    /// The program decrements it as it would a count of shared borrows.
    is_count: bool,
    is_borrowed: bool,
    /// If it points at what looks like an `Rc`, the strong count with no clones out.
    owners: Option<u32>,
    /// The strong count at the last audit that found it out.
    count: u32,
    /// The last audit did not.
    is_count_stale: bool,
    strikes: u8,
}

impl ThreadState {
    /// Takes stock of the calling thread, before any goroutine has run on it.
    pub fn of_current_thread() -> Self {
        // This is an `Arc` that channels and locks keep clones of. Made now, it is never suspected.
        let number = ThreadNumber::of(&thread::current());
        let (blocks, own) = (tls::blocks(), own::range());
        let rust_words = blocks.iter().filter(|block| block.is_rust).flat_map(|block| {
            (block.range.start.next_multiple_of(WORD)..block.range.end & !(WORD - 1)).step_by(WORD)
        });
        let (pointer, counts) = (tls::thread_pointer(), counts::offsets());
        let is_count = |address: usize| {
            i32::try_from(address.wrapping_sub(pointer).cast_signed())
                .is_ok_and(|offset| counts.binary_search(&offset).is_ok())
        };
        let slots = rust_words
            .filter(|address| !own.contains(address))
            .map(|address| Slot {
                address,
                // SAFETY: the word is in one of this thread's blocks.
                value: unsafe { peek(address) },
                is_pointer: false,
                is_count: is_count(address),
                is_borrowed: false,
                owners: None,
                count: 0,
                is_count_stale: false,
                strikes: 0,
            })
            .collect();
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
        Self {
            ranges,
            own,
            slots,
            pointing: Vec::new(),
            pointees: 0..0,
            borrowed: 0,
            have_borrows_changed: false,
            number,
            held_locks: None,
        }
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
                let was_borrowed = slot.is_borrowed;
                has_changed |= slot.update(value);
                self.borrowed =
                    self.borrowed + usize::from(slot.is_borrowed) - usize::from(was_borrowed);
                self.have_borrows_changed |= was_borrowed || slot.is_borrowed;
            }
        }
        if has_changed {
            self.pointing.clear();
            self.pointing
                .extend((0..self.slots.len()).filter(|&index| self.slots[index].is_pointer));
            let values = || self.pointers().map(|slot| slot.value);
            self.pointees =
                values().min().unwrap_or(0)..values().max().map_or(0, |last| last + POINTEE_REACH);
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
        // One comparison rules out most words.
        let all = self.ranges.iter().chain([&self.pointees]).filter(|range| !range.is_empty());
        let low = all.clone().map(|range| range.start).min().unwrap_or(0);
        let span = all.map(|range| range.end - low).max().unwrap_or(0);
        // SAFETY: the caller vouches for the range.
        let words = stack.step_by(WORD).map(|address| unsafe { peek(address) });
        words.filter(|word| word.wrapping_sub(low) < span).any(|word| {
            let is_borrowed = |slot: &Slot| {
                word.wrapping_sub(slot.value) < POINTEE_REACH && slot.points_at_cell()
            };
            (self.ranges.iter().any(|range| range.contains(&word)) && !self.own.contains(&word))
                || (self.pointees.contains(&word) && self.pointers().any(is_borrowed))
        })
    }

    /// Whether something of the thread's is held by somebody, we cannot tell whom.
    pub fn has_lent(&self) -> bool {
        self.borrowed > 0
            || self.number.owns_standard_stream()
            || self.pointers().any(Slot::has_clones_out)
    }

    /// For the thread itself, between two turns.
    pub fn audit(&mut self) -> Loans {
        let held_locks = self.number.owns_standard_stream().then(|| LockImages::take(self.number));
        let of_locks = match held_locks {
            None => Loans::None,
            _ if held_locks == self.held_locks => Loans::Same,
            _ => Loans::Changed,
        };
        self.held_locks = held_locks;
        let of_cells = match (self.borrowed, std::mem::take(&mut self.have_borrows_changed)) {
            (0, _) => Loans::None,
            (_, false) => Loans::Same,
            (_, true) => Loans::Changed,
        };
        let of_clones = self.pointing.iter().map(|&index| self.slots[index].audit());
        of_clones.fold(of_locks.max(of_cells), Loans::max)
    }

    /// Call when no goroutine can be holding anything of the thread's. The clones that are out
    /// then have other owners, such as a global registry, and are not blamed on goroutines again.
    /// What looks like a borrow is none, until it changes.
    pub fn acquit(&mut self) {
        if std::mem::take(&mut self.borrowed) > 0 {
            self.slots.iter_mut().for_each(|slot| slot.is_borrowed = false);
        }
        for &index in &self.pointing {
            let slot = &mut self.slots[index];
            if let Some(owners) = &mut slot.owners {
                let count = (1..=MOST_OWNERS).find(|&count| holds(slot.value, count) == Some(true));
                *owners = count.unwrap_or(*owners);
                slot.count = *owners;
            }
        }
    }
}

impl Slot {
    fn has_clones_out(&self) -> bool {
        let Some(owners) = self.owners else { return false };
        let has_count = |count| holds(self.value, count) != Some(false);
        // A count that has fallen below the owners' is not mistaken for a higher one.
        !(0..=owners).rev().any(has_count) && looks_like_rc(self.value)
    }

    fn audit(&mut self) -> Loans {
        let Some(owners) = self.owners else { return Loans::None };
        let (before, was_stale) = (self.count, std::mem::take(&mut self.is_count_stale));
        let nearby = COUNT_STEPS.iter().filter_map(|&step| before.checked_add_signed(step));
        match nearby.chain(1..=owners).find(|&count| holds(self.value, count) == Some(true)) {
            Some(count) if count <= owners => {
                // An owner that has gone must not hide a clone that is made later.
                (self.count, self.owners) = (count, Some(count.max(1)));
                Loans::None
            }
            Some(count) if count == before && !was_stale => Loans::Same,
            count if looks_like_rc(self.value) => {
                self.count = count.unwrap_or(before);
                self.is_count_stale = count.is_none();
                Loans::Changed
            }
            // It has `Weak`s now, or has been freed.
            _ => {
                self.is_count_stale = true;
                Loans::None
            }
        }
    }

    /// Whether the value that it points at begins with a small number, as a `RefCell` or a counter
    /// does. Allocators, generators and text buffers do not, and leave many stale pointers about.
    fn points_at_cell(&self) -> bool {
        let value = self.value + if self.owners.is_some() { 2 * WORD } else { 0 };
        [0, u32::MAX].into_iter().any(|high_half| holds(value + 4, high_half) == Some(true))
    }

    /// Returns whether the old value or the new one is a pointer.
    #[cold]
    fn update(&mut self, value: usize) -> bool {
        self.value = value;
        self.is_borrowed =
            SEES_FLAGS && (value == WRITING || (self.is_count && READING.contains(&value)));
        let is_pointer =
            self.strikes < MOST_STRIKES && ADDRESSES.contains(&value) && value.is_multiple_of(WORD);
        self.owners = (is_pointer && looks_like_rc(value)).then_some(1);
        self.count = 1;
        self.strikes = if self.owners.is_some() { 0 } else { self.strikes + u8::from(is_pointer) };
        std::mem::replace(&mut self.is_pointer, is_pointer) || is_pointer
    }
}

/// An `Rc` or `Arc` begins with two 64-bit counts. The weak one is 1 unless there are `Weak`s.
fn looks_like_rc(address: usize) -> bool {
    [(8, 1), (12, 0), (4, 0)]
        .into_iter()
        .all(|(offset, value)| holds(address + offset, value) == Some(true))
}
