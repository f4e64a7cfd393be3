//! Goroutines that their parent outlives.

use std::any::Any;
use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, mem};

use super::entered::{Entered, enter_switchable};
use super::goroutine::{Options, WaitReason};
use super::task::{Guardian, Task, spawn_guarded};
use super::{Limit, Waiter};

type Payload = Box<dyn Any + Send>;

pub struct Family {
    /// The children that have not ended, and the parent until it waits. AcqRel on the way down, so
    /// that whoever comes last has seen all that the others did.
    members: AtomicUsize,
    /// Relaxed: published by the parent's step down.
    parent: AtomicPtr<Waiter>,
    panics: Mutex<Panics>,
    after_panic: Option<Box<dyn Fn() + Send + Sync>>,
}

/// The children's panics that nobody has redeemed, in the order in which they came.
#[derive(Default)]
struct Panics {
    issued: u64,
    payloads: BTreeMap<u64, Payload>,
}

/// What a child's task holds in place of its panic, which so outlasts a forgotten task.
struct Receipt(u64);

/// A child's share in `members`.
struct Member(NonNull<Family>);

impl Family {
    /// `after_panic` is called by each child that has panicked, and must not panic.
    pub fn new(after_panic: Option<Box<dyn Fn() + Send + Sync>>) -> Self {
        let (members, parent) = (AtomicUsize::new(1), AtomicPtr::default());
        Self { members, parent, panics: Mutex::default(), after_panic }
    }

    /// # Safety
    ///
    /// The family, and all that `F` and `T` borrow, must last until [`wait`](Self::wait) returns.
    /// The caller must be the parent before it waits, or be outlived by it or by a child.
    #[inline]
    #[track_caller]
    pub unsafe fn spawn<F, T>(
        &self,
        closure: F,
        options: Option<Box<Options>>,
    ) -> io::Result<Task<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        // Relaxed: the caller's share keeps the count above zero.
        self.members.fetch_add(1, Relaxed);
        // SAFETY: `wait` returns only once the member has been released.
        let spawned = unsafe { spawn_guarded(closure, options, Member(self.into())) };
        spawned.inspect_err(|_| _ = self.members.fetch_sub(1, Relaxed))
    }

    /// Waits for every child, and returns the first panic that was not redeemed. Call it once.
    #[track_caller]
    pub fn wait(&self) -> Option<Payload> {
        // Acquire pairs with `release`.
        if self.members.load(Acquire) != 1 {
            let publish = |waiter: &Waiter, _: &_| {
                self.parent.store(ptr::from_ref(waiter).cast_mut(), Relaxed);
                self.members.fetch_sub(1, AcqRel) != 1
            };
            enter_switchable().park(WaitReason::Scope, Limit::NONE, publish, |_| ());
        }
        let payloads = mem::take(&mut self.panics().payloads);
        payloads.into_values().next()
    }

    /// Turns what joining a child has failed with into that child's panic.
    pub fn redeem(&self, receipt: Payload) -> Payload {
        let receipt = receipt.downcast::<Receipt>().expect("a child's panic is intercepted");
        self.panics().payloads.remove(&receipt.0).expect("a receipt is redeemed once")
    }

    fn panics(&self) -> MutexGuard<'_, Panics> {
        self.panics.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Guardian for Member {
    #[cold]
    fn intercept(&self, payload: Payload) -> Payload {
        // SAFETY: the parent waits for us.
        let family = unsafe { self.0.as_ref() };
        let mut panics = family.panics();
        panics.issued += 1;
        let receipt = Receipt(panics.issued);
        panics.payloads.insert(receipt.0, payload);
        drop(panics);
        family.after_panic.iter().for_each(|react| react());
        Box::new(receipt)
    }

    #[inline]
    fn release(self, entered: &mut Entered) {
        let family = self.0.as_ptr();
        // SAFETY: the family stays until we have stepped down or, if we are last, woken the parent.
        let parent = unsafe {
            ((*family).members.fetch_sub(1, AcqRel) == 1).then(|| &*(*family).parent.load(Relaxed))
        };
        if let Some(claim) = parent.and_then(Waiter::try_claim) {
            entered.wake(claim);
        }
    }
}
