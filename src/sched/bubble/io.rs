//! Telling the supervisor which descriptors a bubble owns, and which it waits for.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::panic::Location;
use std::sync::Arc;
use std::task::{Wake, Waker};

use super::ledger::Party;
use super::{Bubble, Caller, with_current, with_member};
use crate::poll::Direction;
use crate::sched::enter;

#[derive(Clone, Copy)]
pub struct SocketWait {
    pub fd: RawFd,
    pub direction: Direction,
    pub(super) site: &'static Location<'static>,
}

/// Keeps a descriptor in the notes of the bubble that made it. Drop it before closing that.
pub struct Listing(Arc<Bubble>, RawFd);

impl Listing {
    #[inline]
    pub fn new(fd: BorrowedFd<'_>) -> Option<Box<Self>> {
        with_current(|bubble| {
            bubble.notes().descriptors.insert(fd.as_raw_fd());
            Box::new(Self(Arc::clone(bubble), fd.as_raw_fd()))
        })
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.notes().descriptors.remove(&self.1);
    }
}

/// Call before waiting for a descriptor, and keep the result until afterwards.
#[inline(always)]
#[track_caller]
pub fn awaiting(fd: BorrowedFd<'_>, direction: Direction) -> Option<impl Drop + use<>> {
    struct Forget;
    impl Drop for Forget {
        fn drop(&mut self) {
            with_member(|member| member.socket.take());
        }
    }
    let wait = SocketWait { fd: fd.as_raw_fd(), direction, site: Location::caller() };
    with_member(move |member| {
        member.socket.set(Some(wait));
        Forget
    })
}

/// The same for a future: the descriptor counts as awaited for as long as the resulting waker lives.
/// Call it outside the runtime.
#[inline(always)]
pub fn awaiting_with(fd: BorrowedFd<'_>, direction: Direction, waker: &Waker) -> Option<Waker> {
    with_current(move |bubble| {
        let wait = SocketWait { fd: fd.as_raw_fd(), direction, site: Location::caller() };
        let party = bubble.read(|ledger| ledger.add_future(wait));
        Arc::new(Interest { bubble: Arc::clone(bubble), party, waker: waker.clone() }).into()
    })
}

struct Interest {
    bubble: Arc<Bubble>,
    party: Party,
    waker: Waker,
}

impl Wake for Interest {
    fn wake(self: Arc<Self>) {
        self.waker.wake_by_ref();
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.bubble.update(&mut enter(), Caller::GoesOn, |ledger| ledger.remove_future(self.party));
    }
}
