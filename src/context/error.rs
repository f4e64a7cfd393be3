//! Why a context has ended.

use std::sync::Arc;
use std::{error, fmt, io};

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
