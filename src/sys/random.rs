//! Numbers that are random enough for fair choices, and cost a few cycles.

use std::hash::{BuildHasher, RandomState};

use super::own::OWN;

/// The fraction of the golden ratio, whose multiples spread evenly.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Random(u64);

impl Random {
    /// Not inlined, or the thread-local's address could tie a goroutine to its thread.
    #[inline(never)]
    pub fn new() -> Self {
        let count = match OWN.with(|own| own.random.get()) {
            0 => RandomState::new().hash_one(()),
            count => count,
        };
        OWN.with(|own| own.random.set(count.wrapping_add(STRIDE)));
        Self(count)
    }

    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        // Squaring hides the counter's even steps, and folding brings the good bits everywhere.
        let square = u128::from(self.0) * u128::from(self.0 ^ STRIDE);
        self.0 = square as u64 ^ (square >> 64) as u64;
        ((u128::from(self.0) * bound as u128) >> 64) as usize
    }
}
