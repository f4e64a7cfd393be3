//! Making sure that an active stack has a guard.
//!
//! A slot gets guard markers the first time it is activated, and keeps them until it goes back
//! to the kernel.
//! Where there are none, a guard made with `mprotect` costs two of the process's 65,530 mappings.
//! Only a running goroutine can overflow, so a fixed table holds the guards of recently active
//! stacks, and one that is not in it takes the place of one that is not running.
//!
//! - An entry is [`EMPTY`] or the address of a protected guard, with [`PINNED`] set while its stack
//!   is active. A slot's tag remembers its entry, which may since have gone to another stack.
//! - Pinning and evicting race by compare-and-swap. All else happens under [`CLOCK`], so a stack
//!   that lost the race is protected again only after its evictor has unprotected it.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::class::Layout;
use super::pool::{Slot, lock};
use crate::sys::fatal::fatal;
use crate::sys::memory::{self, Access};

/// Slot tags. Those from 1 to [`ENTRIES`] name an entry of the table.
const FRESH: u16 = 0;
const HAS_MARKERS: u16 = u16::MAX;

/// More than there can be threads, yet only half of the default `vm.max_map_count` when full.
pub const ENTRIES: usize = 16_384;
const EMPTY: usize = 0;
const PINNED: usize = 1;

static TABLE: [AtomicUsize; ENTRIES] = [const { AtomicUsize::new(EMPTY) }; ENTRIES];
static CLOCK: Mutex<Clock> = Mutex::new(Clock { hand: 0, filled: 0, budget: ENTRIES });

/// Whether the slot's guard is permanent, so that it needs neither [`pin`] nor [`unpin`].
#[inline]
pub fn is_permanent(slot: &Slot) -> bool {
    slot.tag() == HAS_MARKERS
}

/// Whether the slot has never had a guard.
#[inline]
pub fn is_fresh(slot: &Slot) -> bool {
    slot.tag() == FRESH
}

/// Gives the fresh ones among `slots` their markers ahead of time, if they can all be had. Their
/// pages are left to faults, which cost less than `MADV_POPULATE_WRITE` does for single pages.
#[cold]
pub fn mark_ahead(slots: &mut [Slot], layout: Layout) {
    let fresh = slots.iter().rev().filter(|slot| is_fresh(slot));
    let guards: Vec<_> = fresh.map(|slot| layout.guard(slot.start())).collect();
    // SAFETY: the slots are ours, and no stack uses its guard.
    if unsafe { memory::mark_each(&guards) } {
        slots.iter_mut().filter(|slot| is_fresh(slot)).for_each(|slot| slot.set_tag(HAS_MARKERS));
    }
}

/// Takes the markers from a run of free slots that covers `span`, as they would keep its page
/// tables alive. A short run shares those with its neighbours anyway.
pub fn unmark(run: &mut [Slot], span: Range<usize>) {
    const WORTHWHILE: usize = 4 << 20;
    if span.len() >= WORTHWHILE && run.iter().any(is_permanent) {
        // SAFETY: the slots are free, and get new guards before they are used.
        unsafe { memory::remove_guard_markers(span) };
        run.iter_mut().filter(|slot| is_permanent(slot)).for_each(|slot| slot.set_tag(FRESH));
    }
}

/// Makes `guard`, which starts `slot`, fault until [`unpin`] at least.
#[cold]
pub fn pin(slot: &mut Slot, guard: Range<usize>) {
    if slot.tag() == FRESH {
        // SAFETY: the slot is ours, and no stack uses its guard.
        if unsafe { memory::install_guard_markers(guard.clone()) } {
            return slot.set_tag(HAS_MARKERS);
        }
    } else {
        // Relaxed: pairs with nothing. Success shows that nobody has begun to remove the guard.
        let pinned =
            entry(slot).compare_exchange(guard.start, guard.start | PINNED, Relaxed, Relaxed);
        debug_assert_ne!(pinned, Err(guard.start | PINNED), "activated twice");
        if pinned.is_ok() {
            return;
        }
    }
    pin_new_entry(slot, guard);
}

