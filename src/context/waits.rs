//! Waits that end with a context.

use std::time::Duration;

use super::{Context, Error, RecvError, SendError};
use crate::chan::{Receiver, RecvTimeoutError, SendTimeoutError, Sender};
use crate::goroutine;
use crate::sched::{self, Limit, clock};

impl Context {
    /// Waits until the context ends, and says why it has.
    #[track_caller]
    pub fn wait(&self) -> Error {
        loop {
            match self.err() {
                Some(error) => return error,
                None => sched::sleep_until(self.limit()),
            }
        }
    }

    /// Sleeps for `duration`.
    ///
    /// # Errors
    ///
    /// If the context has ended, or ends meanwhile.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        self.check()?;
        if duration.is_zero() {
            goroutine::yield_now();
        } else {
            let limit = self.limit();
            sched::sleep_until(Limit {
                deadline: limit.deadline.min(clock::after(duration)),
                ..limit
            });
        }
        self.check()
    }

    /// Waits for a message.
    ///
    /// # Errors
    ///
    /// If the channel is empty and disconnected, or the context has ended or ends first. No message
    /// is taken then, even if one is there.
    ///
    /// ```
    /// use goro::context::{Context, Error, RecvError};
    ///
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// let (sender, receiver) = goro::chan::bounded(1);
    /// ctx.send(&sender, 7).unwrap();
    /// assert_eq!(ctx.recv(&receiver), Ok(7));
    /// goro::go!(move || cancel.cancel());
    /// assert_eq!(ctx.recv(&receiver), Err(RecvError::Done(Error::Canceled)));
    /// ```
    #[inline]
    #[track_caller]
    pub fn recv<T>(&self, receiver: &Receiver<T>) -> Result<T, RecvError> {
        self.check().map_err(RecvError::Done)?;
        receiver.recv_limited(self.limit()).map_err(|error| match error {
            RecvTimeoutError::Timeout => RecvError::Done(self.error_after_timeout()),
            RecvTimeoutError::Disconnected => RecvError::Disconnected,
        })
    }

    /// Sends a message, waiting for room or for a receiver.
    ///
    /// # Errors
    ///
    /// Gives the message back if the channel is disconnected, or the context has ended or ends
    /// first.
    #[inline]
    #[track_caller]
    pub fn send<T>(&self, sender: &Sender<T>, message: T) -> Result<(), SendError<T>> {
        if let Some(error) = self.err() {
            return Err(SendError::Done(message, error));
        }
        sender.send_limited(message, self.limit()).map_err(|error| match error {
            SendTimeoutError::Timeout(message) => {
                SendError::Done(message, self.error_after_timeout())
            }
            SendTimeoutError::Disconnected(message) => SendError::Disconnected(message),
        })
    }
}
