//! The channel itself. One type serves all flavours: a rendezvous has capacity 0, and an unbounded
//! channel has a capacity that it never reaches.
//!
//! Under the lock, receivers wait only while the buffer is empty, and senders only while it has no
//! room. Whoever claims a waiter completes its operation for it, through its [`Slot`], so a woken
//! waiter rarely has to try again and messages keep their order.
//!
//! A debug build does not inline sends and receives, since there each would add many copies of the
//! message to its caller's frame.

use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};

use super::error::{RecvTimeoutError, SendTimeoutError};
use super::extras::Extras;
use super::lock::{ChannelLock, Streak, unless_streaming};
use super::slot::{Call, Slot, Verdict};
use crate::base::spin::SpinGuard;
use crate::sched::{
    Claim, Limit, WaitQueue, WaitReason, Waiter, Wakeup, clock, enter, enter_switchable,
};

pub const UNBOUNDED: usize = usize::MAX;

/// An unbounded channel that has run empty keeps a buffer of at most this many bytes.
const KEPT_BYTES: usize = 64 << 10;

/// How long an operation may wait.
#[derive(Clone, Copy)]
pub enum Patience<'a> {
    None,
    Until(Limit<'a>),
}

impl Patience<'_> {
    pub const ENDLESS: Self = Self::Until(Limit::NONE);

    #[inline(always)]
    fn waits(self) -> bool {
        matches!(self, Self::Until(_))
    }

    #[inline(always)]
    fn begin(self) -> Call {
        Call::new(if self.waits() { enter_switchable() } else { enter() })
    }
}

pub struct Channel<T> {
    pub state: ChannelLock<T>,
    pub capacity: usize,
}

pub struct State<T> {
    pub streak: Streak,
    pub buffer: VecDeque<T>,
    /// The capacity, less the room that is reserved for lazy senders.
    pub unreserved: usize,
    pub receivers: WaitQueue,
    pub senders: WaitQueue,
    pub extras: Option<Box<Extras<T>>>,
    pub is_closed: bool,
    pub is_rendezvous: bool,
    /// Receivers that have woken a lazy sender. Only such a sender wakes them.
    pub promised: WaitQueue,
}

pub type Locked<'a, T> = SpinGuard<'a, State<T>>;

