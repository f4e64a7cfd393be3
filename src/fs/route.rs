//! Which way each call on a file goes to the kernel.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::utsname::uname;

use super::{File, hand_off};
use crate::io::{Bounds, Unflagged};
use crate::poll::Operation;
use crate::sched::netpoll;
use crate::sys::descriptor;

/// One sync is quicker on its caller's thread than on a ring's worker, but a crowd is not.
const MOST_SYNCS_HANDED_OFF: usize = 16;

/// How many are under way. Relaxed: a hint.
static SYNCS: AtomicUsize = AtomicUsize::new(0);

/// Linux 5.9 and 5.10 may end a read that must not wait with a false end of file.
static CAN_TRY_READS: LazyLock<bool> = LazyLock::new(|| {
    let release = uname().map(|kernel| kernel.release().to_string_lossy().into_owned());
    release.is_ok_and(|release| !release.starts_with("5.9.") && !release.starts_with("5.10."))
});

/// The way that a [`File`]'s reads, writes and syncs go to the kernel. See [`File::set_route`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// The best for each kind of call. Reads that the page cache can serve are made on the spot.
    /// Other reads, and direct writes, go through the ring if they name an offset. The rest is
    /// handed off, and so are syncs, unless many are under way or the program has asked for io_uring.
    #[default]
    Auto,
    /// A blocking system call, as in [`blocking`](crate::blocking). Each call that waits takes a
    /// thread.
    HandOff,
    /// The processor's io_uring. A caller that has none, under epoll or on a thread of its own, hands
    /// off instead, and so does a call at the file's own position.
    Ring,
}

/// What [`Route::Auto`] knows of a file.
pub struct Traits {
    /// Whether reads can be tried without waiting. Relaxed: a hint.
    has_cache: AtomicBool,
    is_direct: bool,
    /// For a pipe or a terminal, which may keep a caller waiting for ever.
    stream: Option<Unflagged<OwnedFd>>,
    /// The length when it was opened.
    pub first_length: u64,
}

impl Traits {
    pub fn of(file: &std::fs::File) -> Self {
        let flags = descriptor::flags(file.as_fd()).unwrap_or(OFlag::empty());
        let metadata = file.metadata();
        let kind = metadata.as_ref().map(|metadata| metadata.file_type());
        let is_stored = kind.as_ref().is_ok_and(|kind| kind.is_file() || kind.is_block_device());
        let is_stream = kind.is_ok_and(|it| it.is_fifo() || it.is_char_device() || it.is_socket());
        let stream = (is_stream && !flags.contains(OFlag::O_NONBLOCK))
            .then(|| file.as_fd().try_clone_to_owned().ok().map(Unflagged::new));
        Self {
            has_cache: (is_stored && !flags.contains(OFlag::O_DIRECT) && *CAN_TRY_READS).into(),
            is_direct: is_stored && flags.contains(OFlag::O_DIRECT),
            stream: stream.flatten(),
            first_length: metadata.map_or(0, |metadata| metadata.len()),
        }
    }

    pub fn is_stream(&self) -> bool {
        self.stream.is_some()
    }
}

/// An offset of `None` is the file's own position.
impl File {
    #[inline]
    #[track_caller]
    pub(super) fn read_from(&self, buffer: &mut [u8], offset: Option<u64>) -> io::Result<usize> {
        if self.route != Route::Auto || !self.traits.has_cache.load(Relaxed) {
            return self.read_waiting(buffer, offset, false);
        }
        Bounds::begin(None)?;
        // A read falls short only at the end of the file, however little of it is cached.
        let mut done = 0;
        loop {
            let (rest, offset) = (&mut buffer[done..], offset.map(|offset| offset + done as u64));
            let result = match descriptor::read_cached(self.inner.as_fd(), rest, offset) {
                Ok(count) if count != 0 && count != rest.len() => {
                    done += count;
                    continue;
                }
                Ok(count) => Ok(count),
                Err(Errno::EAGAIN) => self.read_waiting(rest, offset, true),
                Err(Errno::EOPNOTSUPP | Errno::ENOSYS | Errno::EPERM) => {
                    self.traits.has_cache.store(false, Relaxed);
                    self.read_waiting(rest, offset, false)
                }
                Err(errno) => Err(errno.into()),
            };
            return if done == 0 { result } else { Ok(done + result.unwrap_or(0)) };
        }
    }

