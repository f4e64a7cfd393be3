//! Reading and writing a stream of bytes.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker, ready};

use super::{NOT_DRAINED, Source};
use crate::io::Bounds;
use crate::poll::Direction;

/// A kind of connected socket.
pub trait Stream: AsFd {
    /// Whether a read that leaves part of its room unused has taken all there was. The next one
    /// then waits first, and saves a call that would fail.
    const DRAINS: bool;
}

impl Stream for std::net::TcpStream {
    const DRAINS: bool = true;
}

impl Stream for std::os::unix::net::UnixStream {
    /// A read also stops at bytes that were sent along with descriptors.
    const DRAINS: bool = false;
}

impl<T: Stream> Source<T> {
    /// As [`perform`](Self::perform), for a `read` of up to `room` bytes.
    #[inline]
    #[track_caller]
    pub fn receive(
        &self,
        room: usize,
        mut read: impl FnMut(&T) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let watch = &self.watch.watch;
        let mut bounds = Bounds::begin(self.timeout(Direction::Read))?;
        let mut seen = watch.edges(Direction::Read);
        if self.is_drained(seen) && room > 0 && !self.is_nonblocking() {
            watch.wait(self.inner.as_fd(), Direction::Read, seen, bounds.limit())?;
            bounds.check_context()?;
        }
        let result = self.perform_within(&mut bounds, Direction::Read, |inner| {
            seen = watch.edges(Direction::Read);
            read(inner)
        });
        self.note_read(seen, room, result)
    }

    /// The same for a future.
    #[inline(always)]
    pub fn poll_receive(
        &self,
        waker: &Waker,
        room: usize,
        mut read: impl FnMut(&T) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let watch = &self.watch.watch;
        let mut seen = watch.edges(Direction::Read);
        if self.is_drained(seen) && room > 0 {
            ready!(watch.poll(self.inner.as_fd(), Direction::Read, seen, waker))?;
        }
        let polled = self.poll(Direction::Read, waker, |inner| {
            seen = watch.edges(Direction::Read);
            read(inner)
        });
        polled.map(|result| self.note_read(seen, room, result))
    }

    #[inline]
    fn is_drained(&self, edges: u32) -> bool {
        T::DRAINS
            && self.drained_at.load(Relaxed) == u64::from(edges)
            && !self.watch.watch.is_irregular()
    }

    /// `seen` is the count of edges before the read.
    #[inline]
    fn note_read(&self, seen: u32, room: usize, result: io::Result<usize>) -> io::Result<usize> {
        let is_short = result.as_ref().is_ok_and(|count| (1..room).contains(count));
        self.drained_at.store(if is_short { seen.into() } else { NOT_DRAINED }, Relaxed);
        match result {
            Ok(0) if room > 0 => self.take_unreported().map_or(Ok(0), Err),
            result => result,
        }
    }
}

impl<T: AsFd> Source<T> {
    /// Writes all of `bytes`, as a blocking descriptor does, or as many as went before an error.
    #[inline]
    #[track_caller]
    pub fn write_fully(
        &self,
        bytes: &[u8],
        mut write: impl FnMut(&T, &[u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut written = 0;
        let result = self.perform(Direction::Write, |inner| {
            loop {
                let count = write(inner, &bytes[written..])?;
                written += count;
                if count == 0 || written == bytes.len() {
                    return Ok(written);
                }
            }
        });
        match result {
            Err(error) if written > 0 => {
                if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::TimedOut) {
                    self.unreported.store(error.raw_os_error().unwrap_or(0), Relaxed);
                }
                Ok(written)
            }
            Err(error) => Err(self.take_unreported().unwrap_or(error)),
            complete => complete,
        }
    }

    fn take_unreported(&self) -> Option<io::Error> {
        Some(self.unreported.swap(0, Relaxed))
            .filter(|&errno| errno != 0)
            .map(io::Error::from_raw_os_error)
    }
}
