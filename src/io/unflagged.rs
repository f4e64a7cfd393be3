//! Waiting on a descriptor whose `O_NONBLOCK` flag is not ours to set.

use std::io;
use std::os::fd::AsFd;

use nix::fcntl::OFlag;
use nix::libc::PIPE_BUF;
use nix::sys::termios::{LocalFlags, SpecialCharacterIndices, tcgetattr};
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
                require_ready(fd, Direction::Read).or_else(|unready| {
                    let returns_anyway = is_opened(fd, OFlag::O_WRONLY) || is_timed_terminal(fd);
                    if returns_anyway { Ok(()) } else { Err(unready) }
                })?;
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
            require_ready(fd, Direction::Write).or_else(|unready| {
                if is_opened(fd, OFlag::O_RDONLY) { Ok(()) } else { Err(unready) }
            })?;
            sched::blocking(|| {
                descriptor::without_sigpipe(|| Ok(unistd::write(fd, &bytes[..most])?))
            })
        })
    }
}

/// A call in the other direction fails at once, though the descriptor never becomes ready for it.
fn is_opened(fd: &impl AsFd, mode: OFlag) -> bool {
    descriptor::flags(fd.as_fd()).is_ok_and(|flags| flags & OFlag::O_ACCMODE == mode)
}

/// Whether it is a terminal whose reads end by themselves, with nothing, and without being ready.
fn is_timed_terminal(fd: &impl AsFd) -> bool {
    tcgetattr(fd).is_ok_and(|settings| {
        !settings.local_flags.contains(LocalFlags::ICANON)
            && settings.control_chars[SpecialCharacterIndices::VMIN as usize] == 0
    })
}
