//! Whose turn it is on a processor.
//!
//! Most turns go to run-next, or else to the front of the ring. Every 61st turn, and the first
//! after each look by the monitor, is a *fair* one: it ends a chain of run-next turns, and lets in
//! timers, I/O and the shared queues. So nothing starves, though the common turn reads no clock.

use std::sync::atomic::Ordering::Relaxed;

use super::goroutine::Runnable;
use super::netpoll::Reach;
use super::processor::{Processor, RING_CAPACITY, Shared};
use super::sidelines::WaitingThread;

/// A prime, so that it does not fall in step with the program's own cycles.
const TURNS_BETWEEN_FAIR: u32 = 61;

pub enum Work {
    Run(Runnable),
    /// The goroutine is on a thread of its own, which needs the processor to go on.
    HandOver(WaitingThread),
}

#[derive(Default)]
pub struct Fairness {
    turns_until_fair: u32,
    /// The last turn that jumped the queue. Two in a row could starve the ring.
    last_jump: u64,
    /// Ring turns that go before owed long runners, for goroutines that timers have just woken.
    grace: usize,
}

impl Processor {
    #[inline(always)]
    pub fn is_fair_turn(&self) -> bool {
        self.fairness.turns_until_fair == 0 || self.shared.pulse.attention.load(Relaxed)
    }

    /// The next turn, as far as it can be found without leaving this processor's queue.
    #[inline(always)]
    pub fn pick(&mut self) -> Option<Runnable> {
        let pulse = &self.shared.pulse;
        if self.is_fair_turn() {
            return None;
        }
        self.fairness.turns_until_fair -= 1;
        match self.queue.take_next() {
            None if !pulse.owes_long_runners.load(Relaxed) => self.queue.pop(),
            next => next,
        }
    }

    /// The next turn when [`pick`](Self::pick) has none. `None` means that it is time to steal.
    pub fn pick_widely(&mut self) -> Option<Work> {
        if self.is_fair_turn()
            && let Some(urgent) = self.fair_turn()
        {
            return Some(urgent);
        }
        if let Some(next) = self.queue.take_next() {
            return Some(Work::Run(next));
        }
        if self.shared.pulse.owes_long_runners.load(Relaxed) {
            if self.fairness.grace > 0 {
                self.fairness.grace -= 1;
            } else if let Some(long_runner) = self.long_runner() {
                return Some(long_runner);
            }
        }
        self.queue.pop().map(Work::Run).or_else(|| self.refill())
    }

    /// Queues a goroutine that yields. Whatever else could run goes first.
    #[inline(always)]
    pub fn push_yielded(&mut self, goroutine: Runnable) {
        if self.shared.queue.is_empty() {
            return self.push_yielded_alone(goroutine);
        }
        // Or a fair turn would put it behind the one that yields.
        self.end_chain();
        self.push(goroutine);
        self.scheduler.idle.notify_local();
    }

    /// Sends run-next to the back of the ring.
    #[inline(always)]
    fn end_chain(&mut self) {
        if let Some(chained) = self.queue.take_next() {
            self.push(chained);
        }
    }

    fn push_yielded_alone(&mut self, goroutine: Runnable) {
        let scheduler = self.scheduler;
        if !self.shared.backlog.is_empty() {
            self.shared.backlog.push(goroutine);
            scheduler.idle.notify_shared();
        } else if !scheduler.global.is_empty() {
            scheduler.inject(goroutine);
        } else if !scheduler.sidelines.is_empty() {
            scheduler.sidelines.push_long_runner(goroutine);
            scheduler.idle.notify_shared();
        } else {
            self.push(goroutine);
        }
    }

