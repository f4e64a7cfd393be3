//! How a member parks.
//!
//! It does not leave its own waiter in the queue but a [`Relay`], which a waker takes for a thread's.
//! So waking an ordinary goroutine has nothing to check.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use super::ledger::{Due, Ledger, Waiting};
use super::{Bubble, Caller, Member};
use crate::sched::entered::Entered;
use crate::sched::goroutine::GoroutineRef;
use crate::sched::waiter::Relay;
use crate::sched::{Limit, Place, WaitReason, Waiter, Wakeup};
use crate::sys::clock::Time;

type Publish<'a> = Box<dyn FnOnce(&mut Entered, &Waiter, &Place) -> bool + 'a>;
type Finish<'a> = Box<dyn FnOnce(&Place, Wakeup) + 'a>;
/// Where a member that keeps its thread sleeps. It may give up, which counts as a timeout.
pub type Block<'a> = Box<dyn FnOnce(&Waiter, Time) + 'a>;

#[repr(C)]
struct Wait<'a> {
    relay: Relay<GoroutineRef>,
    place: Place,
    bubble: &'a Bubble,
    id: u64,
    /// `None` if it waits as a thread.
    goroutine: Option<GoroutineRef>,
    /// It may be woken before it is counted out. This belongs to the bubble's lock.
    is_over: Cell<bool>,
}

impl Wait<'_> {
    /// # Safety
    ///
    /// `address` must be that of a wait which the caller has claimed.
    unsafe fn on_wake(address: usize) -> Option<GoroutineRef> {
        // SAFETY: a claimed wait stays until it is woken, which is after this returns.
        let wait = unsafe { &*ptr::with_exposed_provenance::<Wait<'_>>(address) };
        wait.end();
        // SAFETY: a goroutine that waits has started.
        unsafe { wait.goroutine?.started() }.waiter.try_claim()?.wake()
    }

    fn end(&self) {
        let mut ledger = self.bubble.ledger.lock();
        self.is_over.set(true);
        ledger.resume(self.id);
    }
}

impl Member {
    /// Whether a wait is for the bubble to count. One is not if it is inside another, as that of a
    /// tracing subscriber can be.
    pub(in crate::sched) fn counts_wait(&self) -> bool {
        !self.is_waiting.get()
    }

    /// As `Entered::park_with`, on the virtual clock. With `block`, it keeps its thread.
    pub(in crate::sched) fn park(
        &self,
        entered: &mut Entered,
        reason: WaitReason,
        limit: Limit<'_>,
        publish: Publish<'_>,
        finish: Finish<'_>,
        block: Option<Block<'_>>,
    ) -> Wakeup {
        let goroutine = entered.goroutine().expect("a member is a goroutine");
        // SAFETY: it is running, so it has started.
        let own = unsafe { goroutine.started() };
        let socket = self.socket.get();
        let site = socket.map_or(own.wait_site.get(), |socket| socket.site);
        if self.is_abandoned() && !reason.is_for_lock() {
            // These may hold a queue's lock.
            drop((publish, finish, block));
            entered.inside().freeze();
        }
        // Not a `Box`, which would claim to be the only pointer to it.
        let wait = Rc::new(Wait {
            relay: Relay::new(Wait::on_wake),
            place: Place::default(),
            bubble: &self.bubble,
            id: self.id,
            goroutine: block.is_none().then_some(goroutine),
            is_over: Cell::new(false),
        });
        Rc::as_ptr(&wait).expose_provenance();
        let waiter = &wait.relay.waiter;
        waiter.prepare(true);
        own.waiter.prepare(false);
        if publish(entered, waiter, &wait.place) {
            let subscription = limit.cancellation.map(|it| it.subscribe(waiter));
            let is_cancelled = matches!(subscription, Some(None));
            let deadline = if is_cancelled { Time::ZERO } else { limit.deadline };
            self.is_waiting.set(true);
            self.bubble.update(entered, Caller::Leaves, |ledger| {
                // The kernel finishes with a file by itself, so that is as good as running.
                if !wait.is_over.get() && !matches!(reason, WaitReason::File) {
                    let timer = self.set_timer(ledger, deadline, waiter);
                    ledger.block(self.id, Waiting { reason, site, timer }, socket);
                }
            });
            match block {
                None => entered.inside().suspend_parked(),
                Some(block) => {
                    entered.inside().release();
                    block(waiter, Time::NEVER);
                    wait.end();
                }
            }
            self.is_waiting.set(false);
        }
        let wakeup = if waiter.has_timed_out() { Wakeup::TimedOut } else { Wakeup::Woken };
        finish(&wait.place, wakeup);
        let inside = entered.inside();
        if inside.processor().is_none() && !inside.machine().is_announced() {
            inside.regain();
        }
        inside.machine().watch_if_abandoned();
        wakeup
    }

    fn set_timer(
        &self,
        ledger: &mut Ledger,
        deadline: Time,
        waiter: &Waiter,
    ) -> Option<super::Key> {
        let due = Due::TimeOut(self.id, NonNull::from(waiter));
        (deadline != Time::NEVER).then(|| ledger.add_timer(deadline, self.bubble.now(), due))
    }
}

impl WaitReason {
    /// Whether it is for something that a goroutine outside the bubble may hold for a moment.
    pub fn is_for_lock(self) -> bool {
        matches!(self, Self::Mutex | Self::Once | Self::RwLockRead | Self::RwLockWrite)
    }
}
