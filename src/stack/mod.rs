//! Goroutine stacks: reserved ranges that the kernel fills page by page, each above a guard.
//!
//! [`pool`] carves slots from [`arena`]s and recycles them, [`class`] lays a stack out in a slot,
//! [`guard`] makes its lower end fault, and [`overflow`] catches that fault.

mod arena;
mod class;
mod guard;
pub mod overflow;
pub mod pool;

use std::ops::Range;
use std::sync::LazyLock;
use std::{array, io};

use class::Layout;
pub use class::{DEFAULT_LIMIT, MAX_LIMIT, SizeClass};
use pool::{Cache, Pool, Slot};

static POOLS: LazyLock<[Pool; SizeClass::COUNT]> = LazyLock::new(|| {
    array::from_fn(|index| {
        let layout = Layout::new(SizeClass::from_index(index));
        Pool::with_unmap_hook(layout.slot_size(), guard::forget)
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

/// Gives the kernel the free stacks that nobody needed since the previous call, those in caches
/// apart. Returns whether a later call could give more.
pub fn trim() -> bool {
    POOLS.iter().filter(|pool| pool.trim()).count() > 0
}

/// Gives the kernel every free stack that is not in a cache.
pub fn trim_all() {
    POOLS.iter().for_each(Pool::trim_all);
}

#[cfg(test)]
mod tests;
