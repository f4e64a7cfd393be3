//! Scheduling at random, so that tests meet orders that are otherwise rare.
//!
//! It costs nothing when off: a machine that shuffles has a lease that always takes the slow way in.

use std::thread;

use super::entered::Pause;
use super::machine::Inside;
use crate::sys::random::Random;

impl Inside {
    /// Call where the goroutine may be switched, and has a processor.
    pub(super) fn shuffle(&mut self) {
        match Random::new().below(32) {
            _ if self.machine().is_pinned() => {}
            0..3 => self.suspend(Pause::Yield),
            // Through the global queue, and so perhaps to another processor.
            3 => self.suspend(Pause::Stranded),
            4 => thread::yield_now(),
            _ => {}
        }
    }
}
