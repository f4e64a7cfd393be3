//! Sending in two steps, for a select that makes its message only once its arm is chosen.
//!
//! The first step gets a [`Verdict`]: room in the buffer or, failing that, a receiver that now waits
//! for this message alone. Users' code runs next, with no lock held. The second step sends the
//! message or, if there turns out to be none, gives back what the first step took.

use std::mem::{self, ManuallyDrop};

use super::channel::{Channel, Locked, State};
use super::error::SendError;
use super::slot::{Call, Slot, Verdict};
use crate::sched::{Claim, Limit, enter};

/// The right to send one message without waiting.
pub struct Permit<'a, T> {
    channel: &'a Channel<T>,
    verdict: Verdict,
}

impl<'a, T> Permit<'a, T> {
    /// # Safety
    ///
    /// `verdict` must be one that `channel` has given to a lazy sender.
    #[inline]
    pub(super) unsafe fn new(channel: &'a Channel<T>, verdict: Verdict) -> Self {
        Self { channel, verdict }
    }

    /// Fails if the channel is closed.
    pub fn send(self, message: T) -> Result<(), SendError<T>> {
        ManuallyDrop::new(self).finish(Some(message)).map_or(Ok(()), |back| Err(SendError(back)))
    }

    /// Returns the message if it was not sent.
    fn finish(&mut self, mut message: Option<T>) -> Option<T> {
        let mut call = Call::new(enter());
        let mut receiver = match mem::take(&mut self.verdict) {
            Verdict::Receiver(receiver) => receiver,
            Verdict::Promised => {
                let promised = self.channel.state.lock().promised.claim_first();
                promised.expect("a receiver waits for each promise")
            }
            Verdict::Room => {
                let mut state = self.channel.state.lock();
                state.unreserved += 1;
                if !state.is_closed {
                    state.buffer.extend(message.take());
                    state.serve_waiters(&mut call);
                }
                return message;
            }
            Verdict::None | Verdict::Retry | Verdict::Closed => return message,
        };
        // SAFETY: it is from this channel's queues.
        let slot = unsafe { Slot::of(&mut receiver) };
        match message {
            Some(message) => slot.message = Some(message),
            None => slot.verdict = Verdict::Retry,
        }
        call.entered.wake(receiver);
        None
    }
}

impl<T> Drop for Permit<'_, T> {
    fn drop(&mut self) {
        self.finish(None);
    }
}

impl<T> Channel<T> {
    /// Wakes a lazy sender and waits for its message. `None` if it had none after all. No limit
    /// applies, since by then the sender has been told that it has a receiver.
    ///
    /// # Safety
    ///
    /// `sender` must come from the `senders` of this rendezvous, where no future is lazy.
    #[cold]
    #[track_caller]
    pub unsafe fn await_lazy_sender(
        call: &mut Call,
        state: Locked<'_, T>,
        mut sender: Claim,
    ) -> Option<T> {
        // SAFETY: passed on to the caller.
        unsafe { Slot::<T>::of(&mut sender) }.verdict = Verdict::Promised;
        // It needs the lock to find us, so it cannot come too early.
        call.entered.wake(sender);
        Self::await_message(call, state, |state| &mut state.promised, Limit::NONE)?.ok()
    }
}

impl<T> State<T> {
    /// The first step, if it takes no waiting.
    pub fn reserve(&mut self) -> Verdict {
        if self.is_closed {
            Verdict::Closed
        } else if self.has_room() {
            self.reserve_room()
        } else if self.is_rendezvous {
            self.receivers.claim_first().map_or(Verdict::None, Verdict::Receiver)
        } else {
            Verdict::None
        }
    }

    /// Serves whoever can go on after a reservation has ended. Both queues may have filled during it.
    fn serve_waiters(&mut self, call: &mut Call) {
        loop {
            if !self.buffer.is_empty()
                && let Some(receiver) = self.receivers.claim_first()
            {
                let message = self.buffer.pop_front().expect("the buffer is not empty");
                // SAFETY: it is from our queue.
                unsafe { Channel::deliver(call, receiver, message) };
            } else if self.has_room()
                && let Some(sender) = self.admit_sender()
            {
                // SAFETY: it is from our queue, which the caller has locked.
                unsafe { call.wake::<T, ()>(sender, None) };
            } else {
                return self.announce(call);
            }
        }
    }
}
