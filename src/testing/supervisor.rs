//! Deciding, in real time, what a bubble cannot decide for itself.

use std::sync::Arc;
use std::time::Duration;

use super::outsiders::Outsiders;
use super::sockets::{self, Traffic};
use crate::sched::WaitReason;
use crate::sched::bubble::{Bubble, Entry, Overview};
use crate::sys::clock::Time;

/// In patiences: how long a test may look stuck when there is a sign that it is not.
const IN_DOUBT: u32 = 10;
/// In patiences: how long the clock may be held. By default a timeout of 30 s comes first.
const LONGEST_HOLD: u32 = 20;
const LOOKS_PER_PATIENCE: u32 = 20;
/// How soon to look again at sockets whose data is on its way. Also the shortest rest.
const IN_FLIGHT: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub enum Failure {
    Leak,
    Deadlock,
    /// The closure has been in one wait for this long, while the clock went on jumping.
    EndlessWait(Duration),
    /// The clock has not been free to jump for this long.
    HeldClock(Duration),
}

/// How long a value has been seen to stay the same.
struct Steady<T> {
    value: Option<T>,
    since: Time,
}

impl<T: PartialEq> Steady<T> {
    const UNSEEN: Self = Self { value: None, since: Time::ZERO };

    /// `None` is never steady.
    fn observe(&mut self, value: Option<T>, now: Time) -> Duration {
        if value.is_none() || value != self.value {
            *self = Self { value, since: now };
        }
        now - self.since
    }
}

pub struct Supervisor {
    patience: Duration,
    outsiders: Outsiders,
    ended: Steady<()>,
    idle: Steady<u64>,
    held: Steady<u64>,
    jumps: Steady<u64>,
    root_wait: Steady<u64>,
    /// The clock has been held for so long that it keeps pace with the real one.
    is_pacing: bool,
}

impl Supervisor {
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            outsiders: Outsiders::from_now_on(),
            ended: Steady::UNSEEN,
            idle: Steady::UNSEEN,
            held: Steady::UNSEEN,
            jumps: Steady::UNSEEN,
            root_wait: Steady::UNSEEN,
            is_pacing: false,
        }
    }

    /// Returns once every member has ended, or the test has failed.
    pub fn watch(mut self, bubble: &Arc<Bubble>) -> Option<Failure> {
        loop {
            let seen = bubble.overview();
            if seen.members == 0 {
                return None;
            }
            let traffic = (seen.busy == 0).then(|| sockets::traffic(bubble, &seen.sockets));
            let now = Time::now();
            let failure = if seen.has_root_ended {
                self.judge_leftovers(bubble, &seen, traffic, now)
            } else {
                let failure = self.judge_idleness(bubble, &seen, traffic, now);
                failure.or_else(|| self.tend_clock(bubble, &seen, traffic, now))
            };
            // A verdict on blocked members stands only if they have stayed blocked.
            let is_stale = || traffic.is_some() && bubble.overview().events != seen.events;
            match failure {
                Some(Failure::Leak | Failure::Deadlock) if is_stale() && !self.is_overdue(now) => {}
                Some(failure) => return Some(failure),
                None => _ = bubble.supervisor.park_until(self.next_look(&seen, traffic, now)),
            }
        }
    }

    fn next_look(&self, seen: &Overview, traffic: Option<Traffic>, now: Time) -> Time {
        let soonest = now + IN_FLIGHT;
        if traffic == Some(Traffic::InFlight) {
            return soonest;
        }
        let timer = if self.is_pacing { seen.next_really_due } else { Time::NEVER };
        timer.min(now + self.patience / LOOKS_PER_PATIENCE).max(soonest)
    }

    /// Whether the closure returned so long ago that whoever is left is not about to finish.
    fn is_overdue(&self, now: Time) -> bool {
        self.ended.value.is_some() && now - self.ended.since >= self.patience
    }

    fn judge_leftovers(
        &mut self,
        bubble: &Bubble,
        seen: &Overview,
        traffic: Option<Traffic>,
        now: Time,
    ) -> Option<Failure> {
        self.ended.observe(seen.has_root_ended.then_some(()), now);
        let is_settled = traffic == Some(Traffic::Settled) && {
            let members = bubble.members();
            let may_end_soon =
                |reason: WaitReason| reason.is_for_lock() || matches!(reason, WaitReason::Future);
            !reasons(&members).any(may_end_soon) && !joins_outsider(&members)
        };
        (is_settled || self.is_overdue(now)).then_some(Failure::Leak)
    }

    fn judge_idleness(
        &mut self,
        bubble: &Bubble,
        seen: &Overview,
        traffic: Option<Traffic>,
        now: Time,
    ) -> Option<Failure> {
        let is_stuck = traffic == Some(Traffic::Settled) && seen.next_really_due == Time::NEVER;
        let idle = self.idle.observe(is_stuck.then_some(seen.events), now);
        if !is_stuck || idle < self.patience {
            return None;
        }
        let members = bubble.members();
        let is_in_doubt = idle < self.patience.saturating_mul(IN_DOUBT)
            && (self.outsiders.has_new_thread()
                || (reasons(&members).any(WaitReason::is_for_lock) && self.outsiders.has_test()));
        (!is_in_doubt && !joins_outsider(&members)).then_some(Failure::Deadlock)
    }

    fn tend_clock(
        &mut self,
        bubble: &Arc<Bubble>,
        seen: &Overview,
        traffic: Option<Traffic>,
        now: Time,
    ) -> Option<Failure> {
        let has_timer = seen.next_really_due != Time::NEVER;
        let is_due_to_jump = has_timer && traffic == Some(Traffic::Settled);
        // While it keeps pace, a timer may have fired whose owner is about to set the next.
        let is_held = !is_due_to_jump && (has_timer || (self.is_pacing && seen.busy > 0));
        let held = self.held.observe(is_held.then_some(seen.jumps), now);
        let has_jumped = self.jumps.observe(Some(seen.jumps), now) < self.patience;
        let root_wait = seen.endless_root_wait.filter(|_| has_jumped);
        let root_wait = self.root_wait.observe(root_wait, now);
        if root_wait > self.patience.saturating_mul(IN_DOUBT) {
            return Some(Failure::EndlessWait(root_wait));
        }
        if has_timer && held > self.patience.saturating_mul(LONGEST_HOLD) {
            return Some(Failure::HeldClock(held));
        }
        if is_due_to_jump {
            bubble.jump_after(seen);
        }
        if held <= self.patience {
            self.is_pacing = false;
        } else {
            let lag = if self.is_pacing { Duration::ZERO } else { self.patience };
            let real_time = Time((now - Time::ZERO).saturating_sub(lag).as_nanos() as u64);
            if bubble.catch_up(real_time) {
                self.is_pacing = true;
                // The next timer is not known yet.
                bubble.supervisor.unpark();
            }
        }
        None
    }
}

fn reasons(members: &[Entry]) -> impl Iterator<Item = WaitReason> {
    members.iter().filter_map(|member| Some(member.waiting?.reason))
}

/// Whether more members are joining than are being joined.
fn joins_outsider(members: &[Entry]) -> bool {
    let joining = reasons(members).filter(|reason| matches!(reason, WaitReason::Join)).count();
    joining > members.iter().filter(|member| member.is_joined).count()
}
