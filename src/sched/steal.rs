//! Looking for work on other processors, and knowing when to leave it there.
//!
//! Moving a goroutine to another core costs cache misses on everything that it shares. So a pair
//! that takes quick turns stays together, and a thief whose loot keeps turning out tiny dozes, for
//! longer each time, instead of stealing more.

use std::hint;
use std::time::Duration;

use super::pick::Work;
use super::processor::{Processor, Shared};
use super::tie::Home;
use crate::sys::backoff::collisions;
use crate::sys::clock::Time;

const ROUNDS: u32 = 4;
/// Between rounds. Run-next is stolen only from a turn that lasts from one round to the next.
const PAUSE: Duration = Duration::from_nanos(700);
/// The longest that a machine spins, when work has lately come just after it fell asleep.
const MOST_PATIENCE: Duration = Duration::from_micros(64);
/// Stolen work that ends sooner than this was not worth moving, and neither was work that ran
/// into another core at a lock more often.
const WORTHWHILE: Duration = Duration::from_micros(2);
/// What each further goroutine of the loot adds to that.
const MOVE: Duration = Duration::from_nanos(600);
const SHORTEST_DOZE: Duration = Duration::from_micros(25);
const LONGEST_DOZE: Duration = Duration::from_micros(400);

pub enum Search {
    Found(Work),
    /// Other processors have work, but it is better left there for this long.
    Doze(Duration),
    Nothing,
}

/// What one machine has learnt from its searches.
pub struct Thief {
    random: u64,
    patience: Duration,
    /// When the loot will have paid for its move, and the thread's count of collisions at the theft.
    last_theft: Option<(Time, u32)>,
    poor_thefts: u32,
    doze: Duration,
}

impl Thief {
    pub fn new(seed: u64) -> Self {
        Self {
            random: seed,
            patience: Duration::ZERO,
            last_theft: None,
            poor_thefts: 0,
            doze: SHORTEST_DOZE,
        }
    }

    /// Spins for a few microseconds in search of work for `processor`, whose own queue is empty.
    pub fn search(&mut self, processor: &mut Processor, home: &Home) -> Search {
        let scheduler = processor.scheduler;
        let began = Time::now();
        if self.has_stolen_in_vain(began) && scheduler.outlook().local_work {
            return self.doze();
        }
        let mut watched = None;
        let mut saw_quick_turns = false;
        for round in 1.. {
            let mut candidate = None;
            for victim in scheduler.processors_from(self.next_random()) {
                if let Some(work) = Self::rob(processor, victim, watched) {
                    let moves = MOVE * processor.shared.queue.len() as u32;
                    self.last_theft = Some((Time::after(WORTHWHILE + moves), collisions()));
                    return Search::Found(work);
                }
                if victim.queue.has_next() {
                    candidate = Some((victim.index, victim.pulse.turn.get()));
                }
            }
            saw_quick_turns |= watched.is_some();
            watched = candidate;
            let now = Self::pause(processor);
            if let Some(work) = processor.refill() {
                return Search::Found(work);
            }
            if home.has_mail() {
                return Search::Nothing;
            }
            if round >= ROUNDS && (saw_quick_turns || now - began >= self.patience) {
                break;
            }
        }
        if saw_quick_turns || watched.is_some() { self.doze() } else { Search::Nothing }
    }

    /// `watched` is a processor that had run-next filled a round ago, and its turn then.
    fn rob(thief: &mut Processor, victim: &Shared, watched: Option<(usize, u64)>) -> Option<Work> {
        if victim.index == thief.shared.index {
            return None;
        }
        let stolen = thief.fire(&victim.timers).or_else(|| {
            let count = victim.queue.steal_into(&mut thief.queue);
            thief.note_steal(victim, count);
            thief.queue.pop()
        });
        let is_stuck = || {
            victim.holder().is_none() || watched == Some((victim.index, victim.pulse.turn.get()))
        };
        let next = || (victim.queue.has_next() && is_stuck()).then(|| victim.queue.steal_next())?;
        stolen.or_else(|| next().inspect(|_| thief.note_steal(victim, 1))).map(Work::Run)
    }

    /// Keeps off other processors' cache lines for a moment, unless shared work turns up.
    fn pause(processor: &Processor) -> Time {
        let scheduler = processor.scheduler;
        let end = Time::after(PAUSE);
        loop {
            hint::spin_loop();
            let now = Time::now();
            if now >= end || !scheduler.global.is_empty() || !scheduler.sidelines.is_empty() {
                return now;
            }
        }
    }

    fn has_stolen_in_vain(&mut self, now: Time) -> bool {
        let Some((paid, collided)) = self.last_theft.take() else { return false };
        if now >= paid + WORTHWHILE * collisions().wrapping_sub(collided) {
            self.poor_thefts = 0;
            self.doze = SHORTEST_DOZE;
        } else {
            self.poor_thefts += 1;
        }
        self.poor_thefts >= 2
    }

    fn doze(&mut self) -> Search {
        let doze = self.doze;
        self.doze = (doze * 2).min(LONGEST_DOZE);
        Search::Doze(doze)
    }

    /// Learns from a sleep that a search led to: spinning pays only if such sleeps are short.
    pub fn slept(&mut self, duration: Duration) {
        self.doze = SHORTEST_DOZE;
        self.patience = if duration < MOST_PATIENCE {
            (self.patience * 2 + duration).min(MOST_PATIENCE)
        } else {
            self.patience / 2
        };
    }

    fn next_random(&mut self) -> usize {
        // Knuth's MMIX generator. Its high bits are the good ones.
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) as usize
    }
}
