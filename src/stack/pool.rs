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
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

use super::arena::Arena;
pub use super::arena::Slot;
use crate::sys::memory;

/// How many slots move between a cache and the depot at once. A cache holds up to two batches.
const BATCH: usize = 64;
/// The same for slots of less than 1 KiB, which are cheap to keep and are used up faster.
const SMALL_SLOTS_BATCH: usize = 512;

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
    batch: usize,
    hooks: Hooks,
    /// How many slots are out of their arenas, and how many bytes are mapped. Relaxed: statistics.
    lent: AtomicUsize,
    reserved: AtomicUsize,
    depot: Mutex<Depot>,
    /// Held while mapping an arena, so that threads that run dry together add only one.
    growing: Mutex<()>,
    /// Held throughout a trim, during which some free slots are in none of the three places.
    trimming: Mutex<()>,
}

/// What a pool calls before it gives memory to the kernel.
pub(super) struct Hooks {
    /// With the addresses of an arena.
    pub before_unmap: fn(Range<usize>),
    /// With free slots that lie side by side, and the addresses that they cover.
    pub before_discard: fn(&mut [Slot], Range<usize>),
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
        Self::with_hooks(slot_size, Hooks { before_unmap: |_| {}, before_discard: |_, _| {} })
    }

    pub(super) const fn with_hooks(slot_size: usize, hooks: Hooks) -> Self {
        assert!(slot_size > 0);
        Self {
            slot_size,
            batch: if slot_size < 1024 { SMALL_SLOTS_BATCH } else { BATCH },
            hooks,
            lent: AtomicUsize::new(0),
            reserved: AtomicUsize::new(0),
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
        if cache.0.len() == 2 * self.batch {
            self.spill(cache, self.batch);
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

    /// Gives the kernel the `count` coldest free slots, if there are so many. Returns whether it did.
    pub fn trim_some(&self, count: usize) -> bool {
        let has_enough = lock(&self.depot).free.len() >= count;
        if has_enough {
            self.release(|depot| count.min(depot.free.len()));
        }
        has_enough
    }

    /// How many slots are in use, or free and not yet given to the kernel.
    #[inline]
    pub fn lent(&self) -> usize {
        self.lent.load(Relaxed)
    }

    pub fn reserved_bytes(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    /// The addresses of the slots that have been handed out, free again or not. Out of date at once.
    pub fn used(&self) -> Vec<Range<usize>> {
        lock(&self.depot).arenas.iter().map(Arena::used).collect()
    }

    /// Gives `look` what is [`used`](Self::used). None of that is unmapped or wiped meanwhile, and
    /// callers take turns.
    pub fn with_used<R>(&self, look: impl FnOnce(Vec<Range<usize>>) -> R) -> R {
        let _trimming = lock(&self.trimming);
        look(self.used())
    }

    /// For a signal handler: the first thing that `look` finds in a [`used`](Self::used) range. It
    /// gives up if the lock is not to be had, since the interrupted code may hold it.
    pub fn search_used<R>(&self, look: &dyn Fn(Range<usize>) -> Option<R>) -> Option<R> {
        for _ in 0..1000 {
            match self.depot.try_lock() {
                Ok(depot) => return depot.arenas.iter().find_map(|arena| look(arena.used())),
                Err(_) => thread::sleep(Duration::from_millis(1)),
            }
        }
        None
    }

    /// Lends `visit` the `count` warmest free slots that are not in a cache, a batch at a time.
    pub(super) fn visit_free(&self, count: usize, visit: impl Fn(&[Slot])) {
        for index in 0..count / BATCH {
            match lock(&self.depot).free.rchunks(BATCH).nth(index) {
                Some(batch) => visit(batch),
                None => return,
            }
        }
    }

    #[cold]
    fn refill(&self, cache: &mut Cache) -> io::Result<()> {
        cache.0.reserve_exact(2 * self.batch);
        self.withdraw(self.batch, |slot| cache.0.push(slot))
    }

    #[cold]
    fn spill(&self, cache: &mut Cache, count: usize) {
        lock(&self.depot).free.extend(cache.0.drain(..count));
    }

    /// Passes between one and `count` slots to `receive`, the best one last.
    fn withdraw(&self, count: usize, mut receive: impl FnMut(Slot)) -> io::Result<()> {
        let lend_from = |arena: &mut Arena, receive: &mut dyn FnMut(Slot)| {
            let before = arena.lent();
            arena.lend(count, receive);
            self.lent.fetch_add(arena.lent() - before, Relaxed);
        };
        let mut from_depot = || {
            let mut depot = lock(&self.depot);
            depot.lend(count, &mut receive)
                || (depot.arenas.iter_mut().find(|arena| arena.has_room()))
                    .map(|arena| lend_from(arena, &mut receive))
                    .is_some()
        };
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
        lend_from(&mut arena, &mut receive);
        self.reserved.fetch_add(arena.range().len(), Relaxed);
        lock(&self.depot).arenas.push(arena);
        Ok(())
    }

    fn reserve_arena(&self) -> io::Result<Arena> {
        let cap = MAX_ARENA_BYTES.max(MAX_ARENA_SLOTS * self.slot_size);
        let bytes = (self.reserved_bytes() / 2).clamp(MIN_ARENA_BYTES, cap);
        Arena::reserve(self.slot_size, bytes.div_ceil(self.slot_size))
    }

    /// Releases the `count` longest-unused free slots. Returns whether others remain.
    fn release(&self, count: impl FnOnce(&Depot) -> usize) -> bool {
        let _trimming = lock(&self.trimming);
        let mut idle = {
            let mut depot = lock(&self.depot);
            let count = count(&depot);
            let needed = depot.free.split_off(count);
            depot.low_water = needed.len();
            mem::replace(&mut depot.free, needed)
        };
        self.lent.fetch_sub(idle.len(), Relaxed);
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
            self.reserved.fetch_sub(arena.range().len(), Relaxed);
            (self.hooks.before_unmap)(arena.range());
            return drop(arena);
        }
        depot.arena_at(address).forbid_huge_pages();
        // Slots released earlier may share a page with these, so runs are formed from both.
        let mut earlier = mem::take(&mut depot.arena_at(address).released);
        drop(depot);

        let mut resident: Vec<usize> = slots.iter().rev().map(Slot::start).collect();
        slots.append(&mut earlier);
        slots.sort_by_key(|slot| Reverse(slot.start()));
        let is_above = |upper: &Slot, lower: &Slot| upper.start() == lower.start() + self.slot_size;
        for run in slots.chunk_by_mut(is_above) {
            let span = run[run.len() - 1].start()..run[0].start() + self.slot_size;
            let below = resident.partition_point(|&start| start < span.start);
            if below < resident.len() {
                resident.truncate(below);
                (self.hooks.before_discard)(run, span.clone());
                // SAFETY: we hold every slot in the run, and they are free.
                unsafe { memory::discard(span) };
            }
        }
        slots.shrink_to_fit();
        lock(&self.depot).arena_at(address).released = slots;
    }
}

impl Depot {
    /// Passes up to `count` free slots to `receive`. Returns whether there were any.
    fn lend(&mut self, count: usize, receive: impl FnMut(Slot)) -> bool {
        if self.free.is_empty() {
            return false;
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
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
