//! A processor's run queue: a lock-free ring, and a run-next slot in front of it.
//!
//! Only the [`Local`] end adds, so adding takes plain stores. Whoever removes from the ring, owner
//! or thief, first reads the slots and then claims them with one compare-and-swap on `head`. If
//! that fails, the slots may have been reused, and what was read is dropped unseen. Indices only
//! grow, and 64 bits do not wrap.
//!
//! That compare-and-swap is a good part of a short turn. So thieves pass a lock, the *gate*, and an
//! owner that has long not been robbed becomes its tenant, and removes with plain stores inside it.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::base::spin::{SpinGuard, SpinLock, Tenant};
use crate::sys::sync::{AtomicBool, AtomicPtr, AtomicUsize, heavy_fence_price};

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
    gate: SpinLock<()>,
    /// Since the owner last looked. Relaxed: a hint.
    was_robbed: AtomicBool,
}

struct Ring<T, const N: usize> {
    ends: CachePadded<Ends>,
    /// Relaxed throughout: `tail` publishes a slot and `head` frees it.
    slots: [AtomicPtr<()>; N],
    items: PhantomData<fn(T) -> T>,
}

/// The end that belongs to the processor.
pub struct Local<T, const N: usize> {
    ring: Arc<Ring<T, N>>,
    tenant: &'static Tenant,
    /// Turns since the last theft, or since the gate was last let.
    quiet_turns: u32,
}

/// The end that other threads see.
pub struct Stealer<T, const N: usize>(Arc<Ring<T, N>>);

pub fn new<T: Pointer, const N: usize>() -> (Local<T, N>, Stealer<T, N>) {
    let ring = Arc::new(Ring {
        ends: CachePadded::new(Ends {
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            next: AtomicPtr::new(ptr::null_mut()),
            gate: SpinLock::new(()),
            was_robbed: AtomicBool::new(false),
        }),
        slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
        items: PhantomData,
    });
    let tenant: &CachePadded<Tenant> = Box::leak(Box::default());
    (Local { ring: Arc::clone(&ring), tenant, quiet_turns: 0 }, Stealer(ring))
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
    fn has_next(&self) -> bool {
        !self.ends.next.load(Relaxed).is_null()
    }

    /// A thief must hold this while it claims anything.
    fn pass_gate(&self) -> SpinGuard<'_, ()> {
        self.ends.was_robbed.store(true, Relaxed);
        self.ends.gate.lock()
    }

    #[inline]
    fn take_next(&self) -> Option<T> {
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
        let tail = self.ring.ends.tail.load(Relaxed);
        // Acquire pairs with the Release in `claim`.
        if tail - self.ring.ends.head.load(Acquire) == N {
            self.make_room(overflow);
        }
        self.ring.slot(tail).store(item.into_raw().as_ptr(), Relaxed);
        // Release pairs with the Acquire of `tail` in `steal_into`.
        self.ring.ends.tail.store(tail + 1, Release);
    }

    #[cold]
    fn make_room(&mut self, overflow: impl FnOnce(Vec<T>)) {
        let ring = &*self.ring;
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
    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let (tail, alone) = (self.ring.ends.tail.load(Relaxed), self.alone());
        loop {
            // Relaxed: we wrote the slots ourselves, and `claim` checks the value.
            let head = self.ring.ends.head.load(Relaxed);
            if head == tail {
                return None;
            }
            let raw = self.ring.slot(head).load(Relaxed);
            if alone.is_some() {
                // Release, as in `claim`.
                self.ring.ends.head.store(head + 1, Release);
            } else if !self.ring.claim(head, 1) {
                continue;
            }
            // SAFETY: just claimed.
            return Some(unsafe { Ring::<T, N>::claimed(raw) });
        }
    }

    /// Fills the run-next slot, and returns what was in it.
    #[inline]
    pub fn replace_next(&mut self, item: T) -> Option<T> {
        let previous = self.take_next();
        // Thieves only empty the slot, so a store loses nothing. Release pairs with `take_next`.
        self.ring.ends.next.store(item.into_raw().as_ptr(), Release);
        previous
    }

    #[inline(always)]
    pub fn take_next(&mut self) -> Option<T> {
        if !self.ring.has_next() {
            return None;
        }
        let Some(_alone) = self.alone() else { return self.ring.take_next() };
        // Relaxed, twice: we filled it, and the gate orders the rest.
        let raw = NonNull::new(self.ring.ends.next.load(Relaxed))?;
        self.ring.ends.next.store(ptr::null_mut(), Relaxed);
        // SAFETY: no thief can have taken it too.
        Some(unsafe { T::from_raw(raw) })
    }

    /// Keeps thieves out, if that is free of cost.
    #[inline(always)]
    fn alone(&self) -> Option<SpinGuard<'_, ()>> {
        // SAFETY: the tenant goes with this end, which one thread has at a time, and has one lock.
        unsafe { self.ring.ends.gate.enter_as(self.tenant) }
    }

    /// Lets the gate once enough turns have gone by without a theft to pay for an eviction.
    pub fn count_turns(&mut self, turns: u32) {
        let ends = &self.ring.ends;
        if ends.was_robbed.load(Relaxed) {
            ends.was_robbed.store(false, Relaxed);
            self.quiet_turns = 0;
        } else if self.alone().is_none() {
            self.quiet_turns = self.quiet_turns.saturating_add(turns);
            if heavy_fence_price().is_some_and(|price| self.quiet_turns >= price) {
                // SAFETY: the heavy fence has a price only where it works.
                unsafe { self.let_gate() };
            }
        }
    }

    /// # Safety
    ///
    /// The light fence must be enough for the heavy one.
    pub unsafe fn let_gate(&mut self) {
        self.quiet_turns = 0;
        // SAFETY: as in `alone`, and passed on to the caller.
        drop(unsafe { self.ring.ends.gate.lock().let_to(self.tenant) });
    }
}

impl<T: Pointer, const N: usize> Stealer<T, N> {
    /// Moves up to half of the ring to `thief`, as far as there is room, and returns how many.
    pub fn steal_into(&self, thief: &mut Local<T, N>) -> usize {
        let (from, to) = (&*self.0, &*thief.ring);
        if self.is_ring_empty() {
            return 0;
        }
        let _gate = from.pass_gate();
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
        let _gate = self.has_next().then(|| self.0.pass_gate())?;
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
        self.0.has_next()
    }

    #[inline]
    fn is_ring_empty(&self) -> bool {
        self.0.ends.head.load(Relaxed) >= self.0.ends.tail.load(Relaxed)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.is_ring_empty() && !self.has_next()
    }
}
