//! What few channels have, kept out of the way of the others: ticks, and those who want to hear of
//! a change without being given a message.

use super::channel::{Channel, Locked, State};
use super::error::RecvTimeoutError;
use super::schedule::Schedule;
use super::slot::{Call, Slot, Verdict};
use crate::sched::{Entered, Limit, WaitQueue, Wakers, enter};
use crate::sys::clock::Time;

pub struct Extras<T> {
    /// Futures that receive. One is woken for each message, and takes it only when it is polled. If
    /// it is dropped instead, it wakes the next.
    pub pollers: WaitQueue,
    /// Selects that wait for readiness. They have no slots, and are all woken by any change.
    pub observers: WaitQueue,
    schedule: Option<Schedule<T>>,
}

impl<T> Extras<T> {
    #[cold]
    pub fn take_tick(&mut self) -> Option<T> {
        self.schedule.as_mut()?.take_tick()
    }

    /// Wakes the observers, and up to `pollers` futures.
    fn notify(&mut self, pollers: usize, entered: &mut Entered, wakers: &mut Wakers) {
        entered.wake_all(self.observers.claim_all());
        for mut poller in std::iter::from_fn(|| self.pollers.claim_first()).take(pollers) {
            // SAFETY: it is from our queue, which the caller has locked.
            let waker = unsafe { Slot::<T>::of(&mut poller) }.waker.take();
            wakers.push(waker.expect("a queued future has a waker"));
        }
    }
}

impl<T> State<T> {
    pub fn extras(&mut self) -> &mut Extras<T> {
        self.extras.get_or_insert_with(|| {
            let (pollers, observers) = Default::default();
            Box::new(Extras { pollers, observers, schedule: None })
        })
    }

    #[inline]
    pub fn next_tick(&self) -> Time {
        let schedule = self.extras.as_ref().and_then(|extras| extras.schedule.as_ref());
        schedule.map_or(Time::NEVER, Schedule::due)
    }

    /// Call after a change that may let somebody else go on.
    #[inline(always)]
    pub fn announce(&mut self, call: &mut Call) {
        if self.extras.is_some() {
            self.announce_slowly(call);
        }
    }

    #[cold]
    fn announce_slowly(&mut self, call: &mut Call) {
        let pollers = usize::from(self.can_receive(None));
        self.extras().notify(pollers, &mut call.entered, &mut call.wakers);
    }

    /// Call before waiting to send. The caller cannot leave the runtime to run a waker.
    #[inline(always)]
    pub fn announce_sender(&mut self, entered: &mut Entered) {
        if self.extras.is_some() {
            self.announce_sender_slowly(entered);
        }
    }

    #[cold]
    fn announce_sender_slowly(&mut self, entered: &mut Entered) {
        if self.is_rendezvous {
            let mut wakers = Wakers::default();
            self.extras().notify(1, entered, &mut wakers);
            wakers.delegate(entered);
        }
    }

    /// Call before waiting to receive.
    #[inline]
    pub fn announce_receiver(&mut self, entered: &mut Entered) {
        if let (Some(extras), true) = (&mut self.extras, self.is_rendezvous) {
            entered.wake_all(extras.observers.claim_all());
        }
    }

    /// Wakes all observers and futures, and so the other senders too. Without extras there is no
    /// future, which spares a crowd of waiters from having their slots looked at.
    pub fn announce_to_all(&mut self, call: &mut Call) {
        let Some(extras) = &mut self.extras else { return };
        extras.notify(usize::MAX, &mut call.entered, &mut call.wakers);
        while let Some(sender) = self.senders.claim_first() {
            // SAFETY: it is from our queue, which the caller has locked.
            unsafe { call.wake::<T, ()>(sender, None) };
        }
    }
}

impl<T> Channel<T> {
    /// As [`await_message`](Self::await_message), for a channel with extras.
    #[cold]
    #[track_caller]
    pub fn await_message_or_tick(
        call: &mut Call,
        mut state: Locked<'_, T>,
        limit: Limit<'_>,
    ) -> Option<Result<T, RecvTimeoutError>> {
        state.announce_receiver(&mut call.entered);
        let tick = state.next_tick();
        let sooner = Limit { deadline: limit.deadline.min(tick), ..limit };
        let outcome = Self::await_message(call, state, |state| &mut state.receivers, sooner)?;
        let is_tick = matches!(outcome, Err(RecvTimeoutError::Timeout))
            && tick <= limit.deadline
            && !limit.cancellation.is_some_and(|cancellation| cancellation.is_cancelled());
        (!is_tick).then_some(outcome)
    }

    /// Replaces the schedule of a channel that has no senders, along with any tick that is due.
    /// Returns whether the old one had a tick left.
    pub fn reschedule(&self, schedule: Option<Schedule<T>>) -> bool {
        let mut call = Call::new(enter());
        let mut state = self.state.lock();
        let old = std::mem::replace(&mut state.extras().schedule, schedule);
        state.announce_to_all(&mut call);
        let receivers = state.receivers.claim_all();
        drop(state);
        for mut receiver in receivers {
            // SAFETY: it is from our queue.
            unsafe { Slot::<T>::of(&mut receiver) }.verdict = Verdict::Retry;
            call.entered.wake(receiver);
        }
        old.is_some_and(|old| old.has_ticks())
    }
}
