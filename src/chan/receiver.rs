//! The receiving end of a channel.

use std::time::{Duration, Instant};

use super::channel::Patience;
use super::error::{RecvError, RecvTimeoutError, TryRecvError};
use super::future::RecvFuture;
use super::handle::{Handle, RECEIVING};
use super::iter::{Iter, TryIter};
use crate::sched::{Limit, clock};

/// The receiving end of a channel. Clone it for more receivers; each message goes to one of them.
///
/// ```
/// let (sender, receiver) = goro::chan::bounded(4);
/// let worker = goro::go!(move || receiver.iter().sum::<u32>());
/// (1..=10).for_each(|number| sender.send(number).unwrap());
/// drop(sender);
/// assert_eq!(worker.join().unwrap(), 55);
/// ```
pub struct Receiver<T>(pub(super) Handle<T, RECEIVING>);

super::channel_end!(Receiver);

impl<T> Receiver<T> {
    /// Waits for a message.
    ///
    /// # Errors
    ///
    /// Fails if the channel is empty and disconnected.
    #[inline(always)]
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.0.recv(Patience::ENDLESS).map_err(|_| RecvError)
    }

    /// Takes a message if that takes no waiting.
    ///
    /// # Errors
    ///
    /// Fails if there is none, and says whether one may still come.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.recv(Patience::None).map_err(|error| match error {
            RecvTimeoutError::Timeout => TryRecvError::Empty,
            RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
        })
    }

    /// Waits at most `timeout` for a message.
    ///
    /// # Errors
    ///
    /// Fails if the time runs out, or the channel is empty and disconnected.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let (_sender, receiver) = goro::chan::unbounded::<()>();
    /// assert!(receiver.recv_timeout(Duration::from_millis(1)).unwrap_err().is_timeout());
    /// ```
    #[inline]
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_limited(clock::after(timeout).into())
    }

    /// Waits at most until `deadline` for a message.
    ///
    /// # Errors
    ///
    /// Fails if the time runs out, or the channel is empty and disconnected.
    #[inline]
    #[track_caller]
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.recv_limited(clock::at(deadline).into())
    }

    /// Waits within `limit` for a message. A cancellation counts as a timeout.
    #[inline]
    #[track_caller]
    pub(crate) fn recv_limited(&self, limit: Limit<'_>) -> Result<T, RecvTimeoutError> {
        self.0.recv(Patience::Until(limit))
    }

    /// As [`recv`](Self::recv), for async code on any executor.
    ///
    /// A message is taken only in the poll that returns it, so dropping the future loses nothing. For
    /// the same reason, `try_send` to a rendezvous does not count the future as a waiting receiver.
    ///
    /// ```
    /// let (sender, receiver) = goro::chan::bounded(0);
    /// goro::go!(move || sender.send("hello"));
    /// goro::block_on(async { assert_eq!(receiver.recv_async().await, Ok("hello")) });
    /// ```
    pub fn recv_async(&self) -> RecvFuture<'_, T> {
        RecvFuture::new(&self.0)
    }

    /// Iterates over messages, waiting for each, until the channel is empty and disconnected.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Iterates over the messages that take no waiting.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }
}
