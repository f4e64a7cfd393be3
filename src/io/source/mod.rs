//! A non-blocking descriptor that acts as a blocking one. Every socket and pipe is one of these.

mod stream;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use nix::errno::Errno;

use super::Bounds;
use crate::poll::{self, Direction};
use crate::sched::bubble::Listing;
use crate::sched::netpoll::Watch;
use crate::sched::{self, Limit, clock};
use crate::sys::descriptor;

/// No count of edges is this high.
const NOT_DRAINED: u64 = u64::MAX;
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The atomics are settings and hints, and so Relaxed.
pub struct Source<T: AsFd> {
    /// Before `inner`, which it must not outlast.
    _listing: Option<Box<Listing>>,
    /// Before `inner`, so that no poll is left when the descriptor closes.
    watch: Watched,
    inner: T,
    /// In nanoseconds, by direction. 0 is none.
    timeouts: [AtomicU64; 2],
    /// Whether the user has asked for calls that do not wait.
    is_nonblocking: AtomicBool,
    /// The count of edges before the last read, if that took all there was.
    drained_at: AtomicU64,
    /// An error number that cut a write short, or 0. The kernel reports it only once.
    unreported: AtomicI32,
}

struct Watched {
    watch: Watch,
    holds_address: bool,
}

impl<T: AsFd> Source<T> {
    /// If it `holds_address`, closing makes sure that the address is free before it returns.
    pub fn new(inner: T, holds_address: bool) -> Self {
        descriptor::prepare_to_disable();
        Self {
            _listing: Listing::new(inner.as_fd()),
            watch: Watched { watch: Watch::new(), holds_address },
            inner,
            timeouts: Default::default(),
            is_nonblocking: AtomicBool::new(false),
            drained_at: AtomicU64::new(NOT_DRAINED),
            unreported: AtomicI32::new(0),
        }
    }

    pub fn inner(&self) -> &T {
        &self.inner
    }

    pub fn into_inner(self) -> T {
        self.watch.close();
        self.watch.watch.leave_set(self.inner.as_fd());
        self.inner
    }

    /// Makes a call that does not wait. Not inlined, since it reads `errno`.
    #[inline(never)]
    pub fn control<'a, R>(&'a self, call: impl FnOnce(&'a T) -> io::Result<R>) -> io::Result<R> {
        let _hold = self.watch.holds_address.then(|| self.watch.watch.hold());
        self.check_open()?;
        call(&self.inner).or_else(|error| self.check_open().and(Err(error)))
    }

    #[inline]
    fn check_open(&self) -> io::Result<()> {
        if self.watch.watch.is_closed() { Err(super::Closed.into()) } else { Ok(()) }
    }

    /// Repeats `call`, each time that the descriptor becomes ready, until it would not block.
    #[inline]
    #[track_caller]
    pub fn perform<R>(
        &self,
        direction: Direction,
        call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.perform_within(&mut Bounds::begin(self.timeout(direction))?, direction, call)
    }

    #[inline]
    #[track_caller]
    pub fn perform_within<R>(
        &self,
        bounds: &mut Bounds,
        direction: Direction,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        let watch = &self.watch.watch;
        loop {
            let seen = watch.edges(direction);
            if let Some(result) = self.attempt(bounds, &mut call) {
                return result;
            }
            watch.wait(self.inner.as_fd(), direction, seen, bounds.limit())?;
            bounds.check_context()?;
        }
    }

