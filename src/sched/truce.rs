//! A time during which thieves leave one processor's queue alone.
//!
//! One thief's poor loot is a lesson for all, or each idle processor would learn it for itself,
//! again and again. The lesson holds only while the processor does what it did, so a truce ends
//! as soon as its turns slow down.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::clock::Time;

// In nanoseconds.
const SHORTEST: u64 = 25_000;
const LONGEST: u64 = 3_200_000;
/// Turns that take longer than this are worth sharing, whatever has been learnt.
const SLOW_TURN: u64 = 8_000;
/// So are turns that take this many times as long as they did at the last look.
const SLOWDOWN: u64 = 3;
/// The pace is not judged over less time than this.
const FAIR_SAMPLE: u64 = 20_000;

/// Relaxed throughout: thieves that race here make a truce a little longer or shorter.
#[derive(Default)]
pub struct Truce {
    end: AtomicU64,
    length: AtomicU64,
    last_look: AtomicU64,
    turn_at_last_look: AtomicU64,
    slowest_turn: AtomicU64,
}

impl Truce {
    /// Each is twice as long as the last. `turn` is the processor's count of turns.
    pub fn declare(&self, now: Time, turn: u64) {
        let length = (self.length.load(Relaxed) * 2).clamp(SHORTEST, LONGEST);
        self.length.store(length, Relaxed);
        self.end.store(now.0 + length, Relaxed);
        self.note_look(now, turn, SLOW_TURN);
    }

    /// Ends it, and makes the next one short.
    pub fn cancel(&self) {
        if self.length.load(Relaxed) != 0 {
            self.length.store(0, Relaxed);
            self.end.store(0, Relaxed);
        }
    }

    pub fn holds(&self, now: Time, turn: impl FnOnce() -> u64) -> bool {
        if now.0 >= self.end.load(Relaxed) {
            return false;
        }
        let elapsed = now.0.saturating_sub(self.last_look.load(Relaxed));
        if elapsed < FAIR_SAMPLE {
            return true;
        }
        let turn = turn();
        let pace = elapsed / turn.saturating_sub(self.turn_at_last_look.load(Relaxed)).max(1);
        let holds = pace <= self.slowest_turn.load(Relaxed);
        match holds {
            true => self.note_look(now, turn, SLOW_TURN.min(SLOWDOWN * (pace + 1))),
            false => self.cancel(),
        }
        holds
    }

    fn note_look(&self, now: Time, turn: u64, slowest_turn: u64) {
        self.last_look.store(now.0, Relaxed);
        self.turn_at_last_look.store(turn, Relaxed);
        self.slowest_turn.store(slowest_turn, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long_truce() -> Truce {
        let truce = Truce::default();
        (0..20).for_each(|_| truce.declare(Time::ZERO, 0));
        truce
    }

    #[test]
    fn it_ends_in_time_however_quick_the_turns() {
        let truce = long_truce();
        assert!(truce.holds(Time(LONGEST - 1), || LONGEST / 100));
        assert!(!truce.holds(Time(LONGEST), || LONGEST));
    }

    #[test]
    fn it_ends_when_turns_stop_or_slow_down() {
        assert!(!long_truce().holds(Time(FAIR_SAMPLE), || 0));
        let truce = long_truce();
        assert!(truce.holds(Time(100_000), || 1_000));
        assert!(!truce.holds(Time(200_000), || 1_100));
        truce.declare(Time(200_000), 1_100);
        assert!(!truce.holds(Time(200_000 + SHORTEST), || 9_000), "the next one is short");
    }
}