/// Lets the guard go to another stack.
#[cold]
pub fn unpin(slot: &Slot) {
    debug_assert_eq!(entry(slot).load(Relaxed), slot.start() | PINNED, "not active");
    // Release: pairs with `Clock::evict`, so that the stack has stopped before its guard goes.
    entry(slot).store(slot.start(), Release);
}

/// Drops the entries of an arena that is about to be unmapped, as its addresses will be reused.
pub fn forget(arena: Range<usize>) {
    let mut clock = lock(&CLOCK);
    if clock.filled == 0 {
        return;
    }
    // Relaxed: the arena's stacks are all free, so only holders of the lock touch their entries.
    for entry in TABLE.iter().filter(|entry| arena.contains(&entry.load(Relaxed))) {
        entry.store(EMPTY, Relaxed);
        clock.filled -= 1;
    }
}

fn entry(slot: &Slot) -> &'static AtomicUsize {
    &TABLE[usize::from(slot.tag()) - 1]
}

/// Guards a slot that is not in the table.
pub(super) fn pin_new_entry(slot: &mut Slot, guard: Range<usize>) {
    let mut clock = lock(&CLOCK);
    let Some(index) = clock.find(|clock, entry| {
        // Relaxed: only holders of the lock empty or fill an entry.
        entry.load(Relaxed) == EMPTY || clock.evict(entry, guard.len())
    }) else {
        fatal!("cannot guard a stack: more than {ENTRIES} are running at once");
    };
    // SAFETY: the slot is ours, and no stack uses its guard.
    while let Err(error) = unsafe { memory::protect(guard.clone()) } {
        // Mappings have run out, and the rest of the program needs some too.
        clock.budget = clock.filled.div_ceil(2);
        if !clock.evict_any(guard.len()) {
            fatal!(
                "cannot guard a stack: {error}. The process is probably out of mappings: raise \
                 vm.max_map_count, or use Linux 6.13 or later, where guards need none"
            );
        }
    }
    // Relaxed: evictors, the only others to act on it, take the lock first.
    TABLE[index].store(guard.start | PINNED, Relaxed);
    clock.filled += 1;
    slot.set_tag(index as u16 + 1);
    while clock.filled > clock.budget && clock.evict_any(guard.len()) {}
}

/// Evicts in order of arrival. A busy stack thus loses its guard once in [`ENTRIES`] misses, which
/// is too rare to be worth tracking use.
struct Clock {
    hand: usize,
    filled: usize,
    /// How many guards to keep, unless more are pinned.
    budget: usize,
}

impl Clock {
    /// Odd, to visit every entry, and wide, so that stacks started together share no cache line.
    const STEP: usize = 17;

    /// Moves the hand, once round at most, to an entry that `accept` takes.
    fn find(&mut self, accept: impl Fn(&mut Self, &AtomicUsize) -> bool) -> Option<usize> {
        (0..ENTRIES).find_map(|_| {
            self.hand = (self.hand + Self::STEP) % ENTRIES;
            let index = self.hand;
            accept(self, &TABLE[index]).then_some(index)
        })
    }

    fn evict_any(&mut self, guard_size: usize) -> bool {
        self.find(|clock, entry| clock.evict(entry, guard_size)).is_some()
    }

    /// Empties `entry` if it holds the guard of a stack that is not running.
    fn evict(&mut self, entry: &AtomicUsize, guard_size: usize) -> bool {
        let is_idle = |word| word != EMPTY && word & PINNED == 0;
        // Acquire: pairs with `unpin`.
        let Ok(start) = entry.fetch_update(Acquire, Relaxed, |word| is_idle(word).then_some(EMPTY))
        else {
            return false;
        };
        // SAFETY: the stack cannot run, nor its arena be unmapped, until we release the lock.
        // A failure leaves a guard too many, which is harmless.
        let _ = unsafe { memory::set_access(start..start + guard_size, Access::All) };
        self.filled -= 1;
        true
    }
}

#[cfg(test)]
pub fn is_table_empty() -> bool {
    lock(&CLOCK).filled == 0 && TABLE.iter().all(|entry| entry.load(Relaxed) == EMPTY)
}
