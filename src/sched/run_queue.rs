//! A processor's run queue: a lock-free ring, and a run-next slot in front of it.
//!
//! Only the [`Local`] end adds, so adding takes plain stores. Whoever removes from the ring, owner
//! or thief, first reads the slots and then claims them with one compare-and-swap on `head`. If
//! that fails, the slots may have been reused, and what was read is dropped unseen. Indices only
//! grow, and 64 bits do not wrap.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::sys::sync::{AtomicPtr, AtomicUsize};

/// An owned value that is one pointer.
pub trait Pointer: Send {
    fn into_raw(self) -> NonNull<()>;

    /// # Safety
    ///
    /// `raw` must come from `into_raw`, and be turned back only once.
    unsafe fn from_raw(raw: NonNull<()>) -> Self;
}

struct Ends {
    head: AtomicUsize,
    tail: AtomicUsize,
    next: AtomicPtr<()>,
}

struct Ring<T, const N: usize> {
    ends: CachePadded<Ends>,
    /// Relaxed throughout: `tail` publishes a slot and `head` frees it.
    slots: [AtomicPtr<()>; N],
    items: PhantomData<fn(T) -> T>,
}

/// The end that belongs to the processor.
pub struct Local<T, const N: usize>(Arc<Ring<T, N>>);

/// The end that other threads see.
pub struct Stealer<T, const N: usize>(Arc<Ring<T, N>>);

pub fn new<T: Pointer, const N: usize>() -> (Local<T, N>, Stealer<T, N>) {
    let ring = Arc::new(Ring {
        ends: CachePadded::new(Ends {
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            next: AtomicPtr::new(ptr::null_mut()),
        }),
        slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
        items: PhantomData,
    });
    (Local(Arc::clone(&ring)), Stealer(ring))
}

impl<T: Pointer, const N: usize> Ring<T, N> {
    #[inline]
    fn slot(&self, index: usize) -> &AtomicPtr<()> {
        &self.slots[index % N]
    }

    /// Claims `count` slots from `head` on, which the caller has read already.
    #[inline]
    fn claim(&self, head: usize, count: usize) -> bool {
        // Release pairs with the Acquire of `head` in `push` and `steal_into`: our reads of the
        // slots come before their reuse.
        self.ends.head.compare_exchange(head, head + count, Release, Relaxed).is_ok()
    }

    #[inline]
    fn take_next(&self) -> Option<T> {
        if self.ends.next.load(Relaxed).is_null() {
            return None;
        }
        // Acquire pairs with the Release in `replace_next`.
        let raw = NonNull::new(self.ends.next.swap(ptr::null_mut(), Acquire))?;
        // SAFETY: the exchange gave the item to us alone.
        Some(unsafe { T::from_raw(raw) })
    }

    /// # Safety
    ///
    /// `raw` must have been read from a slot that the caller then claimed.
    #[inline]
    unsafe fn claimed(raw: *mut ()) -> T {
        // SAFETY: a claimed slot was filled by `push`, and is claimed only once.
        unsafe { T::from_raw(NonNull::new_unchecked(raw)) }
    }
}

// The owner alone writes `tail`, so it reads it Relaxed.
impl<T: Pointer, const N: usize> Local<T, N> {
    /// Adds to the back. A full ring passes its older half to `overflow`.
    #[inline]
    pub fn push(&mut self, item: T, overflow: impl FnOnce(Vec<T>)) {
        let tail = self.0.ends.tail.load(Relaxed);
        // Acquire pairs with the Release in `claim`.
        if tail - self.0.ends.head.load(Acquire) == N {
            self.make_room(overflow);
        }
        self.0.slot(tail).store(item.into_raw().as_ptr(), Relaxed);
        // Release pairs with the Acquire of `tail` in `steal_into`.
        self.0.ends.tail.store(tail + 1, Release);
    }

    #[cold]
    fn make_room(&mut self, overflow: impl FnOnce(Vec<T>)) {
        let ring = &*self.0;
        let head = ring.ends.tail.load(Relaxed) - N;
        // Acquire pairs with the Release in `claim`: on failure a thief has made room for us.
        // Release pairs with `steal_into`, which must not see this head with an older tail.
        if ring.ends.head.compare_exchange(head, head + N / 2, AcqRel, Acquire).is_ok() {
            // SAFETY: the slots are claimed, and nobody but us could refill them.
            let take = |index| unsafe { Ring::<T, N>::claimed(ring.slot(index).load(Relaxed)) };
            overflow((head..head + N / 2).map(take).collect());
        }
    }

    /// Takes from the front of the ring.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let tail = self.0.ends.tail.load(Relaxed);
        loop {
            // Relaxed: we wrote the slots ourselves, and `claim` checks the value.
            let head = self.0.ends.head.load(Relaxed);
            if head == tail {
                return None;
            }
            let raw = self.0.slot(head).load(Relaxed);
            if self.0.claim(head, 1) {
                // SAFETY: just claimed.
                return Some(unsafe { Ring::<T, N>::claimed(raw) });
            }
        }
    }

    /// Fills the run-next slot, and returns what was in it.
    #[inline]
    pub fn replace_next(&mut self, item: T) -> Option<T> {
        let previous = self.0.take_next();
        // Thieves only empty the slot, so a store loses nothing. Release pairs with `take_next`.
        self.0.ends.next.store(item.into_raw().as_ptr(), Release);
        previous
    }

    #[inline]
    pub fn take_next(&mut self) -> Option<T> {
        self.0.take_next()
    }
}

impl<T: Pointer, const N: usize> Stealer<T, N> {
    /// Moves up to half of the ring to `thief`, as far as there is room, and returns how many.
    pub fn steal_into(&self, thief: &mut Local<T, N>) -> usize {
        let (from, to) = (&*self.0, &*thief.0);
        let end = to.ends.tail.load(Relaxed);
        // Acquire pairs with the Release in `claim`.
        let room = N - (end - to.ends.head.load(Acquire));
        loop {
            // Acquire pairs with `claim` and `make_room`, so the tail is not behind this head.
            let head = from.ends.head.load(Acquire);
            // Acquire pairs with the Release in `push`.
            let tail = from.ends.tail.load(Acquire);
            let count = (tail - head).div_ceil(2).min(room);
            if count == 0 {
                return 0;
            }
            for offset in 0..count {
                to.slot(end + offset).store(from.slot(head + offset).load(Relaxed), Relaxed);
            }
            if from.claim(head, count) {
                // Release pairs with the Acquire of `tail` above, in whoever steals from the thief.
                to.ends.tail.store(end + count, Release);
                return count;
            }
        }
    }

    pub fn steal_next(&self) -> Option<T> {
        self.0.take_next()
    }

    /// How many are in the ring. Like `has_next`, a hint unless the caller has fenced.
    #[inline]
    pub fn len(&self) -> usize {
        let head = self.0.ends.head.load(Relaxed);
        self.0.ends.tail.load(Relaxed).saturating_sub(head)
    }

    #[inline]
    pub fn has_next(&self) -> bool {
        !self.0.ends.next.load(Relaxed).is_null()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && !self.has_next()
    }
}
