//! How a mutex works. Loom checks this file.
//!
//! Whoever finds the lock free takes it, even ahead of waiters: it is running, and they are not.
//! An unlock wakes the first waiter, the *heir*, to compete. While the heir is on its way nobody
//! else is woken, and the lock costs what it does without waiters. An heir that loses goes back to
//! the front of the queue, and after a few losses it is handed the lock without that becoming free.
//!
//! So every waiter's turn comes. And since only losses count, not time spent in the queue, each
//! hand-over is followed by ordinary unlocks however long the queue is.
//!
//! Whenever the queue has a waiter, either there is an heir or the state has `MUST_WAKE`.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::spin::SpinLock;
use crate::sched::{Claim, End, Limit, WaitQueue, WaitReason, Wakeup, enter, enter_switchable};
use crate::sys::sync::{AtomicU32, const_unless_loom, spin_briefly};

const FREE: u32 = 0;
const LOCKED: u32 = 1;
/// Set only along with `LOCKED`, and changed only under the line's lock.
const MUST_WAKE: u32 = 2;

/// How often an heir may find the lock taken before it is handed over.
const MOST_LOSSES: u32 = 2;

pub struct LockWord {
    /// Acquire on taking the lock pairs with Release on freeing it. A hand-over leaves it locked,
    /// and is ordered by the line's lock.
    state: AtomicU32,
    line: SpinLock<Line>,
}

struct Line {
    waiters: WaitQueue,
    heir: Option<Heir>,
    /// The next heir has lost often enough.
    owes_hand_over: bool,
}

/// A waiter that has been woken, and has not yet looked at the line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Heir {
    Competing,
    Owning,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unlock {
    Fast,
    /// Hands the lock to a waiter, if there is one.
    Fair,
}

impl LockWord {
    const_unless_loom! {
        pub fn new() -> Self {
            let line = Line { waiters: WaitQueue::new(), heir: None, owes_hand_over: false };
            Self { state: AtomicU32::new(FREE), line: SpinLock::new(line) }
        }
    }

    #[inline]
    pub fn is_locked(&self) -> bool {
        self.state.load(Relaxed) != FREE
    }

    #[inline]
    pub fn try_lock(&self) -> bool {
        self.state.compare_exchange(FREE, LOCKED, Acquire, Relaxed).is_ok()
    }

    /// Waits for the lock until `limit`, and returns whether it has it.
    #[cold]
    #[track_caller]
    pub fn contend(&self, reason: WaitReason, limit: Limit<'_>) -> bool {
        let mut entered = enter_switchable();
        let mut wakeups = 0;
        loop {
            let is_heir = wakeups > 0;
            // An heir that spun would pull the lock away from a core that is making good use of it.
            if !is_heir && spin_briefly(entered.retries(), || !self.is_locked() && self.try_lock())
            {
                return true;
            }
            let mut line = self.line.lock();
            let is_owner = is_heir && line.heir.take() == Some(Heir::Owning);
            if self.take_or_book(&line, is_owner) {
                return true;
            }
            line.owes_hand_over |= wakeups >= MOST_LOSSES;
            let end = if is_heir { End::Front } else { End::Back };
            let slot = ptr::null_mut();
            match entered.wait_at(end, line, |line| &mut line.waiters, slot, reason, limit) {
                Wakeup::Woken => wakeups += 1,
                // It may be free, with an heir that has not had its turn to run.
                Wakeup::TimedOut => return self.try_lock(),
            }
        }
    }

    /// Takes the lock, or else sees to it that the caller, who is about to queue, will be woken.
    fn take_or_book(&self, line: &Line, is_owner: bool) -> bool {
        let is_ours = |state| is_owner || state == FREE;
        let update = |state| {
            let has_waiters = !is_ours(state) || !line.waiters.is_empty();
            let new = if has_waiters && line.heir.is_none() { LOCKED | MUST_WAKE } else { LOCKED };
            Some(new).filter(|&new| new != state)
        };
        let (Ok(state) | Err(state)) = self.state.fetch_update(Acquire, Relaxed, update);
        is_ours(state)
    }

    /// The caller must hold the lock.
    #[inline]
    #[track_caller]
    pub fn unlock(&self) {
        if !self.try_unlock() {
            self.unlock_and_wake(Unlock::Fast);
        }
    }

    /// Unlocks unless somebody has to be woken.
    #[inline]
    pub fn try_unlock(&self) -> bool {
        self.state.compare_exchange(LOCKED, FREE, Release, Relaxed).is_ok()
    }

    /// The caller must hold the lock.
    #[cold]
    #[track_caller]
    pub fn unlock_and_wake(&self, manner: Unlock) {
        assert!(self.is_locked(), "a Mutex was unlocked that was not locked");
        let mut entered = enter();
        if let Some(heir) = self.pass_on(manner) {
            entered.wake(heir);
        }
    }

    /// Unlocks from inside the runtime, and returns whom to wake.
    pub fn pass_on(&self, manner: Unlock) -> Option<Claim> {
        let mut line = self.line.lock();
        let claim = if line.heir.is_none() { line.waiters.claim_first() } else { None };
        let is_owed = std::mem::take(&mut line.owes_hand_over) || manner == Unlock::Fair;
        if claim.is_some() || line.heir.is_some() {
            line.heir = Some(if is_owed { Heir::Owning } else { Heir::Competing });
        }
        self.state.store(if line.heir == Some(Heir::Owning) { LOCKED } else { FREE }, Release);
        claim
    }
}
