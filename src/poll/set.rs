//! The epoll set.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use nix::libc;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::{BATCH, Direction, Ring, is_ready, timeout_for, wait_for_any};
use crate::sys::bell::Bell;
use crate::sys::clock::Time;

const BELL: u64 = 0;

pub struct Set {
    epoll: Epoll,
    /// Ends a [`wait`](Self::wait). It is edge-triggered, and so never needs silencing.
    pub bell: Bell,
    /// Whether a thread is waiting. Relaxed: whoever rings has synchronised with that thread, and
    /// the kernel orders the ring before its event.
    has_listener: AtomicBool,
    /// `epoll_pwait2` came with Linux 5.11, and qemu-user lacks it. Relaxed: a hint.
    has_fine_timeouts: AtomicBool,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Event(libc::epoll_event);

/// Room for what one look at the set finds.
pub struct Events {
    buffer: [MaybeUninit<Event>; BATCH],
    length: usize,
}

impl Set {
    pub fn new() -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let bell = Bell::new()?;
        epoll.add(bell.fd(), EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, BELL))?;
        Ok(Self { epoll, bell, has_listener: false.into(), has_fine_timeouts: true.into() })
    }

    /// Reports `token`, which is not 0, for as long as the ring has completions.
    pub fn add_ring(&self, ring: &Ring, token: u64) -> io::Result<()> {
        Ok(self.epoll.add(ring, EpollEvent::new(EpollFlags::EPOLLIN, token))?)
    }

    /// Reports `token`, which is not 0, if `fd` is ready in a wanted direction, and then each time
    /// that it becomes so. This replaces what was wanted before.
    pub fn watch(&self, fd: BorrowedFd<'_>, wanted: [bool; 2], token: u64) -> io::Result<()> {
        let mut flags = EpollFlags::EPOLLET;
        let reading = EpollFlags::EPOLLIN | EpollFlags::EPOLLRDHUP | EpollFlags::EPOLLPRI;
        flags.set(reading, wanted[Direction::Read as usize]);
        flags.set(EpollFlags::EPOLLOUT, wanted[Direction::Write as usize]);
        let mut event = EpollEvent::new(flags, token);
        match self.epoll.add(fd, event) {
            Err(Errno::EEXIST) => Ok(self.epoll.modify(fd, &mut event)?),
            added => Ok(added?),
        }
    }

    /// Closing a descriptor does this too, unless it has duplicates.
    pub fn forget(&self, fd: BorrowedFd<'_>) {
        _ = self.epoll.delete(fd);
    }

    /// Whether there are events, which stay where they are. Does not allocate.
    pub fn has_events(&self) -> bool {
        is_ready(self.epoll.0.as_fd(), Direction::Read)
    }

    /// Takes up to `most` events without waiting.
    pub fn take(&self, most: usize) -> Events {
        let mut events = Events::default();
        self.fill(&mut events, most, 0);
        if events.all().iter().any(|event| event.token() == BELL) && self.has_listener.load(Relaxed)
        {
            // That was not meant for us.
            self.bell.ring();
        }
        events
    }

    /// Makes the caller the one thread that waits, before anybody can know to ring for it.
    pub fn listen<R>(&self, body: impl FnOnce() -> R) -> R {
        self.has_listener.store(true, Relaxed);
        let result = body();
        self.has_listener.store(false, Relaxed);
        result
    }

    /// Inside [`listen`](Self::listen): waits for events, the bell, a signal or `deadline`.
    pub fn wait(&self, events: &mut Events, deadline: Time) {
        let Some(timeout) = timeout_for(deadline) else { return self.fill(events, BATCH, -1) };
        if self.has_fine_timeouts.load(Relaxed) {
            let (epoll, buffer) = (self.epoll.0.as_raw_fd(), events.buffer.as_mut_ptr());
            let timeout: *const libc::timespec = timeout.as_ref();
            // SAFETY: the buffer has room for that many events, and the timeout is only read.
            let count = unsafe {
                libc::syscall(libc::SYS_epoll_pwait2, epoll, buffer, BATCH, timeout, 0usize, 0usize)
            };
            if count >= 0 || Errno::last() == Errno::EINTR {
                events.length = count.max(0) as usize;
                return;
            }
            self.has_fine_timeouts.store(false, Relaxed);
        }
        wait_for_any([(self.epoll.0.as_fd(), Direction::Read)], deadline);
        self.fill(events, BATCH, 0);
    }

    fn fill(&self, events: &mut Events, most: usize, millis: i32) {
        let (epoll, buffer) = (self.epoll.0.as_raw_fd(), events.buffer.as_mut_ptr().cast());
        // SAFETY: the buffer has room for that many events.
        let count = unsafe { libc::epoll_wait(epoll, buffer, most.min(BATCH) as i32, millis) };
        events.length = count.max(0) as usize;
    }
}

impl Default for Events {
    #[inline]
    fn default() -> Self {
        Self { buffer: [MaybeUninit::uninit(); BATCH], length: 0 }
    }
}

impl Events {
    fn all(&self) -> &[Event] {
        // SAFETY: the kernel has filled in that many.
        unsafe { std::slice::from_raw_parts(self.buffer.as_ptr().cast(), self.length) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Event> {
        self.all().iter().copied().filter(|event| event.token() != BELL)
    }
}

impl Event {
    pub fn token(self) -> u64 {
        self.0.u64
    }

    pub fn concerns(self, direction: Direction) -> bool {
        let own = match direction {
            Direction::Read => libc::EPOLLIN | libc::EPOLLRDHUP,
            Direction::Write => libc::EPOLLOUT,
        };
        self.has(own | libc::EPOLLERR | libc::EPOLLHUP)
    }

    /// Whether a read may now stop short of what there is to report: at the end of the stream, an
    /// error or an urgent mark.
    pub fn is_irregular(self) -> bool {
        self.has(libc::EPOLLRDHUP | libc::EPOLLHUP | libc::EPOLLERR | libc::EPOLLPRI)
    }

    fn has(self, flags: i32) -> bool {
        self.0.events & flags as u32 != 0
    }
}