    /// As [`perform`](Self::perform), for a future. Timeouts and contexts do not apply.
    #[inline(always)]
    pub fn poll<R>(
        &self,
        direction: Direction,
        waker: &Waker,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        let watch = &self.watch.watch;
        loop {
            let seen = watch.edges(direction);
            match self.control(&mut call) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready!(watch.poll(self.inner.as_fd(), direction, seen, waker))?;
                }
                result => return Poll::Ready(result),
            }
        }
    }

    /// `None` if it is time to wait. A timeout counts only after one more try, and as the kernel's.
    #[inline]
    fn attempt<R>(
        &self,
        bounds: &Bounds,
        call: &mut impl FnMut(&T) -> io::Result<R>,
    ) -> Option<io::Result<R>> {
        loop {
            return match self.control(&mut *call) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    (self.is_nonblocking() || bounds.has_timed_out()).then_some(Err(error))
                }
                result => Some(result),
            };
        }
    }

    /// As [`perform`](Self::perform). After a shutdown the kernel gives a receive that may block
    /// `nothing`, but tells one that may not, such as ours, to try again.
    #[track_caller]
    pub fn receive_datagram<R>(
        &self,
        mut receive: impl FnMut(&T) -> io::Result<R>,
        nothing: impl Fn() -> io::Result<R>,
    ) -> io::Result<R> {
        let would_block = |result: &io::Result<R>| {
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        self.perform(Direction::Read, |inner| {
            let result = receive(inner);
            if !would_block(&result)
                || self.is_nonblocking()
                || !poll::is_shut_for_reading(inner.as_fd())
            {
                return result;
            }
            // One may have come just before the shutdown.
            Some(receive(inner)).filter(|last| !would_block(last)).unwrap_or_else(&nothing)
        })
    }

    /// As [`perform`](Self::perform), for a call that waits for room in another socket. The kernel
    /// reports no readiness for that, so this tries again after ever longer pauses.
    #[track_caller]
    pub fn perform_blindly<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        let mut bounds = Bounds::begin(self.timeout(Direction::Write))?;
        let mut pause = SHORTEST_PAUSE;
        loop {
            if let Some(result) = self.attempt(&bounds, &mut call) {
                return result;
            }
            let limit = bounds.limit();
            sched::sleep_until(Limit {
                deadline: limit.deadline.min(clock::after(pause)),
                ..limit
            });
            bounds.check_context()?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Waits until a call in `direction` would not block.
    #[track_caller]
    pub fn await_ready(&self, direction: Direction) -> io::Result<()> {
        self.perform(direction, |inner| require_ready(inner, direction))?;
        self.drained_at.store(NOT_DRAINED, Relaxed);
        // What a close leaves in the descriptor's place counts as ready.
        self.check_open()
    }

    #[inline]
    pub fn timeout(&self, direction: Direction) -> Option<Duration> {
        let nanos = self.timeouts[direction as usize].load(Relaxed);
        (nanos != 0).then(|| Duration::from_nanos(nanos))
    }

    pub fn set_timeout(&self, direction: Direction, timeout: Option<Duration>) -> io::Result<()> {
        self.check_open()?;
        timeout.map(check_timeout).transpose()?;
        let nanos = timeout.map_or(0, |timeout| timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        self.timeouts[direction as usize].store(nanos, Relaxed);
        Ok(())
    }

    #[inline]
    pub fn is_nonblocking(&self) -> bool {
        self.is_nonblocking.load(Relaxed)
    }

    pub fn set_nonblocking(&self, is_nonblocking: bool) -> io::Result<()> {
        self.check_open().map(|()| self.is_nonblocking.store(is_nonblocking, Relaxed))
    }

    /// Closes the file, but keeps its number until the drop, since calls may be about to use it.
    pub fn close(&self) -> io::Result<()> {
        if !self.watch.close() {
            return Ok(());
        }
        self.watch.watch.leave_set(self.inner.as_fd());
        // SAFETY: `inner` owns the descriptor, and every use of it expects this.
        unsafe { descriptor::disable(self.inner.as_fd().as_raw_fd()) }
    }

    pub fn duplicate(&self) -> io::Result<OwnedFd> {
        self.control(|inner| inner.as_fd().try_clone_to_owned())
    }
}

/// Fails as a non-blocking call in `direction` would, if that would block.
pub fn require_ready(fd: &impl AsFd, direction: Direction) -> io::Result<()> {
    if poll::is_ready(fd.as_fd(), direction) { Ok(()) } else { Err(Errno::EAGAIN.into()) }
}

pub fn check_timeout(timeout: Duration) -> io::Result<Duration> {
    let zero = || io::Error::new(ErrorKind::InvalidInput, "a timeout must be longer than zero");
    (!timeout.is_zero()).then_some(timeout).ok_or_else(zero)
}

impl Watched {
    fn close(&self) -> bool {
        let is_first = self.watch.close();
        if is_first && self.holds_address {
            self.watch.await_release();
        }
        is_first
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.close();
    }
}
