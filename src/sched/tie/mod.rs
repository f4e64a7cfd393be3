//! Keeping a goroutine on its thread while it uses that thread's state.
//!
//! Rust assumes that a function stays on one thread, so it may keep a thread-local's address, or
//! something borrowed from one, across a call that parks. A goroutine for which there is
//! [`evidence`] of that is *tied*: it resumes only on the thread where it parked, its *home*, and
//! waits if that thread is blocked or stopped.
//!
//! Safety rests on one rule: a goroutine changes threads only after a check has found it free.
//! Checking at every park would be slow, so a goroutine that is switching quickly stays *attached*
//! to its home unchecked, and is checked when another machine picks it.
//!
//! The rest is there to make waiting rare. A *young* goroutine, of which nothing is known yet, is
//! checked often, and is kept off threads that have tied goroutines while those are few.
//! One that has lately blocked or hogged a thread is always kept off them.
//!
//! A loan does not say who holds it, so it would tie every goroutine that parks on that thread. To
//! spare them, the thread audits its loans before and after the turn of a free *visitor*. Only one
//! that trades very quick turns with the thread's own is *adopted*: tied unaudited, for speed.

mod counts;
mod evidence;
mod home;
mod stdio;

use std::cell::Cell;
use std::ptr;

pub use home::{Home, Hosts};
pub use stdio::find_owner_fields;

use super::entered::Pause;
use super::goroutine::{Goroutine, GoroutineRef, Runnable, WaitReason};
use super::machine::{Inside, Machine};

/// A goroutine is young until it has parked this often.
const YOUTH: u8 = 32;
/// From this park on, a sleeper that is found free while others wait for a turn may skip a few
/// checks. Its stack has left the cache by each turn, which makes them dear.
const INFANCY: u8 = 2;
const SMALL_CREDIT: u8 = 7;
/// Once it is no longer young, this many parks may go by between checks.
const CREDIT: u8 = 255;

/// A goroutine's bond to its thread. It belongs to whoever has the right to run the goroutine.
#[derive(Default)]
pub struct Tie {
    /// `None` if the goroutine is known to be free.
    home: Cell<Option<&'static Machine>>,
    /// The home's count of parks, when the goroutine last parked without being found free.
    parked_at: Cell<u64>,
    is_tied: Cell<bool>,
    checks: Cell<u8>,
    /// How many more parks may go unchecked.
    credit: Cell<u8>,
    /// Until it has grown out of its second youth.
    is_troublesome: Cell<bool>,
}

/// What a machine is to do with a goroutine that it has picked.
pub enum Admission {
    Run,
    /// It has been sent home.
    Sent,
    /// It must not share this thread with the goroutines that are tied here.
    Refused,
}

impl Tie {
    /// Has the next park checked, because a young goroutine may come to this thread after it.
    #[inline(always)]
    pub fn spend_credit(&self) {
        self.credit.set(0);
    }

    /// Notes that the goroutine has blocked or hogged its thread, or is about to.
    pub fn note_trouble(&self) {
        self.is_troublesome.set(true);
        self.checks.set(0);
        self.spend_credit();
    }

    #[inline(always)]
    fn is_at(&self, machine: &Machine) -> bool {
        self.home.get().is_some_and(|home| ptr::eq(home, machine))
    }

    fn set_tied(&self, home: &'static Machine, is_tied: bool) {
        if self.is_tied.replace(is_tied) != is_tied {
            home.count_tied(is_tied);
        }
    }

    #[inline]
    fn detach(&self) {
        if let Some(home) = self.home.take() {
            self.set_tied(home, false);
            home.count_attached(false);
        }
    }
}

#[inline(always)]
fn tie_of(goroutine: &Goroutine) -> &Tie {
    &goroutine.try_started().expect("the goroutine has run").tie
}

/// The calling thread's own machine decides about goroutines that it has the right to run.
impl Machine {
    /// Call before running a goroutine. If that is `Sent`, so is the right to run it.
    #[inline(always)]
    pub(super) fn admit(&'static self, runnable: &Runnable) -> Admission {
        let goroutine = runnable.record();
        match goroutine.try_started().map(|started| &started.tie) {
            Some(tie) if tie.is_at(self) && !self.has_doubts_about(tie) => Admission::Run,
            None if self.home.is_unencumbered() => Admission::Run,
            // SAFETY: only one of the two is used, as the result says.
            tie => self.admit_stranger(unsafe { runnable.duplicate() }, tie),
        }
    }