impl<T> Channel<T> {
    pub fn new(capacity: usize) -> Self {
        let state = State {
            streak: Streak::default(),
            buffer: VecDeque::new(),
            unreserved: capacity,
            receivers: WaitQueue::default(),
            senders: WaitQueue::default(),
            extras: None,
            is_closed: false,
            is_rendezvous: capacity == 0,
            promised: WaitQueue::default(),
        };
        Self { state: ChannelLock::new(state), capacity }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn send(&self, message: T, patience: Patience<'_>) -> Result<(), SendTimeoutError<T>> {
        let mut call = patience.begin();
        let mut state = self.state.lock_in(&call.entered);
        if !state.has_room() && patience.waits() {
            state = unless_streaming(state, &mut call.entered).unwrap_or_else(|| self.state.lock());
        }
        if let Some(receiver) = state.receivers.claim_first() {
            drop(state);
            // SAFETY: it is from our queue.
            unsafe { Self::deliver(&mut call, receiver, message) };
            return Ok(());
        }
        if state.is_closed {
            return Err(SendTimeoutError::Disconnected(message));
        }
        if state.has_room() {
            state.buffer.push_back(message);
            state.announce(&mut call);
            return Ok(());
        }
        let Patience::Until(limit) = patience else {
            return Err(SendTimeoutError::Timeout(message));
        };
        state.announce_sender(&mut call.entered);
        // Only a future's slot has more than the message to drop.
        let mut offer = ManuallyDrop::new(Slot::new(Some(message)));
        let wakeup =
            call.wait_in(state, |state| &mut state.senders, &mut offer, WaitReason::Send, limit);
        match (offer.message.take(), wakeup) {
            (None, _) => Ok(()),
            (Some(message), Wakeup::TimedOut) => Err(SendTimeoutError::Timeout(message)),
            (Some(message), Wakeup::Woken) => Err(SendTimeoutError::Disconnected(message)),
        }
    }

    /// # Safety
    ///
    /// `receiver` must come from the `receivers` or `promised` of a `Channel<T>`.
    #[inline(always)]
    pub unsafe fn deliver(call: &mut Call, mut receiver: Claim, message: T) {
        // SAFETY: passed on to the caller. The slot is empty, so nothing is leaked.
        mem::forget(unsafe { Slot::of(&mut receiver) }.message.replace(message));
        call.entered.wake(receiver);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn recv(&self, patience: Patience<'_>) -> Result<T, RecvTimeoutError> {
        let mut call = patience.begin();
        loop {
            let state = match self.take(&mut call) {
                Ok(message) => return Ok(message),
                Err(state) => state,
            };
            if state.is_closed {
                return Err(RecvTimeoutError::Disconnected);
            }
            let Patience::Until(limit) = patience else {
                return Err(RecvTimeoutError::Timeout);
            };
            let Some(state) = unless_streaming(state, &mut call.entered) else { continue };
            let outcome = match state.extras {
                None => Self::await_message(&mut call, state, |state| &mut state.receivers, limit),
                Some(_) => Self::await_message_or_tick(&mut call, state, limit),
            };
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    /// Waits in a queue of receivers. `None` means that the caller is to look again.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn await_message(
        call: &mut Call,
        state: Locked<'_, T>,
        queue: impl Fn(&mut State<T>) -> &mut WaitQueue + Copy,
        limit: Limit<'_>,
    ) -> Option<Result<T, RecvTimeoutError>> {
        // As in `send`.
        let mut delivery = ManuallyDrop::new(Slot::new(None));
        let wakeup = call.wait_in(state, queue, &mut delivery, WaitReason::Receive, limit);
        match (delivery.message.take(), &delivery.verdict, wakeup) {
            (Some(message), ..) => Some(Ok(message)),
            (None, Verdict::Retry, _) => None,
            (None, _, Wakeup::TimedOut) => Some(Err(RecvTimeoutError::Timeout)),
            (None, _, Wakeup::Woken) => Some(Err(RecvTimeoutError::Disconnected)),
        }
    }

    /// Takes a message from the buffer or from a waiting sender. Failing that, it keeps the lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn take(&self, call: &mut Call) -> Result<T, Locked<'_, T>> {
        loop {
            let mut state = self.state.lock_in(&call.entered);
            if let Some(oldest) = state.buffer.pop_front() {
                let sender = state.admit_sender();
                state.announce(call);
                if let Some(sender) = sender {
                    // SAFETY: it is from our queue, which we have locked.
                    unsafe { call.wake::<T, _>(sender, Some(state)) };
                }
                return Ok(oldest);
            }
            // Senders that wait for an empty buffer are behind those that have reserved its room.
            let sender = if state.is_rendezvous { state.senders.claim_first() } else { None };
            let Some(mut sender) = sender else {
                if self.capacity == UNBOUNDED {
                    state.shrink();
                }
                return state.extras.as_mut().and_then(|extras| extras.take_tick()).ok_or(state);
            };
            // SAFETY: it is from our queue.
            if let Some(message) = unsafe { Slot::of(&mut sender) }.message.take() {
                state.announce(call);
                // SAFETY: as above.
                unsafe { call.wake::<T, _>(sender, Some(state)) };
                return Ok(message);
            }
            // SAFETY: as above.
            if let Some(message) = unsafe { Self::await_lazy_sender(call, state, sender) } {
                return Ok(message);
            }
        }
    }

    /// Fails every waiting and future send. Receivers get what is buffered, and then fail too.
    /// Returns whether the channel was open.
    pub fn close(&self) -> bool {
        let mut call = Call::new(enter());
        let mut state = self.state.lock();
        let was_closed = mem::replace(&mut state.is_closed, true);
        state.announce_to_all(&mut call);
        let waiters = state.receivers.claim_all().chain(state.senders.claim_all());
        drop(state);
        call.entered.wake_all(waiters);
        !was_closed
    }

    /// Empties the buffer, for the caller to drop outside the runtime.
    pub fn take_buffer(&self) -> VecDeque<T> {
        let _entered = enter();
        mem::take(&mut self.state.lock().buffer)
    }

    pub fn len(&self) -> usize {
        let _entered = enter();
        let state = self.state.lock();
        state.buffer.len() + usize::from(clock::has_passed(state.next_tick()))
    }
}

impl<T> State<T> {
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.buffer.len() < self.unreserved
    }

    /// Whether a receive would get a message or fail, without the help of the waiter `own`.
    pub fn can_receive(&self, own: Option<&Waiter>) -> bool {
        !self.buffer.is_empty()
            || self.is_closed
            || (self.is_rendezvous && self.senders.has_other_than(own))
            || clock::has_passed(self.next_tick())
    }

    /// The same for a send.
    pub fn can_send(&self, own: Option<&Waiter>) -> bool {
        self.has_room()
            || self.is_closed
            || (self.is_rendezvous && self.receivers.has_other_than(own))
    }

    /// Gives room that the buffer has to the first waiting sender, whom the caller must wake.
    #[inline(always)]
    pub fn admit_sender(&mut self) -> Option<Claim> {
        let mut sender = self.senders.claim_first()?;
        // SAFETY: it is from our queue.
        let slot = unsafe { Slot::of(&mut sender) };
        match slot.message.take() {
            Some(message) => self.buffer.push_back(message),
            None => slot.verdict = self.reserve_room(),
        }
        Some(sender)
    }

    #[inline]
    pub fn reserve_room(&mut self) -> Verdict {
        self.unreserved -= 1;
        Verdict::Room
    }

    #[inline]
    fn shrink(&mut self) {
        if self.buffer.capacity().saturating_mul(size_of::<T>())
            > KEPT_BYTES.max(8 * size_of::<T>())
        {
            self.buffer.shrink_to(KEPT_BYTES / size_of::<T>().max(1));
        }
    }
}
