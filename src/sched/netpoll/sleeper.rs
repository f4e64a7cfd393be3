//! Whom the poller wakes: a goroutine or thread that waits, or a future that has left its waker.

use std::sync::Arc;
use std::task::Waker;

use crate::sched::Claim;
use crate::sched::chime::{Answer, Chime, goroutine_for};
use crate::sched::goroutine::Runnable;

pub enum Sleeper {
    Waiter(Claim),
    Future(Callback),
}

/// A future's waker. Make it, and drop one that is not woken, outside the runtime.
pub enum Callback {
    Own(Arc<Chime>),
    /// Users' code, which gets a goroutine to run in.
    Foreign(Waker),
}

impl From<&Waker> for Callback {
    #[inline]
    fn from(waker: &Waker) -> Self {
        Chime::shared_by(waker).map_or_else(|| Self::Foreign(waker.clone()), Self::Own)
    }
}

impl Sleeper {
    /// Returns the goroutine, if any, that the caller is to queue. Call it inside the runtime, with
    /// no lock held.
    #[inline]
    pub fn wake(self) -> Option<Runnable> {
        let claim = match self {
            Self::Waiter(claim) => claim,
            Self::Future(Callback::Own(chime)) => match chime.strike()? {
                Answer::Waiter(claim) => claim,
                Answer::Driver(driver) => return Some(goroutine_for(|| driver.run())),
            },
            Self::Future(Callback::Foreign(waker)) => return Some(goroutine_for(|| waker.wake())),
        };
        // SAFETY: the claim was the right to wake it.
        claim.wake().map(|woken| unsafe { Runnable::new(woken) })
    }
}

/// Adapts `queue` to take sleepers.
pub fn waking(mut queue: impl FnMut(Runnable)) -> impl FnMut(Sleeper) {
    move |sleeper| sleeper.wake().into_iter().for_each(&mut queue)
}
