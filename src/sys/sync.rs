//! What the lock-free code is made of.
//!
//! Files that loom checks take their atomics, cells and waits from here and from nowhere else.
//! `tests/loom` compiles those same files against its own version of this module.

pub use std::cell::Cell;
pub use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence,
};

pub use super::backoff::{Backoff, await_batch, count_collisions, spin_briefly, stand_back};
pub use super::barrier::{cheapest_fence, heavy_fence, heavy_fence_price, light_fence};
pub use super::bell::Bell;
pub use super::cpus::affinity;
pub use super::futex::{futex_wait, futex_wake};

/// [`std::cell::UnsafeCell`], in the shape that lets loom see each access.
#[derive(Default)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Makes a constructor `const`, which it cannot be on loom's types.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_unless_loom;
