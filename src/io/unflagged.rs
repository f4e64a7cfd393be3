//! Waiting on a descriptor whose `O_NONBLOCK` flag is not ours to set.

use std::io;
use std::os::fd::AsFd;

use nix::libc::PIPE_BUF;
use nix::unistd;

use super::Bounds;
use super::source::{Source, require_ready};
use crate::poll::Direction;
use crate::sched;
use crate::sys::descriptor;

/// Each call waits for readiness, and then blocks only if somebody else has been quicker.
pub struct Unflagged<T: AsFd>(Source<T>);

impl<T: AsFd> Unflagged<T> {
    pub fn new(inner: T) -> Self {
        Self(Source::new(inner, false))
    }

    #[track_caller]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Direction::Read, |fd| {
            if !buffer.is_empty() {
                require_ready(fd, Direction::Read)?;
            }
            Ok(sched::blocking(|| unistd::read(fd, buffer))?)
        })
    }

    #[track_caller]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut bounds = Bounds::begin(None)?;
        // Readiness promises room for only so much, and a write that blocks cannot be ended.
        let most = bounds.context().map_or(bytes.len(), |_| bytes.len().min(PIPE_BUF));
        self.0.perform_within(&mut bounds, Direction::Write, |fd| {
            require_ready(fd, Direction::Write)?;
            sched::blocking(|| {
                descriptor::without_sigpipe(|| Ok(unistd::write(fd, &bytes[..most])?))
            })
        })
    }
}
