//! Sending and receiving from async code.
//!
//! A future can be dropped between any two polls, so as far as possible it does its work in the poll
//! that completes it. One that receives is only told that there is a message, and one that sends is
//! only given room. A rendezvous has no room to give, so there a sender leaves its message.

use std::cell::UnsafeCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::channel::{Channel, Patience, State};
use super::error::{RecvError, RecvTimeoutError, SendError, SendTimeoutError};
use super::lock::unless_streaming;
use super::permit::Permit;
use super::slot::{Call, Slot, Verdict};
use crate::sched::{Appointment, Place, WaitQueue, Waiter, enter};
use crate::sys::clock::Time;

/// A future's entry in a queue. It is on the heap, so that the future may move or be leaked, and in an
/// `Rc`, since moving a `Box` would invalidate the queue's pointers.
struct Ticket<T> {
    /// Never woken: whoever claims it takes the slot's waker instead.
    waiter: Waiter,
    place: Place,
    slot: UnsafeCell<Slot<T>>,
}

impl<T> Ticket<T> {
    fn new() -> Rc<Self> {
        let slot = UnsafeCell::new(Slot::new(None));
        Rc::new(Self { waiter: Waiter::new(None), place: Place::default(), slot })
    }

    /// Joins `queue`, unless it is there, and exchanges `waker` for the one it had.
    ///
    /// # Safety
    ///
    /// The ticket must only ever be used with this queue, and must leave it before it is dropped.
    unsafe fn join(&self, queue: &mut WaitQueue, waker: &mut Option<Waker>) {
        // SAFETY: the borrow of the queue shows that the channel is locked.
        mem::swap(unsafe { &mut (*self.slot.get()).waker }, waker);
        if waker.is_none() {
            // SAFETY: it had no waker, so it was in no queue. The rest is passed on to the caller.
            unsafe { queue.push(&self.place, &self.waiter, self.slot.get().cast()) };
        }
    }

    /// Returns the slot's contents, to be dropped outside the runtime.
    ///
    /// # Safety
    ///
    /// As for [`join`](Self::join).
    unsafe fn leave(&self, queue: &mut WaitQueue) -> Slot<T> {
        // SAFETY: the channel is locked, and whoever claims a future is done with it by then.
        unsafe {
            queue.remove(&self.place);
            self.slot.get().replace(Slot::new(None))
        }
    }
}

/// The future of [`Receiver::recv_async`](super::Receiver::recv_async).
#[must_use = "a future does nothing unless it is polled"]
pub struct RecvFuture<'a, T> {
    channel: &'a Channel<T>,
    ticket: Option<Rc<Ticket<T>>>,
    /// Wakes it for the channel's next tick.
    reminder: Option<Appointment>,
}

impl<'a, T> RecvFuture<'a, T> {
    pub(super) fn new(channel: &'a Channel<T>) -> Self {
        Self { channel, ticket: None, reminder: None }
    }

    /// Asks to be woken, and returns when the next tick is due. `None` if there is no need to wait.
    fn subscribe(&mut self, waker: &Waker) -> Option<Time> {
        let ticket = self.ticket.get_or_insert_with(Ticket::new);
        let mut waker = Some(waker.clone());
        let mut entered = enter();
        let state = self.channel.state.lock();
        if state.can_receive(None) {
            return None;
        }
        let mut state = unless_streaming(state, &mut entered)?;
        // SAFETY: `unsubscribe` leaves that queue before the ticket is dropped.
        unsafe { ticket.join(&mut state.extras().pollers, &mut waker) };
        Some(state.next_tick())
    }

    fn unsubscribe(&mut self) {
        self.set_reminder(None);
        let Some(ticket) = self.ticket.take() else { return };
        let _slot;
        let mut call = Call::new(enter());
        let mut state = self.channel.state.lock();
        // SAFETY: that is the queue that it joined.
        _slot = unsafe { ticket.leave(&mut state.extras().pollers) };
        // It may have been woken for a message that is still there.
        state.announce(&mut call);
    }

    fn set_reminder(&mut self, reminder: Option<Appointment>) {
        if let Some(old) = mem::replace(&mut self.reminder, reminder) {
            old.cancel();
        }
    }
}

impl<T> Future for RecvFuture<'_, T> {
    type Output = Result<T, RecvError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let result = self.channel.recv(Patience::None);
            if !matches!(result, Err(RecvTimeoutError::Timeout)) {
                self.unsubscribe();
                return Poll::Ready(result.map_err(|_| RecvError));
            }
            if let Some(tick) = self.subscribe(context.waker()) {
                self.set_reminder((tick != Time::NEVER).then(|| {
                    let waker = context.waker().clone();
                    Appointment::new(tick, move || waker.wake())
                }));
                return Poll::Pending;
            }
        }
    }
}

