//! Driving a future.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::{mem, ptr};

use crate::base::spin::SpinLock;
use crate::sched::{self, Limit, WaitQueue, WaitReason, enter, enter_switchable};

/// Runs a future to its end. Between polls only the calling goroutine is parked, until the future's
/// waker is woken. On a plain thread it blocks the thread.
///
/// A future that needs a particular runtime, as tokio's sockets and timers do, has to be spawned on
/// that runtime. Pass the handle that it gives you here.
///
/// ```
/// let sum = goro::block_on(async {
///     let (left, right) = (goro::go!(|| 40), goro::go!(|| 2));
///     left.await.unwrap() + right.await.unwrap()
/// });
/// assert_eq!(sum, 42);
/// ```
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let bell = Arc::new(Bell::default());
    let waker = Waker::from(Arc::clone(&bell));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        bell.wait();
    }
}

#[derive(Default)]
struct Bell(SpinLock<State>);

#[derive(Default)]
struct State {
    /// It rang while nobody was waiting.
    has_rung: bool,
    waiter: WaitQueue,
}

impl Bell {
    #[track_caller]
    fn wait(&self) {
        let mut entered = enter_switchable();
        let mut state = self.0.lock();
        if mem::take(&mut state.has_rung) {
            drop((state, entered));
            // A future that wakes itself means to let others run.
            return sched::yield_now();
        }
        let (slot, reason) = (ptr::null_mut(), WaitReason::Future);
        entered.wait_in(state, |state| &mut state.waiter, slot, reason, Limit::NONE);
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut entered = enter();
        let mut state = self.0.lock();
        let waiter = state.waiter.claim_first();
        state.has_rung = waiter.is_none();
        drop(state);
        entered.wake_all(waiter.into_iter());
    }
}
