//! A pool of fixed-size slots, for stacks and goroutine records.
//!
//! A free slot is in one of three places, from warm to cold:
//!
//! 1. a processor's [`Cache`], which needs no atomic operation;
//! 2. the shared depot's free list, which trades batches with the caches;
//! 3. its [`Arena`], where it holds no memory: it is fresh, or [`Pool::trim`] put it there.
//!
//! The pool never reads or writes a slot, as that would bring its page in. It keeps one word for
//! each free slot and nothing for those in use.
//!
//! Lock order: `growing`, `trimming`, `depot`. No mapping changes under the last.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, mem};

use super::arena::Arena;
pub use super::arena::Slot;
use crate::sys::memory;

/// How many slots move between a cache and the depot at once. A cache holds up to two batches.
const BATCH: usize = 64;

/// Each arena adds half as much again, from this size up to the larger of the two caps below.
const MIN_ARENA_BYTES: usize = 2 << 20;
const MAX_ARENA_BYTES: usize = 64 << 20;
const MAX_ARENA_SLOTS: usize = 4096;

/// One processor's free slots of one pool, last in, first out. Flush it before dropping it.
#[derive(Default)]
pub struct Cache(Vec<Slot>);

impl Cache {
    pub(super) fn as_mut_slice(&mut self) -> &mut [Slot] {
        &mut self.0
    }

    /// The slot that is `distance` takes away, if the cache reaches that far.
    #[inline]
    pub fn upcoming(&self, distance: usize) -> Option<&Slot> {
        self.0.iter().rev().nth(distance)
    }
}

/// Hands out slots of one size, with undefined contents. A slot goes back to the pool it came from.
pub struct Pool {
    slot_size: usize,
    before_unmap: fn(Range<usize>),
    depot: Mutex<Depot>,
    /// Held while mapping an arena, so that threads that run dry together add only one.
    growing: Mutex<()>,
    /// Held throughout a trim, during which some free slots are in none of the three places.
    trimming: Mutex<()>,
}

struct Depot {
    /// The most recently used last.
    free: Vec<Slot>,
    /// The least length of `free` since the last trim: that many slots were not needed.
    low_water: usize,
    /// The oldest first. They lend in that order, which lets the newer, larger ones empty.
    arenas: Vec<Arena>,
}

impl Pool {
    /// Maps nothing until a slot is needed.
    pub const fn new(slot_size: usize) -> Self {
        Self::with_unmap_hook(slot_size, |_| {})
    }

    /// A pool that calls `before_unmap` with the addresses of each arena it is about to trim away.
    pub(super) const fn with_unmap_hook(slot_size: usize, before_unmap: fn(Range<usize>)) -> Self {
        assert!(slot_size > 0);
        Self {
            slot_size,
            before_unmap,
            depot: Mutex::new(Depot { free: Vec::new(), low_water: 0, arenas: Vec::new() }),
            growing: Mutex::new(()),
            trimming: Mutex::new(()),
        }
    }

    /// Takes the most recently used slot. Fresh ones come in ascending order within an arena.
    #[inline]
    pub fn take(&self, cache: &mut Cache) -> io::Result<Slot> {
        loop {
            match cache.0.pop() {
                Some(slot) => return Ok(slot),
                None => self.refill(cache)?,
            }
        }
    }

    /// Frees a slot.
    #[inline]
    pub fn give(&self, cache: &mut Cache, slot: Slot) {
        if cache.0.len() == 2 * BATCH {
            self.spill(cache, BATCH);
        }
        cache.0.push(slot);
    }

    /// Takes a slot without a cache.
    pub fn take_one(&self) -> io::Result<Slot> {
        let mut taken = None;
        self.withdraw(1, |slot| taken = Some(slot))?;
        Ok(taken.expect("a withdrawal yields a slot"))
    }

    /// Frees a slot without a cache.
    pub fn give_one(&self, slot: Slot) {
        lock(&self.depot).free.push(slot);
    }

    /// Empties `cache`, so that other processors and [`trim`](Self::trim) can reach its slots.
    pub fn flush(&self, cache: &mut Cache) {
        if !cache.0.is_empty() {
            self.spill(cache, cache.0.len());
        }
    }

    /// Gives the kernel the free slots that nobody needed since the previous call, those in caches
    /// apart. Returns whether a later call could give more.
    pub fn trim(&self) -> bool {
        self.release(|depot| depot.low_water)
    }

    /// Gives the kernel every free slot that is not in a cache.
    pub fn trim_all(&self) {
        self.release(|depot| depot.free.len());
    }

    /// Gives `look` the address of every slot that has been handed out, free again or not. None is
    /// unmapped or wiped meanwhile, and callers take turns.
    pub fn with_all_slots<R>(&self, look: impl FnOnce(&mut dyn Iterator<Item = usize>) -> R) -> R {
        let _trimming = lock(&self.trimming);
        let used: Vec<_> = lock(&self.depot).arenas.iter().map(Arena::used).collect();
        look(&mut used.into_iter().flat_map(|range| range.step_by(self.slot_size)))
    }

