//! Goroutine stacks: reserved ranges that the kernel fills page by page, each above a guard.
//!
//! [`pool`] carves slots from [`arena`]s and recycles them, [`class`] lays a stack out in a slot,
//! [`guard`] makes its lower end fault, and [`overflow`] catches that fault. [`packed`] keeps an
//! idle stack as a copy, which [`codec`] shortens.

mod arena;
mod class;
mod codec;
mod guard;
pub mod overflow;
pub mod packed;
pub mod pool;

use std::ops::Range;
use std::sync::LazyLock;
use std::{array, io};

use class::Layout;
pub use class::{DEFAULT_LIMIT, MAX_LIMIT, SizeClass};
use pool::{Cache, Hooks, Pool, Slot};

use crate::sys::memory;

/// Code may keep data this far below its stack pointer.
const RED_ZONE: usize = 128;

static POOLS: LazyLock<[Pool; SizeClass::COUNT]> = LazyLock::new(|| {
    array::from_fn(|index| {
        let layout = Layout::new(SizeClass::from_index(index));
        let hooks = Hooks { before_unmap: guard::forget, before_discard: guard::unmark };
        Pool::with_hooks(layout.slot_size(), hooks)
    })
});

/// The sole right to a stack. Dropping it leaks the stack: free it, or give it to a [`StackCache`].
#[derive(Debug)]
#[must_use]
pub struct Stack {
    slot: Slot,
    layout: Layout,
}

const _: () = assert!(size_of::<Option<Stack>>() == 16);

impl Stack {
    /// Takes a stack without a cache.
    pub fn new(class: SizeClass) -> io::Result<Self> {
        Ok(Self { slot: POOLS[class.index()].take_one()?, layout: Layout::new(class) })
    }

    /// Frees an inactive stack without a cache.
    pub fn free(self) {
        POOLS[self.layout.class.index()].give_one(self.slot);
    }

    /// From the lowest usable address to the top, which is aligned to 64 bytes.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.layout.usable(self.slot.start())
    }

    /// The limit of its class. The range is a little longer.
    pub fn limit(&self) -> usize {
        self.layout.class.limit()
    }

    /// Whether a fault at `address` means that this stack overflowed. Async-signal-safe.
    pub fn guard_contains(&self, address: usize) -> bool {
        self.guard().contains(&address)
    }

    /// The pages that hold nothing while the stack is left at `stack_pointer`. May be empty.
    pub fn pages_below(&self, stack_pointer: usize) -> Range<usize> {
        let start = self.range().start;
        start..self.layout.page_of(stack_pointer - RED_ZONE).max(start)
    }

    /// Gives the kernel all but the top page of a free stack.
    pub fn shrink(&mut self) {
        shrink(std::slice::from_ref(&self.slot), self.layout);
    }

    /// The pages from the one that holds `address` to the top.
    fn pages_from(&self, address: usize) -> Range<usize> {
        self.layout.page_of(address)..self.span().end
    }

    /// The whole slot.
    fn span(&self) -> Range<usize> {
        self.slot.start()..self.slot.start() + self.layout.slot_size()
    }

    /// Zeroes the top page of an inactive stack, so that its next user inherits nothing there.
    pub fn scrub(&mut self) {
        let top = self.range().end;
        let bottom = (top - 1) & !4095;
        // SAFETY: that is usable memory of a stack that we own and nothing runs on.
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(bottom).write_bytes(0, top - bottom) };
    }

    /// Puts the guard in place. Code may run on the stack only from here to
    /// [`deactivate`](Self::deactivate), and the two calls must alternate.
    #[inline]
    pub fn activate(&mut self) {
        if !guard::is_permanent(&self.slot) {
            let guard = self.guard();
            guard::pin(&mut self.slot, guard);
        }
    }

    /// Says that nothing runs on the stack, so that it can do without its guard.
    #[inline]
    pub fn deactivate(&self) {
        if !guard::is_permanent(&self.slot) {
            guard::unpin(&self.slot);
        }
    }

    #[inline]
    fn guard(&self) -> Range<usize> {
        self.layout.guard(self.slot.start())
    }
}

