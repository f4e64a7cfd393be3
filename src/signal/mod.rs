//! Signals as a channel, or as the end of a context, as in Go's `os/signal`.
//!
//! While somebody has asked for a signal, it has no default effect. A handler that the program had
//! installed still runs, and when the last who asked is gone, the signal's disposition is as it was.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use goro::context::Context;
//! use goro::signal::{self, Signal};
//!
//! let ctx = signal::notify_context(&Context::background(), &[Signal::SIGINT, Signal::SIGTERM])?;
//! while ctx.sleep(Duration::from_secs(1)).is_ok() {
//!     println!("still here");
//! }
//! println!("cleaning up; press Ctrl-C again to stop at once");
//! # std::io::Result::Ok(())
//! ```

mod courier;
mod handler;
mod kinds;

use std::ops::Deref;
use std::{fmt, io};

use courier::{Recipient, Subscription};
pub use kinds::{Received, Signal};

use crate::chan::{self, Receiver};
use crate::context::Context;

/// Sends each of `signals` that arrives to a new channel, until the result is dropped.
///
/// Every subscriber gets every signal, and none is dropped for want of room. But the kernel merges
/// signals of one kind that come close together, and different kinds may overtake each other.
///
/// # Errors
///
/// If the system refuses the thread that delivers signals.
///
/// ```
/// use goro::signal::{self, Signal};
///
/// let signals = signal::notify(&[Signal::SIGCHLD])?;
/// let mut child = std::process::Command::new("true").spawn()?;
/// assert_eq!(signals.recv(), Ok(Signal::SIGCHLD));
/// assert!(child.wait()?.success());
/// # std::io::Result::Ok(())
/// ```
pub fn notify(signals: &[Signal]) -> io::Result<Signals> {
    let (sender, receiver) = chan::unbounded();
    Ok(Signals { _subscription: Subscription::new(signals, Recipient::Channel(sender))?, receiver })
}

/// A context that also ends when one of `signals` arrives, with [`Received`] as its cause.
///
/// Once it has ended, for whatever reason, or its last clone is gone, those signals have their usual
/// effect again, unless somebody else has asked for them. So a second Ctrl-C ends the program.
///
/// # Errors
///
/// As [`notify`].
///
/// ```
/// use goro::context::Context;
/// use goro::signal::{self, Received, Signal};
///
/// let ctx = signal::notify_context(&Context::background(), &[Signal::SIGCHLD])?;
/// std::process::Command::new("true").status()?;
/// ctx.wait();
/// assert_eq!(ctx.cause().unwrap().downcast_ref(), Some(&Received(Signal::SIGCHLD)));
/// # std::io::Result::Ok(())
/// ```
pub fn notify_context(parent: &Context, signals: &[Signal]) -> io::Result<Context> {
    let (context, cancel) = parent.with_cancel();
    Ok(context.with_value(Subscription::new(signals, Recipient::Context(cancel))?))
}

/// The [`Receiver`] of the signals given to [`notify`]. Dropping it gives them back, and disconnects
/// any clones of the receiver.
#[must_use = "the signals have their usual effect again once this is dropped"]
pub struct Signals {
    _subscription: Subscription,
    receiver: Receiver<Signal>,
}

impl Deref for Signals {
    type Target = Receiver<Signal>;

    fn deref(&self) -> &Receiver<Signal> {
        &self.receiver
    }
}

impl fmt::Debug for Signals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Signals").finish_non_exhaustive()
    }
}
