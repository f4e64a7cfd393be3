//! Any descriptor that can be polled.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use super::{Source, descriptor_traits, handle_methods, stream_traits, timeout_methods};
use crate::poll::Direction;
use crate::sys::descriptor;

/// A pipe, a child's output, a terminal, an eventfd or the like, made to block only the goroutine.
///
/// ```
/// use std::process::{Command, Stdio};
///
/// let mut child = Command::new("echo").arg("hello").stdout(Stdio::piped()).spawn()?;
/// let output = goro::io::Pollable::new(child.stdout.take().unwrap())?;
/// assert_eq!(goro::run(|| std::io::read_to_string(output))?, "hello\n");
/// child.wait()?;
/// # std::io::Result::Ok(())
/// ```
pub struct Pollable(Arc<Source<Opened>>);

#[derive(Debug)]
struct Opened {
    file: File,
    was_nonblocking: bool,
    is_sigpipe_ignored: bool,
}

/// Makes a pipe, and returns its reading end and its writing end.
///
/// ```
/// use std::io::Write;
///
/// let (reader, mut writer) = goro::io::pipe()?;
/// goro::go!(move || writer.write_all(b"through"));
/// assert_eq!(std::io::read_to_string(reader)?, "through");
/// # std::io::Result::Ok(())
/// ```
pub fn pipe() -> io::Result<(Pollable, Pollable)> {
    let (reader, writer) = io::pipe()?;
    Ok((Pollable::new(reader)?, Pollable::new(writer)?))
}

impl Pollable {
    /// Takes over a descriptor and sets `O_NONBLOCK`, which its duplicates share, in other processes
    /// too. For standard input, use [`stdin`](super::stdin).
    pub fn new(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        let file = File::from(fd.into());
        let was_nonblocking = descriptor::set_nonblocking(file.as_fd(), true)?;
        let is_sigpipe_ignored = descriptor::is_sigpipe_ignored();
        Ok(Self(Arc::new(Source::new(Opened { file, was_nonblocking, is_sigpipe_ignored }, false))))
    }

    /// Gives the descriptor back as it was. While there are clones, this returns a duplicate, which
    /// stays non-blocking.
    pub fn into_fd(self) -> io::Result<OwnedFd> {
        self.0.control(|_| Ok(()))?;
        let Opened { file, was_nonblocking, .. } = match Arc::try_unwrap(self.0) {
            Ok(source) => source.into_inner(),
            Err(shared) => return shared.duplicate(),
        };
        descriptor::set_nonblocking(file.as_fd(), was_nonblocking).map(|_| file.into())
    }

    /// Makes a system call of your own, and again each time that the descriptor becomes readable,
    /// until it does not fail with `WouldBlock`.
    #[track_caller]
    pub fn read_with<R>(
        &self,
        mut call: impl FnMut(BorrowedFd<'_>) -> io::Result<R>,
    ) -> io::Result<R> {
        self.0.perform(Direction::Read, |opened| call(opened.as_fd()))
    }

    /// As [`read_with`](Self::read_with), for a call that waits until the descriptor is writable.
    #[track_caller]
    pub fn write_with<R>(
        &self,
        mut call: impl FnMut(BorrowedFd<'_>) -> io::Result<R>,
    ) -> io::Result<R> {
        self.0.perform(Direction::Write, |opened| call(opened.as_fd()))
    }

    handle_methods!();
    timeout_methods!();
}

impl Opened {
    fn write(&self, write: impl FnOnce(&File) -> io::Result<usize>) -> io::Result<usize> {
        let write = || write(&self.file);
        if self.is_sigpipe_ignored { write() } else { descriptor::without_sigpipe(write) }
    }
}

impl AsFd for Opened {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Read for &Pollable {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Direction::Read, |opened| (&opened.file).read(buffer))
    }

    #[track_caller]
    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.0.perform(Direction::Read, |opened| (&opened.file).read_vectored(buffers))
    }
}

impl Write for &Pollable {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_fully(bytes, |opened, rest| opened.write(|mut file| file.write(rest)))
    }

    #[track_caller]
    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.perform(Direction::Write, |it| it.write(|mut file| file.write_vectored(slices)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

descriptor_traits!(Pollable);
stream_traits!(Pollable);