/// One processor's free stacks of one class, the warmest first.
pub struct StackCache {
    pool: &'static Pool,
    layout: Layout,
    slots: Cache,
}

impl StackCache {
    /// An empty cache.
    pub fn new(class: SizeClass) -> Self {
        Self { pool: &POOLS[class.index()], layout: Layout::new(class), slots: Cache::default() }
    }

    /// Takes a stack of the cache's class.
    #[inline]
    pub fn take(&mut self) -> io::Result<Stack> {
        let slot = self.pool.take(&mut self.slots)?;
        if guard::is_fresh(&slot) {
            guard::mark_ahead(self.slots.as_mut_slice(), self.layout);
        }
        Ok(Stack { slot, layout: self.layout })
    }

    /// Gives the kernel all but the top page of each stack in the cache.
    pub fn shrink(&mut self) {
        shrink(self.slots.as_mut_slice(), self.layout);
    }

    /// Frees an inactive stack of any class.
    #[inline]
    pub fn give(&mut self, stack: Stack) {
        if stack.layout.class == self.layout.class {
            self.pool.give(&mut self.slots, stack.slot);
        } else {
            stack.free();
        }
    }

    /// Empties the cache, so that other processors and [`trim`] can reach its stacks.
    pub fn flush(&mut self) {
        self.pool.flush(&mut self.slots);
    }
}

impl Drop for StackCache {
    fn drop(&mut self) {
        self.flush();
    }
}

fn shrink(free: &[Slot], layout: Layout) {
    let depths: Vec<_> = free.iter().map(|slot| layout.depths(slot.start())).collect();
    // SAFETY: the slots are free, and we have borrowed them.
    unsafe { memory::discard_each(&depths) };
}

/// Gives the kernel all but the top page of the free stacks that are next to be used, those in
/// caches apart. The others are left to [`trim`].
pub fn shrink_free() {
    const WARM: usize = 16 << 10;
    for (index, pool) in POOLS.iter().enumerate() {
        pool.visit_free(WARM, |free| shrink(free, Layout::new(SizeClass::from_index(index))));
    }
}

fn all_pools() -> impl Iterator<Item = &'static Pool> {
    POOLS.iter().chain(packed::pools())
}

/// Gives the kernel the free stacks that nobody needed since the previous call, those in caches
/// apart. Returns whether a later call could give more.
pub fn trim() -> bool {
    all_pools().filter(|pool| pool.trim()).count() > 0
}

/// Gives the kernel every free stack that is not in a cache.
pub fn trim_all() {
    all_pools().for_each(Pool::trim_all);
}

/// Gives the kernel `count` free stacks of each class that has so many. Returns whether any had.
pub fn trim_some(count: usize) -> bool {
    POOLS.iter().filter(|pool| pool.trim_some(count)).count() > 0
}

/// What can be said of all stacks without a lock or a system call.
pub struct Totals {
    /// Those in use, and free ones that have not gone back to the kernel.
    pub stacks: usize,
    /// Bytes of address space.
    pub reserved: usize,
    pub packed_stacks: usize,
    /// Bytes that the copies of packed stacks take.
    pub packed: usize,
}

pub fn totals() -> Totals {
    let (packed_stacks, packed) = packed::totals();
    let stacks = POOLS.iter().map(Pool::lent).sum();
    let reserved = POOLS.iter().map(Pool::reserved_bytes).sum();
    Totals { stacks, reserved, packed_stacks, packed }
}

/// Asks the kernel about every page of every stack. Call it where the thread is not preempted.
pub fn resident_bytes() -> usize {
    POOLS.iter().flat_map(Pool::used).map(memory::resident_bytes).sum()
}

/// Whether `address` is in a stack, and not in its guard. Async-signal-safe.
pub fn is_in_a_stack(address: usize) -> bool {
    for (index, pool) in POOLS.iter().enumerate() {
        let find = |arena: Range<usize>| arena.contains(&address).then_some(arena.start);
        if let Some(arena) = pool.search_used(&find) {
            let layout = Layout::new(SizeClass::from_index(index));
            return !layout.guard(0).contains(&((address - arena) % layout.slot_size()));
        }
    }
    false
}

#[cfg(test)]
mod tests;
