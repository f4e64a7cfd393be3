//! Pipes, terminals and any other descriptor that can be polled.
//!
//! As in [`net`](crate::net) and [`fs`](crate::fs), a call that has to wait blocks only its
//! goroutine, works from a plain thread too, and fails once the context of a surrounding
//! [`Context::run`](crate::context::Context::run) has ended. The traits are std's.

mod bounds;
mod handle;
mod pollable;
mod source;
mod stdin;
mod unflagged;

use std::{error, fmt, io};

pub(crate) use bounds::Bounds;
pub(crate) use handle::{descriptor_traits, handle_methods, stream_traits, timeout_methods};
pub use pollable::{Pollable, pipe};
pub(crate) use source::{Source, check_timeout};
pub use stdin::{Stdin, StdinLock, stdin};
pub(crate) use unflagged::Unflagged;

/// Why a call fails after `close`. As an [`io::Error`], its kind is [`Other`](io::ErrorKind::Other).
///
/// ```
/// let listener = goro::net::TcpListener::bind("127.0.0.1:0")?;
/// listener.close()?;
/// assert!(listener.accept().unwrap_err().downcast::<goro::io::Closed>().is_ok());
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the descriptor has been closed")
    }
}

impl error::Error for Closed {}

impl From<Closed> for io::Error {
    fn from(closed: Closed) -> Self {
        Self::other(closed)
    }
}
