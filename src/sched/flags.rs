//! What a goroutine's record says about its stack, in one byte. Loom checks this file.
//!
//! There is one writer at a time: whoever runs the goroutine, or an onlooker that holds it while it
//! is parked. The [`Status`](super::status::Status) orders them, so all accesses are Relaxed.

use std::sync::atomic::Ordering::Relaxed;

use crate::sys::sync::AtomicU8;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Flag {
    /// It has opted in, and has not lent its stack. Its waits leave nothing there for wakers.
    Packable = 1,
    /// Its stack has been cut down since it last ran, and nobody looks at it until it runs again.
    Resting = 2,
    /// It is resting, and its frames are in a copy that its payload holds.
    Packed = 4,
}

#[derive(Default)]
pub struct Flags(AtomicU8);

impl Flags {
    /// For a new goroutine.
    #[inline(always)]
    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn has(&self, flag: Flag) -> bool {
        self.0.load(Relaxed) & flag as u8 != 0
    }

    #[inline]
    pub fn set(&self, flag: Flag, is_set: bool) {
        let others = self.0.load(Relaxed) & !(flag as u8);
        self.0.store(if is_set { others | flag as u8 } else { others }, Relaxed);
    }
}
