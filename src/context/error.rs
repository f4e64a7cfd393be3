//! Why a context has ended, and how waits fail when it does.

use std::sync::Arc;
use std::{error, fmt, io};

use crate::chan;

/// What was given as the reason for ending a context. See [`Context::cause`](super::Context::cause).
pub type Cause = Arc<dyn error::Error + Send + Sync>;

/// Why a context has ended.
///
/// As an [`io::Error`], a passed deadline is [`TimedOut`](io::ErrorKind::TimedOut) and a
/// cancellation is [`Other`](io::ErrorKind::Other). Neither is a kind that libraries retry on.
///
/// ```
/// use std::io;
///
/// use goro::context::Error;
///
/// let error = io::Error::from(Error::Canceled);
/// assert_eq!(error.downcast::<Error>().unwrap(), Error::Canceled);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Error {
    /// It, or a context that it derives from, was cancelled.
    Canceled,
    /// Its deadline has passed.
    DeadlineExceeded,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Canceled => "the context was cancelled",
            Self::DeadlineExceeded => "the context's deadline has passed",
        })
    }
}

impl error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Canceled => Self::other(error),
            Error::DeadlineExceeded => Self::new(io::ErrorKind::TimedOut, error),
        }
    }
}

/// Why [`Context::recv`](super::Context::recv) has no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecvError {
    /// The context has ended.
    Done(Error),
    /// The channel is empty and disconnected.
    Disconnected,
}

impl fmt::Display for RecvError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(error) => fmt::Display::fmt(error, formatter),
            Self::Disconnected => fmt::Display::fmt(&chan::RecvError, formatter),
        }
    }
}

impl error::Error for RecvError {}

/// Why [`Context::send`](super::Context::send) did not send. Holds the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendError<T> {
    /// The context has ended.
    Done(T, Error),
    /// The channel was closed, or every receiver is gone.
    Disconnected(T),
}

impl<T> SendError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Done(message, _) | Self::Disconnected(message)) = self;
        message
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(_, error) => write!(formatter, "Done(.., {error:?})"),
            Self::Disconnected(_) => formatter.write_str("Disconnected(..)"),
        }
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(_, error) => fmt::Display::fmt(error, formatter),
            Self::Disconnected(_) => fmt::Display::fmt(&chan::SendError(()), formatter),
        }
    }
}

impl<T> error::Error for SendError<T> {}
