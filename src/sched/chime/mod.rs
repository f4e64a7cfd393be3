//! The runtime's own waker. Unlike any other it is not users' code, so the poller may wake it on
//! the spot.

mod driver;

use std::panic::Location;
use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Waker};
use std::{mem, ptr};

use driver::Desk;
pub use driver::Driver;
#[cfg(feature = "hyper")]
pub use driver::Errand;

use super::goroutine::Runnable;
use super::{
    Claim, Limit, Scheduler, WaitQueue, WaitReason, enter, enter_switchable, task, yield_now,
};
use crate::base::spin::SpinLock;
use crate::sys::fatal::fatal;

/// Where one goroutine or thread waits between two polls of a future.
#[derive(Default)]
pub struct Chime(SpinLock<State>);

#[derive(Default)]
struct State {
    /// It rang while nobody was waiting.
    has_rung: bool,
    waiter: WaitQueue,
    desk: Desk,
}

/// Who is to answer a ring.
pub enum Answer {
    Waiter(Claim),
    /// It needs a goroutine.
    Driver(Driver),
}

/// A static, unlike the table behind `Wake`, has one address by which to know it.
// SAFETY: in each function, the pointer stands for one reference to a chime, made by `raw_waker`.
static TABLE: RawWakerVTable = unsafe {
    RawWakerVTable::new(
        |chime| raw_waker(share(chime)),
        |chime| Arc::from_raw(chime.cast::<Chime>()).ring(),
        |chime| (*chime.cast::<Chime>()).ring(),
        |chime| drop(Arc::from_raw(chime.cast::<Chime>())),
    )
};

fn raw_waker(chime: Arc<Chime>) -> RawWaker {
    RawWaker::new(Arc::into_raw(chime).cast(), &TABLE)
}

/// # Safety
///
/// `data` must be that of a live waker with our table.
unsafe fn share(data: *const ()) -> Arc<Chime> {
    // SAFETY: it comes from `Arc::into_raw`, and the new reference is counted.
    unsafe {
        Arc::increment_strong_count(data.cast::<Chime>());
        Arc::from_raw(data.cast())
    }
}

impl Chime {
    pub fn waker(self: &Arc<Self>) -> Waker {
        // SAFETY: the table treats it as the `Arc` that it is, and a chime is `Send` and `Sync`.
        unsafe { Waker::from_raw(raw_waker(Arc::clone(self))) }
    }

    /// The chime that `waker` rings, if it is one of ours.
    #[inline]
    pub(super) fn behind(waker: &Waker) -> Option<&Self> {
        // SAFETY: it has our table, and so keeps a chime alive.
        ptr::eq(waker.vtable(), &TABLE).then(|| unsafe { &*waker.data().cast() })
    }

    /// The same, to keep.
    #[inline]
    pub(super) fn shared_by(waker: &Waker) -> Option<Arc<Self>> {
        // SAFETY: it has our table.
        Self::behind(waker).map(|_| unsafe { share(waker.data()) })
    }

    /// Waits until it rings, or for `limit`.
    #[track_caller]
    pub fn wait(&self, limit: Limit<'_>) {
        let mut entered = enter_switchable();
        let mut state = self.0.lock();
        if mem::take(&mut state.has_rung) {
            drop((state, entered));
            // A future that wakes itself means to let others run.
            return yield_now();
        }
        let (slot, reason) = (ptr::null_mut(), WaitReason::Future);
        entered.wait_in(state, |state| &mut state.waiter, slot, reason, limit);
    }

    fn ring(&self) {
        let mut entered = enter();
        match self.strike() {
            Some(Answer::Waiter(claim)) => entered.wake(claim),
            Some(Answer::Driver(driver)) => entered.ready(goroutine_for(|| driver.run())),
            None => {}
        }
    }

    /// Rings from inside the runtime.
    #[inline]
    pub(super) fn strike(&self) -> Option<Answer> {
        let mut state = self.0.lock();
        let waiter = state.waiter.claim_first().map(Answer::Waiter);
        let answer = waiter.or_else(|| state.desk.unattended.take().map(Answer::Driver));
        state.has_rung = answer.is_none();
        answer
    }
}

/// For what a wake-up sets off. It belongs to no test, whoever the waker is.
#[cold]
pub(super) fn goroutine_for(work: impl FnOnce() + Send + 'static) -> Runnable {
    let admitted = Scheduler::get().admit();
    let admitted = admitted.unwrap_or_else(|error| fatal!("no goroutine for a waker: {error}"));
    task::create_detached(admitted, Location::caller(), None, work)
}
