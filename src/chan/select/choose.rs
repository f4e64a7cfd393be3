//! Choosing exactly one of several operations.
//!
//! A select holds one channel's lock at a time. First it attempts each arm. If none is ready, it
//! leaves its one waiter in every channel, so that the first to claim the waiter chooses the arm.
//! An arm may turn out to be ready while it does so. Then the select claims its own waiter, which
//! shuts out everybody else, takes back its places and starts again. If that claim fails, an earlier
//! arm has been chosen.

use std::cell::Cell;
use std::ops::Deref;

use super::arm::{Attempt, Goal, Operation};
use crate::chan::slot::Call;
use crate::sched::{Entered, WaitReason, Waiter, Wakeup, enter_switchable};
use crate::sys::clock::Time;
use crate::sys::random::Random;

/// Which arm wins if several are ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each is as likely as any other.
    Fair,
    /// The first.
    Biased,
}

/// Returns where in `arms`, which a fair select shuffles, the one that has reached `goal` is. It waits
/// until `deadline`, or not at all if there is none.
#[inline(always)]
#[track_caller]
pub fn choose<'a>(
    arms: &mut [impl Deref<Target = dyn Operation + 'a>],
    order: Order,
    goal: Goal,
    deadline: Option<Time>,
) -> Option<usize> {
    let mut random = (order == Order::Fair && arms.len() > 1).then(Random::new);
    let mut call = Call::new(enter_switchable());
    loop {
        let mut tick = Time::NEVER;
        for failed in 0..arms.len() {
            let left = arms.len() - failed;
            let position = failed + random.as_mut().map_or(0, |random| random.below(left));
            match arms[position].attempt(goal, &mut call) {
                Attempt::Reached => return Some(position),
                Attempt::NotUntil(time) => tick = tick.min(time),
            }
            arms.swap(failed, position);
        }
        let deadline = deadline?;
        match wait(&mut call, arms, goal, deadline.min(tick)) {
            (Some(position), _) => return Some(position),
            (None, Wakeup::TimedOut) if deadline < tick => return None,
            (None, _) => {}
        }
    }
}

/// Waits in all channels. Returns the arm that was chosen meanwhile, if any.
#[track_caller]
fn wait<'a>(
    call: &mut Call,
    arms: &[impl Deref<Target = dyn Operation + 'a>],
    goal: Goal,
    deadline: Time,
) -> (Option<usize>, Wakeup) {
    let (enlisted, mut chosen) = (Cell::new(0), None);
    let publish = |entered: &mut Entered, waiter: &Waiter| {
        for arm in arms {
            // SAFETY: the arms are borrowed until `withdraw` has run.
            if !unsafe { arm.enlist(goal, entered, waiter, deadline) } {
                return waiter.try_claim().is_none();
            }
            enlisted.set(enlisted.get() + 1);
        }
        true
    };
    let withdraw = || {
        for (position, arm) in arms[..enlisted.get()].iter().enumerate() {
            // SAFETY: it is enlisted, and the wait is over.
            if unsafe { arm.withdraw(goal) } {
                chosen = Some(position);
            }
        }
    };
    let wakeup = call.entered.wait_in_many(WaitReason::Select, deadline.into(), publish, withdraw);
    (chosen, wakeup)
}
