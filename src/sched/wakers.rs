//! Waking futures. A waker is users' code, so it cannot run where the runtime finds it.

use std::panic::{self, AssertUnwindSafe, Location};
use std::task::Waker;
use std::{io, mem};

use super::entered::Entered;
use super::{Scheduler, task};
use crate::sys::fatal::fatal;

/// Wakers that are woken when this is dropped, which must be outside the runtime. It is one word, so
/// that it costs next to nothing while it is empty.
#[derive(Default)]
pub struct Wakers(Option<Box<Link>>);

struct Link {
    waker: Waker,
    next: Option<Box<Self>>,
}

impl Wakers {
    #[cold]
    pub fn push(&mut self, waker: Waker) {
        self.0 = Some(Box::new(Link { waker, next: self.0.take() }));
    }

    /// Leaves them to a new goroutine, for a caller that is about to wait or to end.
    pub fn delegate(self, entered: &mut Entered) {
        if self.0.is_none() {
            return;
        }
        let admitted: io::Result<_> = match entered.processor() {
            Some(processor) => processor.admit(),
            None => Scheduler::get_or_start().and_then(Scheduler::admit),
        };
        let admitted = admitted.unwrap_or_else(|error| fatal!("no goroutine for a waker: {error}"));
        let site = Location::caller();
        let options = entered.share_membership(admitted.0, site);
        entered.ready(task::create_detached(admitted, site, options, move || drop(self)));
    }
}

impl Drop for Wakers {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(first) = self.0.take() {
            wake_all(first);
        }
    }
}

/// A waker's panic has been printed, and goes no further: it would cost a bystander the message that
/// it has just received, and the other futures their wake-up.
#[cold]
fn wake_all(first: Box<Link>) {
    let mut rest = Some(first);
    while let Some(link) = rest {
        let Link { waker, next } = *link;
        mem::forget(panic::catch_unwind(AssertUnwindSafe(|| waker.wake())));
        rest = next;
    }
}
