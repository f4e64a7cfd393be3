//! Waking a thread that sleeps on descriptors, where a futex cannot reach it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::unistd;

/// An eventfd that is never closed, so that a ring which comes late harms nobody.
#[derive(Clone, Copy)]
pub struct Bell(BorrowedFd<'static>);

impl Bell {
    pub fn new() -> io::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        // SAFETY: the descriptor is leaked here.
        Ok(Self(unsafe { BorrowedFd::borrow_raw(OwnedFd::from(event).into_raw_fd()) }))
    }

    pub fn number(self) -> u32 {
        self.0.as_raw_fd() as u32
    }

    /// # Safety
    ///
    /// `number` must be a bell's.
    pub unsafe fn from_number(number: u32) -> Self {
        // SAFETY: bells are never closed.
        Self(unsafe { BorrowedFd::borrow_raw(number as i32) })
    }

    /// Readable from a ring until it is silenced.
    pub fn fd(self) -> BorrowedFd<'static> {
        self.0
    }

    /// Does not allocate, so signal handlers may call it.
    pub fn ring(self) {
        _ = unistd::write(self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(self) {
        _ = unistd::read(self.0, &mut [0; 8]);
    }
}
