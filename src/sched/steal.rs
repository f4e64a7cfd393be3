//! Looking for work on other processors, and knowing when to leave it there.
//!
//! Moving a goroutine to another core costs cache misses on everything that it shares. So a pair
//! that takes quick turns stays together, and a thief whose loot keeps turning out tiny dozes, for
//! longer each time, instead of stealing more.
//!
//! It costs more the farther the core is, so the nearest processors are robbed first. Threads are
//! not pinned: a processor counts as being where its thread was within the last millisecond or so.

use std::hint;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::goroutine::Runnable;
use super::patience::Patience;
use super::pick::Work;
use super::processor::{Processor, Shared};
use super::tie::Home;
use crate::settings::MAX_PROCS;
use crate::sys::backoff::collisions;
use crate::sys::clock::Time;
use crate::sys::placement::current_cpu;
use crate::sys::random::Random;

const ROUNDS: u32 = 4;
/// Between rounds. Run-next is stolen only from a turn that lasts from one round to the next.
const PAUSE: Duration = Duration::from_nanos(700);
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
    random: Random,
    patience: Patience,
    last_theft: Option<Theft>,
    poor_thefts: u32,
    doze: Duration,
}

struct Theft {
    victim: &'static Shared,
    /// When the loot will have paid for its move.
    paid: Time,
    /// The thread's count at the time.
    collisions: u32,
}

impl Thief {
    pub fn new() -> Self {
        Self {
            random: Random::new(),
            patience: Patience::default(),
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
        processor.note_cpu();
        let (mut watched, mut now) = (None, began);
        let mut saw_quick_turns = false;
        for round in 1.. {
            let mut candidate = None;
            for victim in processor.neighbours(self.random.below(MAX_PROCS * MAX_PROCS)) {
                let is_spared = victim.holder().is_some()
                    && victim.truce.holds(now, || victim.pulse.turn.get());
                let loot = processor.fire(&victim.timers).or_else(|| {
                    (!is_spared).then(|| Self::rob(processor, victim, watched)).flatten()
                });
                if let Some(goroutine) = loot {
                    let paid = Time::after(WORTHWHILE + MOVE * processor.shared.queue.len() as u32);
                    self.last_theft = Some(Theft { victim, paid, collisions: collisions() });
                    return Search::Found(Work::Run(goroutine));
                }
                saw_quick_turns |= is_spared;
                if !is_spared && candidate.is_none() && victim.queue.has_next() {
                    candidate = Some((victim.index, victim.pulse.turn.get()));
                }
            }
            saw_quick_turns |= watched.is_some();
            watched = candidate;
            now = Self::pause(processor);
            if let Some(work) = processor.refill() {
                return Search::Found(work);
            }
            if home.has_mail() {
                return Search::Nothing;
            }
            if round >= ROUNDS && (saw_quick_turns || now - began >= self.patience.0) {
                break;
            }
        }
        if saw_quick_turns || watched.is_some() { self.doze() } else { Search::Nothing }
    }

    /// `watched` is a processor that had run-next filled a round ago, and its turn then.
    fn rob(
        thief: &mut Processor,
        victim: &Shared,
        watched: Option<(usize, u64)>,
    ) -> Option<Runnable> {
        let count = victim.queue.steal_into(&mut thief.queue);
        thief.note_steal(victim, count);
        let is_stuck = || {
            victim.holder().is_none() || watched == Some((victim.index, victim.pulse.turn.get()))
        };
        let next = || (victim.queue.has_next() && is_stuck()).then(|| victim.queue.steal_next())?;
        thief.queue.pop().or_else(|| next().inspect(|_| thief.note_steal(victim, 1)))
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
        let Some(theft @ Theft { victim, .. }) = self.last_theft.take() else { return false };
        if now >= theft.paid + WORTHWHILE * collisions().wrapping_sub(theft.collisions) {
            self.poor_thefts = 0;
            self.doze = SHORTEST_DOZE;
            victim.truce.cancel();
        } else {
            self.poor_thefts += 1;
        }
        if self.poor_thefts >= 2 {
            victim.truce.declare(now, victim.pulse.turn.get());
        }
        self.poor_thefts >= 2
    }

    fn doze(&mut self) -> Search {
        let doze = self.doze;
        self.doze = (doze * 2).min(LONGEST_DOZE);
        Search::Doze(doze)
    }

    /// Learns from a sleep that a search led to.
    pub fn slept(&mut self, duration: Duration) {
        self.doze = SHORTEST_DOZE;
        self.patience = self.patience.after_sleeping(duration);
    }
}

impl Processor {
    /// Tells thieves where this processor is, if that could matter.
    pub(super) fn note_cpu(&self) {
        if !self.scheduler.topology.is_flat()
            && let Some(cpu) = current_cpu().filter(|&cpu| cpu != self.shared.cpu.load(Relaxed))
        {
            self.shared.cpu.store(cpu, Relaxed);
        }
    }

    /// The other processors, the nearest first, and otherwise in a circle that begins at `start`.
    pub(super) fn neighbours(&self, start: usize) -> impl Iterator<Item = &'static Shared> + use<> {
        let (scheduler, own) = (self.scheduler, self.shared);
        let others = scheduler.processors_from(start).filter(|other| other.index != own.index);
        scheduler
            .topology
            .nearest_first(own.cpu.load(Relaxed), others, |other| other.cpu.load(Relaxed))
    }
}