    #[cold]
    fn refill(&self, cache: &mut Cache) -> io::Result<()> {
        cache.0.reserve_exact(2 * BATCH);
        self.withdraw(BATCH, |slot| cache.0.push(slot))
    }

    #[cold]
    fn spill(&self, cache: &mut Cache, count: usize) {
        lock(&self.depot).free.extend(cache.0.drain(..count));
    }

    /// Passes between one and `count` slots to `receive`, the best one last.
    fn withdraw(&self, count: usize, mut receive: impl FnMut(Slot)) -> io::Result<()> {
        let mut from_depot = || lock(&self.depot).lend(count, &mut receive);
        if from_depot() {
            return Ok(());
        }
        let _growing = lock(&self.growing);
        if from_depot() {
            return Ok(());
        }
        let mut arena = match self.reserve_arena() {
            Ok(arena) => arena,
            Err(_) => {
                // A trim in progress is about to return slots or address space.
                let _trimming = lock(&self.trimming);
                if from_depot() {
                    return Ok(());
                }
                self.reserve_arena()?
            }
        };
        arena.lend(count, receive);
        lock(&self.depot).arenas.push(arena);
        Ok(())
    }

    fn reserve_arena(&self) -> io::Result<Arena> {
        let reserved: usize =
            lock(&self.depot).arenas.iter().map(|arena| arena.range().len()).sum();
        let cap = MAX_ARENA_BYTES.max(MAX_ARENA_SLOTS * self.slot_size);
        let bytes = (reserved / 2).clamp(MIN_ARENA_BYTES, cap);
        Arena::reserve(self.slot_size, bytes.div_ceil(self.slot_size))
    }

    /// Releases the `count` longest-unused free slots. Returns whether others remain.
    fn release(&self, count: fn(&Depot) -> usize) -> bool {
        let _trimming = lock(&self.trimming);
        let mut idle = {
            let mut depot = lock(&self.depot);
            let count = count(&depot);
            let needed = depot.free.split_off(count);
            depot.low_water = needed.len();
            mem::replace(&mut depot.free, needed)
        };
        idle.sort_unstable_by_key(|slot| Reverse(slot.start()));
        while let Some(lowest) = idle.last().map(Slot::start) {
            let end = lock(&self.depot).arena_at(lowest).range().end;
            let higher = idle.partition_point(|slot| slot.start() >= end);
            self.return_to_arena(idle.split_off(higher));
        }
        !lock(&self.depot).free.is_empty()
    }

    /// Releases `slots`, which share an arena and are in descending order.
    fn return_to_arena(&self, mut slots: Vec<Slot>) {
        let address = slots[0].start();
        let mut depot = lock(&self.depot);
        if depot.arena_at(address).lent() == slots.len() {
            let index = depot.index_of_arena_at(address);
            let arena = depot.arenas.remove(index);
            depot.arenas.shrink_to_fit();
            drop(depot);
            (self.before_unmap)(arena.range());
            return drop(arena);
        }
        depot.arena_at(address).forbid_huge_pages();
        // Slots released earlier may share a page with these, so runs are formed from both.
        let mut earlier = mem::take(&mut depot.arena_at(address).released);
        drop(depot);

        let mut resident: Vec<usize> = slots.iter().rev().map(Slot::start).collect();
        slots.append(&mut earlier);
        slots.sort_by_key(|slot| Reverse(slot.start()));
        for run in slots.chunk_by(|upper, lower| upper.start() == lower.start() + self.slot_size) {
            let run = run[run.len() - 1].start()..run[0].start() + self.slot_size;
            let below = resident.partition_point(|&start| start < run.start);
            if below < resident.len() {
                resident.truncate(below);
                // SAFETY: we hold every slot in the run, and they are free.
                unsafe { memory::discard(run) };
            }
        }
        slots.shrink_to_fit();
        lock(&self.depot).arena_at(address).released = slots;
    }
}

impl Depot {
    /// Passes up to `count` slots to `receive`. Returns whether there were any.
    fn lend(&mut self, count: usize, mut receive: impl FnMut(Slot)) -> bool {
        if self.free.is_empty() {
            return self.arenas.iter_mut().any(|arena| arena.lend(count, &mut receive));
        }
        let kept = self.free.len().saturating_sub(count);
        self.free.drain(kept..).for_each(receive);
        self.low_water = self.low_water.min(kept);
        true
    }

    fn index_of_arena_at(&self, address: usize) -> usize {
        let holds_it = |arena: &Arena| arena.range().contains(&address);
        self.arenas.iter().position(holds_it).expect("a slot was given to the wrong pool")
    }

    fn arena_at(&mut self, address: usize) -> &mut Arena {
        let index = self.index_of_arena_at(address);
        &mut self.arenas[index]
    }
}

/// No user code runs under these locks, so poison says nothing worth a second panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
