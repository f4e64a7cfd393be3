//! The kernel's two ways to report on I/O. Both return tokens, and know nothing of goroutines.
//!
//! There is one [`Set`] to sleep on. It holds the [`Ring`]s, if there are any, and the descriptors
//! that are not polled through a ring.

mod ring;
mod set;

use std::os::fd::BorrowedFd;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::time::TimeSpec;

pub use ring::{Operation, Ring};
pub use set::{Event, Events, Set};

use crate::sys::clock::Time;

/// The most events that one look returns.
pub const BATCH: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Read, Self::Write];

    fn flags(self) -> PollFlags {
        match self {
            Self::Read => PollFlags::POLLIN,
            Self::Write => PollFlags::POLLOUT,
        }
    }
}

/// Whether a call in `direction` would return at once, if only with an error.
pub fn is_ready(fd: BorrowedFd<'_>, direction: Direction) -> bool {
    let [is_ready] = wait_for_any([(fd, direction)], Time::ZERO);
    is_ready
}

/// Whether a socket has been shut down for reading.
pub fn is_shut_for_reading(fd: BorrowedFd<'_>) -> bool {
    let mut fds = [PollFd::new(fd, PollFlags::from_bits_retain(nix::libc::POLLRDHUP))];
    ppoll(&mut fds, timeout_for(Time::ZERO), None) == Ok(1)
}

/// Blocks the thread until one is ready, a signal arrives, or `deadline`. Says which are ready.
pub fn wait_for_any<const N: usize>(
    fds: [(BorrowedFd<'_>, Direction); N],
    deadline: Time,
) -> [bool; N] {
    let mut fds = fds.map(|(fd, direction)| PollFd::new(fd, direction.flags()));
    _ = ppoll(&mut fds, timeout_for(deadline), None);
    fds.map(|fd| fd.any() != Some(false))
}

fn timeout_for(deadline: Time) -> Option<TimeSpec> {
    match deadline {
        Time::NEVER => None,
        Time::ZERO => Some(TimeSpec::new(0, 0)),
        _ => {
            // The kernel lets these timeouts run late by a thousandth of their length.
            let left = deadline - Time::now();
            Some((left - left / 1001).into())
        }
    }
}
