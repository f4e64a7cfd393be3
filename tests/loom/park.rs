//! Parking and waking: one claim wins, its message arrives, and nobody touches a waiter that is gone.

use std::ptr;
use std::rc::Rc;

use crate::base::parker::Parker;
use crate::base::spin::SpinLock;
use crate::sched::status::Status;
use crate::sched::waiter::{Claim, Place, WaitQueue, Waiter};
use crate::sys::clock::Time;
use crate::sys::sync::Cell;
use crate::{check, spawn};

type Slot = Cell<Option<u32>>;

/// Holds one message, or hands it to the first waiter. Goroutines are `()`.
#[derive(Default)]
struct Mailbox(SpinLock<State>);

#[derive(Default)]
struct State {
    waiters: WaitQueue<()>,
    message: Option<u32>,
}

/// Returns the goroutine to queue, if the waiter is one.
fn deliver(claim: Claim<()>, message: u32) -> Option<()> {
    // SAFETY: every waiter here leaves a `Slot`, and the claim lends it to us.
    unsafe { &*claim.slot().cast::<Slot>() }.set(Some(message));
    claim.wake()
}

impl Mailbox {
    fn send(&self, message: u32) -> Option<()> {
        let mut state = self.0.lock();
        let Some(claim) = state.waiters.claim_first() else {
            state.message = Some(message);
            return None;
        };
        drop(state);
        deliver(claim, message)
    }

    /// Gives `message` to all who wait, and keeps it for those who come later.
    fn broadcast(&self, message: u32) {
        let mut state = self.0.lock();
        state.message = Some(message);
        let claims = state.waiters.claim_all();
        drop(state);
        claims.for_each(|claim| assert_eq!(deliver(claim, message), None));
    }

    /// Waits as a thread, and frees its records as soon as the real code would.
    fn receive(&self, deadline: Time) -> Option<u32> {
        let mut state = self.0.lock();
        if state.message.is_some() {
            return state.message;
        }
        let wait = Wait::new(None, deadline != Time::NEVER);
        wait.join(0, &mut state);
        drop(state);
        wait.waiter.block_thread(deadline);
        if wait.waiter.has_timed_out() {
            wait.withdraw(0, self);
        }
        wait.outcome()
    }

    fn left_over(&self) -> Option<u32> {
        let mut state = self.0.lock();
        assert!(state.waiters.claim_first().is_none());
        state.message
    }
}

/// Must stay where it is from `join` until each place has been withdrawn or has woken it.
struct Wait {
    waiter: Waiter<()>,
    places: [Place<()>; 2],
    slot: Slot,
}

impl Wait {
    fn new(goroutine: Option<()>, contested: bool) -> Self {
        let waiter = Waiter::new(goroutine);
        waiter.prepare(contested);
        Self { waiter, places: Default::default(), slot: Slot::default() }
    }

    fn join(&self, place: usize, state: &mut State) {
        let slot = ptr::from_ref(&self.slot).cast_mut().cast();
        // SAFETY: the models join once with each place, and keep the rule above.
        unsafe { state.waiters.push(&self.places[place], &self.waiter, slot) };
    }

    fn withdraw(&self, place: usize, mailbox: &Mailbox) {
        // SAFETY: the models name the mailbox that the place joined, after the wait.
        unsafe { mailbox.0.lock().waiters.remove(&self.places[place]) };
    }

    fn outcome(&self) -> Option<u32> {
        assert_eq!(self.waiter.has_timed_out(), self.slot.get().is_none());
        self.slot.get()
    }
}

#[test]
fn a_token_that_misses_a_timed_park_is_kept_for_the_next() {
    check(4, || {
        let shared = Rc::new((Parker::default(), Cell::new(0)));
        let waker = spawn(&shared, |(parker, data)| {
            data.set(7);
            parker.unpark();
        });
        let (parker, data) = &*shared;
        if !parker.park_until(Time::SOON) {
            parker.park();
        }
        assert_eq!(data.get(), 7);
        assert!(!parker.has_token());
        waker.join().unwrap();
    });
}

