//! The sending end of a channel.

use std::time::{Duration, Instant};

use super::channel::Patience;
use super::error::{SendError, SendTimeoutError, TrySendError};
use super::future::SendFuture;
use super::handle::{Handle, SENDING};
use crate::sched::{Limit, clock};

/// The sending end of a channel. Clone it for more senders.
///
/// ```
/// let (sender, receiver) = goro::chan::bounded(0);
/// goro::go!(move || sender.send("hello"));
/// assert_eq!(receiver.recv(), Ok("hello"));
/// ```
pub struct Sender<T>(pub(super) Handle<T, SENDING>);

super::channel_end!(Sender);

impl<T> Sender<T> {
    /// Sends a message, waiting for room or for a receiver.
    ///
    /// # Errors
    ///
    /// Gives the message back if the channel is or becomes disconnected.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message, Patience::ENDLESS).map_err(|error| SendError(error.into_inner()))
    }

    /// Sends a message if that takes no waiting.
    ///
    /// # Errors
    ///
    /// Gives the message back if the channel is full or disconnected.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.send(message, Patience::None).map_err(|error| match error {
            SendTimeoutError::Timeout(message) => TrySendError::Full(message),
            SendTimeoutError::Disconnected(message) => TrySendError::Disconnected(message),
        })
    }

    /// Sends a message, waiting at most `timeout`.
    ///
    /// # Errors
    ///
    /// Gives the message back if the time runs out or the channel is disconnected.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let (sender, _receiver) = goro::chan::bounded(0);
    /// let error = sender.send_timeout(7, Duration::from_millis(1)).unwrap_err();
    /// assert!(error.is_timeout());
    /// assert_eq!(error.into_inner(), 7);
    /// ```
    #[inline]
    #[track_caller]
    pub fn send_timeout(&self, message: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
        self.send_limited(message, clock::after(timeout).into())
    }

    /// Sends a message, waiting at most until `deadline`.
    ///
    /// # Errors
    ///
    /// Gives the message back if the time runs out or the channel is disconnected.
    #[inline]
    #[track_caller]
    pub fn send_deadline(&self, message: T, deadline: Instant) -> Result<(), SendTimeoutError<T>> {
        self.send_limited(message, clock::at(deadline).into())
    }

    /// Sends a message, waiting within `limit`. A cancellation counts as a timeout.
    #[inline]
    #[track_caller]
    pub(crate) fn send_limited(
        &self,
        message: T,
        limit: Limit<'_>,
    ) -> Result<(), SendTimeoutError<T>> {
        self.0.send(message, Patience::Until(limit))
    }

    /// As [`send`](Self::send), for async code on any executor.
    ///
    /// With a buffer, the message is sent only in the poll that completes the future, and room that
    /// a dropped future was given goes to the next sender. On a rendezvous, a receiver can take the
    /// message between polls. Either way, [`SendFuture::cancel`] gives back one that was not sent.
    ///
    /// ```
    /// let (sender, receiver) = goro::chan::bounded(0);
    /// let worker = goro::go!(move || receiver.recv());
    /// goro::block_on(async { sender.send_async("hello").await.unwrap() });
    /// assert_eq!(worker.join().unwrap(), Ok("hello"));
    /// ```
    pub fn send_async(&self, message: T) -> SendFuture<'_, T> {
        SendFuture::new(&self.0, message)
    }

    /// Disconnects the channel for all senders, and returns whether it was connected. Buffered
    /// messages can still be received; senders that are waiting get theirs back.
    ///
    /// ```
    /// let (sender, receiver) = goro::chan::unbounded();
    /// sender.send(1).unwrap();
    /// sender.close();
    /// assert!(sender.send(2).is_err());
    /// assert_eq!(receiver.iter().collect::<Vec<_>>(), [1]);
    /// ```
    pub fn close(&self) -> bool {
        self.0.close()
    }
}
