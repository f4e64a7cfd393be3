//! The channel itself. One type serves all flavours: a rendezvous has capacity 0, and an unbounded
//! channel has a capacity that it never reaches.
//!
//! Under the lock, receivers wait only while the buffer is empty, and senders only while it is
//! full. A waiter's slot is an `Option<T>`: a receiver's is empty until it is given a message, and a
//! sender's is full until its message is taken. Whoever claims a waiter completes its operation
//! for it, so a woken waiter never has to try again and messages keep their order.

use std::collections::VecDeque;
use std::mem;

use super::error::{RecvTimeoutError, SendTimeoutError};
use crate::base::spin::SpinLock;
use crate::sched::{Claim, Limit, WaitQueue, WaitReason, Wakeup, enter, enter_switchable};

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
}

pub struct Channel<T> {
    state: SpinLock<State<T>>,
    pub capacity: usize,
}

struct State<T> {
    buffer: VecDeque<T>,
    receivers: WaitQueue,
    senders: WaitQueue,
    is_closed: bool,
}

/// # Safety
///
/// `claim` must come from one of a `Channel<T>`'s queues.
#[inline(always)]
unsafe fn slot<T>(claim: &mut Claim) -> &mut Option<T> {
    // SAFETY: that is what waiters leave there, and the claim lends it to us.
    unsafe { &mut *claim.slot().cast() }
}

impl<T> Channel<T> {
    pub fn new(capacity: usize) -> Self {
        let state = State {
            buffer: VecDeque::new(),
            receivers: WaitQueue::default(),
            senders: WaitQueue::default(),
            is_closed: false,
        };
        Self { state: SpinLock::new(state), capacity }
    }

    #[inline(always)]
    #[track_caller]
    pub fn send(&self, message: T, patience: Patience<'_>) -> Result<(), SendTimeoutError<T>> {
        let mut entered = if let Patience::None = patience { enter() } else { enter_switchable() };
        let mut state = self.state.lock();
        if let Some(mut receiver) = state.receivers.claim_first() {
            drop(state);
            // SAFETY: it is from our queue. The slot is empty, so nothing is leaked.
            mem::forget(unsafe { slot(&mut receiver) }.replace(message));
            entered.wake(receiver);
            return Ok(());
        }
        if state.is_closed {
            return Err(SendTimeoutError::Disconnected(message));
        }
        if state.buffer.len() < self.capacity {
            state.buffer.push_back(message);
            return Ok(());
        }
        let Patience::Until(limit) = patience else {
            return Err(SendTimeoutError::Timeout(message));
        };
        let mut offer = Some(message);
        let slot = (&raw mut offer).cast();
        let wakeup =
            entered.wait_in(state, |state| &mut state.senders, slot, WaitReason::Send, limit);
        match (offer, wakeup) {
            (None, _) => Ok(()),
            (Some(message), Wakeup::TimedOut) => Err(SendTimeoutError::Timeout(message)),
            (Some(message), Wakeup::Woken) => Err(SendTimeoutError::Disconnected(message)),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub fn recv(&self, patience: Patience<'_>) -> Result<T, RecvTimeoutError> {
        let mut entered = if let Patience::None = patience { enter() } else { enter_switchable() };
        let mut state = self.state.lock();
        let oldest = state.buffer.pop_front();
        if let Some(mut sender) = state.senders.claim_first() {
            // SAFETY: it is from our queue.
            let offered = unsafe { slot::<T>(&mut sender) }.take();
            let offered = offered.expect("a waiting sender has a message");
            let message = match oldest {
                Some(oldest) => {
                    state.buffer.push_back(offered);
                    oldest
                }
                None => offered,
            };
            drop(state);
            entered.wake(sender);
            return Ok(message);
        }
        if let Some(message) = oldest {
            return Ok(message);
        }
        if self.capacity == UNBOUNDED {
            state.shrink();
        }
        if state.is_closed {
            return Err(RecvTimeoutError::Disconnected);
        }
        let Patience::Until(limit) = patience else {
            return Err(RecvTimeoutError::Timeout);
        };
        let mut delivery = None;
        let slot = (&raw mut delivery).cast();
        let wakeup =
            entered.wait_in(state, |state| &mut state.receivers, slot, WaitReason::Receive, limit);
        delivery.ok_or(match wakeup {
            Wakeup::TimedOut => RecvTimeoutError::Timeout,
            Wakeup::Woken => RecvTimeoutError::Disconnected,
        })
    }

    /// Fails every waiting and future send. Receivers get what is buffered, and then fail too.
    /// Returns whether the channel was open.
    pub fn close(&self) -> bool {
        let mut entered = enter();
        let mut state = self.state.lock();
        let was_closed = mem::replace(&mut state.is_closed, true);
        let waiters = state.receivers.claim_all().chain(state.senders.claim_all());
        drop(state);
        entered.wake_all(waiters);
        !was_closed
    }

    /// Empties the buffer, for the caller to drop outside the runtime.
    pub fn take_buffer(&self) -> VecDeque<T> {
        let _entered = enter();
        mem::take(&mut self.state.lock().buffer)
    }

    pub fn len(&self) -> usize {
        let _entered = enter();
        self.state.lock().buffer.len()
    }
}

impl<T> State<T> {
    #[inline]
    fn shrink(&mut self) {
        if self.buffer.capacity().saturating_mul(size_of::<T>())
            > KEPT_BYTES.max(8 * size_of::<T>())
        {
            self.buffer.shrink_to(KEPT_BYTES / size_of::<T>().max(1));
        }
    }
}