    fn fair_turn(&mut self) -> Option<Work> {
        let (scheduler, shared) = (self.scheduler, self.shared);
        self.queue.count_turns(TURNS_BETWEEN_FAIR - self.fairness.turns_until_fair);
        self.fairness.turns_until_fair = TURNS_BETWEEN_FAIR;
        let is_prompted = shared.pulse.attention.load(Relaxed);
        let reach = if is_prompted { Reach::Everywhere } else { Reach::Nearby };
        shared.pulse.attention.store(false, Relaxed);
        if is_prompted {
            self.give_up_caches_if_asked();
        }
        self.end_chain();
        for queue in [&shared.backlog, &scheduler.global] {
            queue.pop().into_iter().for_each(|goroutine| self.push(goroutine));
        }
        if is_prompted {
            self.note_cpu();
            // One that never runs dry must still help another that has far more to do.
            if shared.backlog.is_empty() && shared.queue.len() < RING_CAPACITY / 2 {
                self.take_neighbours_backlog();
            }
        }
        if scheduler.has_unattended_processors() {
            self.adopt_unattended();
        }
        let turn = shared.pulse.turn.get();
        let urgent = if self.fairness.last_jump == turn { None } else { self.urgent(reach) };
        if urgent.is_some() {
            self.fairness.last_jump = turn + 1;
        }
        if !shared.queue.is_empty() {
            scheduler.idle.notify_local();
        }
        urgent
    }

    /// A thread that is back from a wait, or a goroutine whose timer is due or whose I/O is done.
    fn urgent(&mut self, reach: Reach) -> Option<Work> {
        let shared = self.shared;
        let queued = shared.queue.len();
        let mut woken = [self.fire(&shared.timers), self.poll_io(reach)].into_iter().flatten();
        let (woken, second) = (woken.next(), woken.next());
        second.into_iter().for_each(|goroutine| self.push(goroutine));
        if shared.pulse.long_turn.load(Relaxed) == shared.pulse.turn.get() {
            self.fairness.grace = shared.queue.len().saturating_sub(queued);
        }
        let Some(thread) = self.scheduler.sidelines.pop_returning() else {
            return woken.map(Work::Run);
        };
        if let Some(woken) = woken {
            self.put_next(woken);
        }
        Some(Work::HandOver(thread))
    }

    /// Takes on the timers and queues of processors that no machine can come for.
    #[cold]
    fn adopt_unattended(&mut self) {
        for other in self.scheduler.processors().filter(|other| other.holder().is_none()) {
            other.queue.steal_into(&mut self.queue);
            let adopted = [other.queue.steal_next(), other.backlog.pop(), self.fire(&other.timers)];
            adopted.into_iter().flatten().for_each(|goroutine| self.push(goroutine));
        }
    }

    /// Work for a processor whose own queue is empty, short of stealing.
    pub fn refill(&mut self) -> Option<Work> {
        let scheduler = self.scheduler;
        let work = self.urgent(Reach::Nowhere).or_else(|| {
            if !self.take_batch(self.shared) && !scheduler.global.is_empty() {
                scheduler
                    .global
                    .take_share(scheduler.idle.limit(), |goroutine| self.push(goroutine));
            }
            let found = self.queue.pop().or_else(|| self.poll_io(Reach::Own));
            found
                .or_else(|| self.take_neighbours_backlog().then(|| self.queue.pop())?)
                .map(Work::Run)
        });
        if !self.shared.queue.is_empty() {
            scheduler.idle.notify_local();
        }
        work.or_else(|| self.long_runner())
    }

    /// Moves the front of `owner`'s backlog to our ring. Returns whether there was any.
    fn take_batch(&mut self, owner: &Shared) -> bool {
        !owner.backlog.is_empty()
            && owner.backlog.take_share(1, |goroutine| self.push(goroutine)) > 0
    }

    fn take_neighbours_backlog(&mut self) -> bool {
        self.neighbours(self.shared.index).any(|neighbour| self.take_batch(neighbour))
    }

    fn long_runner(&mut self) -> Option<Work> {
        let work = self.scheduler.sidelines.pop_long_runner()?;
        let pulse = &self.shared.pulse;
        pulse.long_turn.store(pulse.turn.get() + 1, Relaxed);
        Some(work)
    }
}
