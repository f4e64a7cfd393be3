//! Waiting for each other.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;
use std::{fmt, ptr};

use crate::base::spin::SpinLock;
use crate::sched::{Limit, WaitQueue, WaitReason, Wakeup, clock, enter_switchable};

/// Holds goroutines and threads until a given number have arrived, round after round.
///
/// ```
/// use goro::{go, sync::Barrier};
///
/// static START: Barrier = Barrier::new(10);
///
/// let runners: Vec<_> = (0..10).map(|_| go!(|| START.wait().is_leader())).collect();
/// let leaders = runners.into_iter().map(|runner| runner.join().unwrap());
/// assert_eq!(leaders.filter(|&is_leader| is_leader).count(), 1);
/// ```
pub struct Barrier {
    parties: usize,
    round: SpinLock<Round>,
}

struct Round {
    number: u64,
    arrived: usize,
    waiters: WaitQueue,
}

/// What [`Barrier::wait`] tells each party.
#[derive(Debug)]
pub struct BarrierWaitResult {
    is_leader: bool,
}

impl BarrierWaitResult {
    /// True for exactly one party in each round.
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }
}

impl Barrier {
    /// A barrier for this many parties. With zero or one, nobody waits.
    pub const fn new(parties: usize) -> Self {
        let round = Round { number: 0, arrived: 0, waiters: WaitQueue::new() };
        Self { parties, round: SpinLock::new(round) }
    }

    /// Waits until all parties have arrived.
    #[inline]
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        self.wait_within(Limit::NONE).expect("only a limit ends the wait")
    }

    /// Waits at most `timeout`. A party that gives up no longer counts as having arrived.
    #[track_caller]
    #[must_use = "the others may not have arrived"]
    pub fn wait_timeout(&self, timeout: Duration) -> Option<BarrierWaitResult> {
        self.wait_within(clock::after(timeout).into())
    }

    #[inline(always)]
    #[track_caller]
    fn wait_within(&self, limit: Limit<'_>) -> Option<BarrierWaitResult> {
        let mut entered = enter_switchable();
        let mut round = self.round.lock();
        round.arrived += 1;
        if round.arrived >= self.parties {
            round.number += 1;
            round.arrived = 0;
            let others = round.waiters.claim_all();
            drop(round);
            entered.wake_all(others);
            return Some(BarrierWaitResult { is_leader: true });
        }
        let (number, slot, reason) = (round.number, ptr::null_mut(), WaitReason::Barrier);
        let wakeup = entered.wait_in(round, |round| &mut round.waiters, slot, reason, limit);
        if wakeup == Wakeup::TimedOut {
            let mut round = self.round.lock();
            // If the round has ended meanwhile, it counted us, and we are through with the others.
            if round.number == number {
                round.arrived -= 1;
                return None;
            }
        }
        Some(BarrierWaitResult { is_leader: false })
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Barrier").field("parties", &self.parties).finish_non_exhaustive()
    }
}

// No code of the caller's runs while a round is half changed.
impl UnwindSafe for Barrier {}
impl RefUnwindSafe for Barrier {}