#[test]
fn a_waiting_thread_gets_the_message() {
    check(4, || {
        let mailbox = Rc::new(Mailbox::default());
        let sender = spawn(&mailbox, |mailbox| mailbox.send(7));
        assert_eq!(mailbox.receive(Time::NEVER), Some(7));
        assert_eq!(sender.join().unwrap(), None);
    });
}

#[test]
fn a_message_that_races_with_a_timeout_is_received_or_kept() {
    check(4, || {
        let mailbox = Rc::new(Mailbox::default());
        let wait = Wait::new(None, true);
        wait.join(0, &mut mailbox.0.lock());
        let sender = spawn(&mailbox, |mailbox| mailbox.send(7));
        wait.waiter.block_thread(Time::SOON);
        if wait.waiter.has_timed_out() {
            wait.withdraw(0, &mailbox);
        }
        let received = wait.outcome();
        sender.join().unwrap();
        assert_eq!(received.xor(mailbox.left_over()), Some(7));
        assert!(!wait.waiter.is_woken(), "a token was left behind");
    });
}

#[test]
fn a_timer_and_a_sender_wake_a_goroutine_once() {
    check(4, || {
        let shared = Rc::new((Mailbox::default(), Wait::new(Some(()), true)));
        let (mailbox, wait) = &*shared;
        wait.join(0, &mut mailbox.0.lock());
        let timer = spawn(&shared, |(_, wait)| wait.waiter.time_out().and_then(Claim::wake));
        let by_sender = mailbox.send(7);
        let by_timer = timer.join().unwrap();
        assert_eq!(by_sender.xor(by_timer), Some(()));
        assert_eq!(wait.outcome(), by_sender.map(|()| 7));
        wait.withdraw(0, mailbox);
        assert_eq!(mailbox.left_over(), by_timer.map(|()| 7));
    });
}

#[test]
fn claim_all_wakes_everyone_who_has_not_timed_out() {
    check(2, || {
        let mailbox = Rc::new(Mailbox::default());
        let patient = spawn(&mailbox, |mailbox| mailbox.receive(Time::NEVER));
        let closer = spawn(&mailbox, |mailbox| mailbox.broadcast(7));
        assert!(matches!(mailbox.receive(Time::SOON), None | Some(7)));
        assert_eq!(patient.join().unwrap(), Some(7));
        closer.join().unwrap();
        assert_eq!(mailbox.left_over(), Some(7));
    });
}

#[test]
fn a_waiter_in_two_queues_takes_one_message() {
    check(3, || {
        let mailboxes = Rc::new([Mailbox::default(), Mailbox::default()]);
        let wait = Box::new(Wait::new(None, true));
        (0..2).for_each(|index| wait.join(index, &mut mailboxes[index].0.lock()));
        let senders =
            [0, 1].map(|index| spawn(&mailboxes, move |all| all[index].send(index as u32)));
        wait.waiter.block_thread(Time::NEVER);
        (0..2).for_each(|index| wait.withdraw(index, &mailboxes[index]));
        let received = wait.outcome().unwrap();
        drop(wait);
        for sender in senders {
            sender.join().unwrap();
        }
        let left: Vec<_> = mailboxes.iter().filter_map(Mailbox::left_over).collect();
        assert_eq!(left, [1 - received]);
    });
}

#[test]
fn a_goroutine_that_is_woken_early_runs_only_once_off_its_stack() {
    struct Goroutine {
        status: Status,
        stack: Cell<&'static str>,
        wait: Wait,
    }
    check(4, || {
        let (status, stack) = (Status::default(), Cell::new("running"));
        let goroutine = Goroutine { status, stack, wait: Wait::new(Some(()), false) };
        let shared = Rc::new((Mailbox::default(), goroutine));
        let waker = spawn(&shared, |(mailbox, goroutine)| {
            mailbox.send(7)?;
            assert!(goroutine.status.wait());
            Some(goroutine.stack.replace("running"))
        });
        let (mailbox, goroutine) = &*shared;
        goroutine.status.mount();
        let mut state = mailbox.0.lock();
        let parks = state.message.is_none();
        if parks {
            goroutine.wait.join(0, &mut state);
        }
        drop(state);
        goroutine.stack.set("suspended");
        goroutine.status.dismount(true);
        assert_eq!(waker.join().unwrap(), parks.then_some("suspended"));
    });
}