impl<T> Drop for RecvFuture<'_, T> {
    fn drop(&mut self) {
        self.unsubscribe();
    }
}

/// The future of [`Sender::send_async`](super::Sender::send_async).
#[must_use = "a future does nothing unless it is polled"]
pub struct SendFuture<'a, T> {
    channel: &'a Channel<T>,
    /// `None` once it is sent, and while it is in the ticket.
    message: Option<T>,
    ticket: Option<Rc<Ticket<T>>>,
}

impl<'a, T> SendFuture<'a, T> {
    pub(super) fn new(channel: &'a Channel<T>, message: T) -> Self {
        Self { channel, message: Some(message), ticket: None }
    }

    /// Gives up, and returns the message unless it has been sent.
    ///
    /// ```
    /// let (sender, _receiver) = goro::chan::bounded(0);
    /// assert_eq!(sender.send_async("unsent").cancel(), Some("unsent"));
    /// ```
    pub fn cancel(mut self) -> Option<T> {
        self.leave();
        self.message.take()
    }

    /// Joins the senders, unless it can go on. Returns whether it is waiting.
    fn join(&mut self, waker: &Waker) -> bool {
        let mut waker = Some(waker.clone());
        let mut call = Call::new(enter());
        let state = self.channel.state.lock();
        let is_new = self.ticket.is_none();
        if is_new && state.can_send(None) {
            return false;
        }
        let state = if is_new { unless_streaming(state, &mut call.entered) } else { Some(state) };
        let Some(mut state) = state else { return false };
        let ticket = self.ticket.get_or_insert_with(Ticket::new);
        // SAFETY: the channel is locked.
        let slot = unsafe { &mut *ticket.slot.get() };
        if !is_new && slot.waker.is_none() {
            return false;
        }
        if is_new && state.is_rendezvous {
            slot.message = self.message.take();
        }
        // SAFETY: `leave` leaves that queue before the ticket is dropped.
        unsafe { ticket.join(senders(&mut state), &mut waker) };
        if is_new && state.is_rendezvous {
            state.announce(&mut call);
        }
        true
    }

    /// Takes back the message if it is still on offer, and returns any room that it was given.
    fn leave(&mut self) -> Option<Permit<'a, T>> {
        let ticket = self.ticket.take()?;
        let slot = {
            let _entered = enter();
            // SAFETY: that is the queue that it joined.
            unsafe { ticket.leave(senders(&mut self.channel.state.lock())) }
        };
        self.message = self.message.take().or(slot.message);
        // SAFETY: the verdict is this channel's.
        matches!(slot.verdict, Verdict::Room)
            .then(|| unsafe { Permit::new(self.channel, Verdict::Room) })
    }
}

/// The queue of senders, in a channel that knows to look for futures there when it is closed.
fn senders<T>(state: &mut State<T>) -> &mut WaitQueue {
    state.extras();
    &mut state.senders
}

impl<T> Future for SendFuture<'_, T> {
    type Output = Result<(), SendError<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            if self.ticket.is_some() && self.join(context.waker()) {
                return Poll::Pending;
            }
            let permit = self.leave();
            let Some(message) = self.message.take() else { return Poll::Ready(Ok(())) };
            if let Some(permit) = permit {
                return Poll::Ready(permit.send(message));
            }
            match self.channel.send(message, Patience::None) {
                Err(SendTimeoutError::Timeout(message)) => self.message = Some(message),
                result => {
                    return Poll::Ready(result.map_err(|error| SendError(error.into_inner())));
                }
            }
            if self.join(context.waker()) {
                return Poll::Pending;
            }
        }
    }
}

impl<T> Drop for SendFuture<'_, T> {
    fn drop(&mut self) {
        self.leave();
    }
}

macro_rules! future_traits {
    ($($future:ident),*) => {$(
        // SAFETY: the `Rc` is never cloned, and what is in it is used only under the channel's lock.
        unsafe impl<T: Send> Send for $future<'_, T> {}
        // SAFETY: a shared reference gives access to nothing.
        unsafe impl<T: Send> Sync for $future<'_, T> {}

        impl<T> Unpin for $future<'_, T> {}

        impl<T> fmt::Debug for $future<'_, T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.debug_struct(stringify!($future)).finish_non_exhaustive()
            }
        }
    )*};
}
future_traits!(RecvFuture, SendFuture);