    #[track_caller]
    fn read_waiting(
        &self,
        buffer: &mut [u8],
        offset: Option<u64>,
        missed: bool,
    ) -> io::Result<usize> {
        if let Some(stream) = self.stream(offset) {
            return stream.read(buffer);
        }
        let is_better_in_ring = missed || self.traits.is_direct;
        // SAFETY: we have borrowed the buffer.
        unsafe { self.try_ring(Operation::Read { buffer, offset }, is_better_in_ring) }
            .unwrap_or_else(|| {
                hand_off(|| match offset {
                    Some(offset) => self.inner.read_at(buffer, offset),
                    None => (&self.inner).read(buffer),
                })
            })
    }

    #[track_caller]
    pub(super) fn write_to(&self, buffer: &[u8], offset: Option<u64>) -> io::Result<usize> {
        if let Some(stream) = self.stream(offset) {
            return stream.write(buffer);
        }
        let operation = Operation::Write { buffer, offset };
        // SAFETY: we have borrowed the buffer.
        unsafe { self.try_ring(operation, self.traits.is_direct) }.unwrap_or_else(|| {
            hand_off(|| match offset {
                Some(offset) => self.inner.write_at(buffer, offset),
                None => (&self.inner).write(buffer),
            })
        })
    }

    #[track_caller]
    pub(super) fn sync(&self, with_metadata: bool) -> io::Result<()> {
        let operation = if with_metadata { Operation::SyncAll } else { Operation::SyncData };
        let is_crowded = SYNCS.fetch_add(1, Relaxed) >= MOST_SYNCS_HANDED_OFF;
        // SAFETY: there is no buffer.
        let result =
            match unsafe { self.try_ring(operation, is_crowded || netpoll::prefers_rings()) } {
                Some(result) => result.map(drop),
                None if with_metadata => hand_off(|| self.inner.sync_all()),
                None => hand_off(|| self.inner.sync_data()),
            };
        SYNCS.fetch_sub(1, Relaxed);
        result
    }

    /// On any route: a request in a ring, or a blocked thread, would outlast the caller's context.
    fn stream(&self, offset: Option<u64>) -> Option<&Unflagged<OwnedFd>> {
        self.traits.stream.as_ref().filter(|_| offset.is_none())
    }

    /// `None` if the call is to be handed off instead.
    ///
    /// # Safety
    ///
    /// The operation's buffer must be valid for the whole call.
    #[track_caller]
    unsafe fn try_ring(
        &self,
        operation: Operation,
        is_better_in_ring: bool,
    ) -> Option<io::Result<usize>> {
        if self.route == Route::HandOff || (self.route == Route::Auto && !is_better_in_ring) {
            return None;
        }
        // A ring neither locks the file's position nor, in direct I/O, moves it. And it takes the
        // highest offset to mean that position, where `pread` refuses it.
        if let Operation::Read { offset: None | Some(u64::MAX), .. }
        | Operation::Write { offset: None | Some(u64::MAX), .. } = operation
        {
            return None;
        }
        if let Err(ended) = Bounds::begin(None) {
            return Some(Err(ended));
        }
        // SAFETY: passed on to the caller.
        let result = unsafe { netpoll::transfer(self.inner.as_fd(), operation) };
        // These say that nothing was done, as when the kernel could start no worker for it.
        let is_undone = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
                || error.raw_os_error() == Some(Errno::ECANCELED as i32)
        };
        result.filter(|result| !result.as_ref().is_err_and(is_undone))
    }
}