    /// Whether a goroutine that is attached here is worth a check before its turn: it may be a
    /// danger to the tied ones, or it is clear of their loans and would not be afterwards.
    #[inline(always)]
    fn has_doubts_about(&self, tie: &Tie) -> bool {
        self.home.tied() > 0
            && (tie.is_troublesome.get() || (!tie.is_tied.get() && self.home.has_cleared(tie)))
    }

    // The checks are not inlined, or the addresses that they handle could be left in the registers
    // that the next goroutine inherits.
    #[inline(never)]
    fn admit_stranger(&'static self, runnable: Runnable, tie: Option<&Tie>) -> Admission {
        let goroutine = runnable.record();
        if let Some(tie) = tie
            && let Some(home) = tie.home.get()
            && !home.releases(goroutine)
        {
            if ptr::eq(home, self) {
                return Admission::Run;
            }
            home.post(runnable);
            return Admission::Sent;
        }
        let is_young = tie.is_none_or(|tie| tie.checks.get() < YOUTH);
        let is_troublesome = tie.is_some_and(|tie| tie.is_troublesome.get());
        if self.is_closed_to(is_young, is_troublesome) {
            return Admission::Refused;
        }
        if is_young || self.home.tied() > 0 {
            self.home.receive(goroutine, tie);
        }
        Admission::Run
    }

    /// Call when `goroutine` has switched back to this machine. `may_idle` says that nothing else
    /// is queued here, so that a check delays nobody.
    #[inline(always)]
    pub(super) fn after_park(&'static self, goroutine: GoroutineRef, may_idle: bool) {
        let tie = tie_of(&goroutine);
        tie.parked_at.set(self.home.count_park());
        if tie.credit.get() != 0 && tie.is_at(self) && !may_idle {
            tie.credit.update(|credit| credit - 1);
        } else {
            self.check_at_park(goroutine, tie, may_idle);
        }
    }

    #[inline(never)]
    fn check_at_park(&'static self, goroutine: GoroutineRef, tie: &Tie, may_idle: bool) {
        let is_due = tie.credit.get() == 0 || may_idle || self.home.is_visited_by(goroutine);
        if is_due {
            tie.checks.update(|checks| checks.saturating_add(1));
            if tie.checks.get() >= YOUTH {
                tie.credit.set(CREDIT);
                tie.is_troublesome.set(false);
            }
        } else {
            tie.credit.update(|credit| credit - 1);
        }
        let is_tied = is_due && self.home.was_used_by(goroutine, tie);
        if is_due && !is_tied {
            let is_asleep = matches!(goroutine.wait_reason.get(), Some(WaitReason::Sleep));
            if is_asleep && !may_idle && (INFANCY..YOUTH).contains(&tie.checks.get()) {
                tie.credit.set(SMALL_CREDIT);
                tie.checks.update(|checks| checks + SMALL_CREDIT);
            }
            return tie.detach();
        }
        if tie.home.replace(Some(self)).is_none() {
            self.count_attached(true);
        }
        if is_tied {
            tie.set_tied(self, true);
        }
    }

    /// Checks a parked goroutine that is attached to this machine, from any thread. Detaches it if
    /// it is free.
    fn releases(&'static self, goroutine: GoroutineRef) -> bool {
        let tie = tie_of(&goroutine);
        let is_tied = self.home.is_used_by(goroutine, tie);
        if !is_tied {
            tie.detach();
        } else if !tie.is_tied.get() {
            tie.set_tied(self, true);
            // The loan may be a passing one, to the goroutine that is running there now.
            tie.spend_credit();
        }
        !is_tied
    }

    /// Call when `goroutine` has finished on this machine.
    #[inline(always)]
    pub(super) fn after_finish(&self, goroutine: GoroutineRef) {
        let tie = tie_of(&goroutine);
        if tie.home.get().is_some() {
            let was_tied = tie.is_tied.get();
            tie.detach();
            if was_tied {
                self.home.acquit_if_empty();
            }
        }
    }
}

impl Inside {
    /// Moves the running goroutine, which is about to keep its thread for a while, off a thread that
    /// others are tied to. It stays if it is tied there itself.
    #[inline]
    pub(super) fn evade_tied(&mut self) {
        let machine = self.machine();
        if machine.is_closed_to(false, true)
            && !machine.is_pinned()
            && let Some(goroutine) = machine.running.get()
            && let Some(own) = goroutine.try_started()
            && !own.tie.is_tied.get()
        {
            own.tie.note_trouble();
            self.suspend(Pause::Yield);
        }
    }
}
