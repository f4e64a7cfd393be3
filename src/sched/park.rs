//! The one way to wait, for goroutines and plain threads alike.

use std::panic::Location;
use std::ptr::NonNull;
use std::thread;

use super::alarm::Alarm;
use super::bubble::Block;
use super::cancellation::Limit;
use super::entered::{Entered, Pause, enter_switchable};
use super::goroutine::{Started, WaitReason};
use super::machine::Inside;
use super::patience::spin_or_sleep;
use super::sampling::waits::timed;
use super::sidelines::Line;
use super::thread_waits::{self, Site};
use super::{End, Place, WaitQueue, Waiter, deadlock};
use crate::base::spin::SpinGuard;
use crate::sys::clock::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wakeup {
    Woken,
    TimedOut,
}

impl Entered {
    /// Joins a queue behind `guard`, unlocks, and waits to be woken through it or for `limit`.
    /// The waker finds `slot` in its claim. The caller must have entered switchably.
    #[inline(always)]
    #[track_caller]
    pub fn wait_in<T>(
        &mut self,
        guard: SpinGuard<'_, T>,
        queue: impl Fn(&mut T) -> &mut WaitQueue + Copy,
        slot: *mut (),
        reason: WaitReason,
        limit: Limit<'_>,
    ) -> Wakeup {
        self.wait_at(End::Back, guard, queue, slot, reason, limit)
    }

    /// As [`wait_in`](Self::wait_in), at either end of the queue.
    #[inline(always)]
    #[track_caller]
    pub fn wait_at<T>(
        &mut self,
        end: End,
        mut guard: SpinGuard<'_, T>,
        queue: impl Fn(&mut T) -> &mut WaitQueue + Copy,
        slot: *mut (),
        reason: WaitReason,
        limit: Limit<'_>,
    ) -> Wakeup {
        let lock = guard.source();
        let publish = move |waiter: &Waiter, place: &Place| {
            // SAFETY: `park` keeps both until we are woken through the place or have withdrawn it.
            unsafe { queue(&mut guard).push_at(end, place, waiter, slot) };
            true
        };
        // SAFETY: that is the queue it was pushed to, and the wait is over.
        let withdraw = move |place: &Place| unsafe { queue(&mut lock.lock()).remove(place) };
        self.park(reason, limit, publish, withdraw)
    }

    /// Has `publish` leave the caller's waiter in any number of queues, at places of its own, then
    /// waits, unless that returned `false`. Either way `withdraw` then removes the places, while
    /// the waiter is still there. The caller must have entered switchably.
    #[inline(always)]
    #[track_caller]
    pub fn wait_in_many(
        &mut self,
        reason: WaitReason,
        limit: Limit<'_>,
        publish: impl FnOnce(&mut Self, &Waiter) -> bool,
        withdraw: impl FnOnce(),
    ) -> Wakeup {
        let publish = |entered: &mut Self, waiter: &Waiter, _: &Place| {
            waiter.prepare(true);
            publish(entered, waiter)
        };
        self.park_with(reason, limit, publish, |_, _| withdraw())
    }

    /// Has `publish` leave the caller's waiter where a waker finds it, then waits, unless that
    /// returned `false`. After a timeout, `withdraw` takes the waiter back.
    ///
    /// Inlined, because the CPU mispredicts each return to a frame from before the switch.
    #[inline(always)]
    #[track_caller]
    pub(super) fn park(
        &mut self,
        reason: WaitReason,
        limit: Limit<'_>,
        publish: impl FnOnce(&Waiter, &Place) -> bool,
        withdraw: impl FnOnce(&Place),
    ) -> Wakeup {
        self.park_with(
            reason,
            limit,
            |_, waiter, place| publish(waiter, place),
            on_timeout(withdraw),
        )
    }

    /// The same, for a `publish` that wakes others. `finish` runs however the wait ends.
    #[inline(always)]
    #[track_caller]
    fn park_with(
        &mut self,
        reason: WaitReason,
        limit: Limit<'_>,
        publish: impl FnOnce(&mut Self, &Waiter, &Place) -> bool,
        finish: impl FnOnce(&Place, Wakeup),
    ) -> Wakeup {
        // SAFETY: a goroutine that runs has started, and its record outlives this call.
        let own = self.goroutine().map(|goroutine| unsafe { goroutine.started() });
        if let (Some(goroutine), Some(own)) = (self.goroutine(), own) {
            goroutine.wait_reason.set(Some(reason));
            own.wait_site.set(Location::caller());
        }
        let is_in_test = self.member().is_some();
        let own = match (&self.0, own) {
            (Some(inside), Some(own)) if !is_in_test && !inside.machine().is_pinned() => own,
            _ => {
                let site = Location::caller();
                let block = |waiter: &Waiter, deadline| block(waiter, deadline, (reason, site));
                return park_unusually(self, reason, limit, publish, finish, block);
            }
        };
        own.waiter.prepare(!limit.is_none());
        let is_published = publish(self, &own.waiter, &own.place);
        // SAFETY: a goroutine is still on its machine.
        let inside = unsafe { self.0.as_mut().unwrap_unchecked() };
        let wakeup = if !is_published {
            Wakeup::Woken
        } else if limit.is_none() {
            inside.suspend_parked();
            Wakeup::Woken
        } else {
            suspend_until(inside, own, limit)
        };
        finish(&own.place, wakeup);
        wakeup
    }

    /// As [`park`](Self::park), but always as a thread, which sleeps in `block` until the deadline
    /// that it is given, or gives up earlier.
    #[track_caller]
    pub(super) fn park_thread_with(
        &mut self,
        reason: WaitReason,
        limit: Limit<'_>,
        publish: impl FnOnce(&Waiter, &Place) -> bool,
        withdraw: impl FnOnce(&Place),
        block: impl FnOnce(&Waiter, Time),
    ) {
        let publish = |_: &mut Self, waiter: &Waiter, place: &Place| {
            // Giving up takes a claim, as a deadline does.
            waiter.prepare(true);
            publish(waiter, place)
        };
        let site = Location::caller();
        let block = |waiter: &Waiter, deadline| {
            thread_waits::listed(waiter, deadline, (reason, site), |_| block(waiter, deadline));
        };
        park_thread(self, reason, limit, publish, on_timeout(withdraw), block);
    }
}

#[inline(always)]
fn on_timeout(withdraw: impl FnOnce(&Place)) -> impl FnOnce(&Place, Wakeup) {
    |place, wakeup| {
        if wakeup == Wakeup::TimedOut {
            withdraw(place);
        }
    }
}

#[inline(always)]
fn suspend_until(inside: &mut Inside, own: &Started, limit: Limit<'_>) -> Wakeup {
    let subscription = limit.cancellation.map(|cancellation| cancellation.subscribe(&own.waiter));
    if matches!(subscription, Some(None)) && own.waiter.time_out().is_some() {
        return Wakeup::TimedOut;
    }
    let processor = inside.processor().expect("a switchable entry ends with a processor");
    let timers = &processor.shared.timers;
    let alarm = Alarm::TimeOut(NonNull::from(&own.waiter));
    let timer = (limit.deadline != Time::NEVER).then(|| timers.insert(limit.deadline, alarm));
    inside.suspend_parked();
    let has_timed_out = own.waiter.has_timed_out();
    // Unless the timer is the only thing that could have timed us out, and did.
    if let Some(timer) = timer.filter(|_| !has_timed_out || subscription.is_some()) {
        timers.cancel(timer);
    }
    if has_timed_out { Wakeup::TimedOut } else { Wakeup::Woken }
}

/// For a plain thread, or a goroutine that is pinned or in a test.
#[cold]
fn park_unusually(
    entered: &mut Entered,
    reason: WaitReason,
    limit: Limit<'_>,
    publish: impl FnOnce(&mut Entered, &Waiter, &Place) -> bool,
    finish: impl FnOnce(&Place, Wakeup),
    block: impl FnOnce(&Waiter, Time),
) -> Wakeup {
    let may_switch = entered.0.as_ref().is_some_and(|inside| !inside.machine().is_pinned());
    match entered.member().filter(|_| may_switch) {
        Some(member) => {
            member.park(entered, reason, limit, Box::new(publish), Box::new(finish), None)
        }
        None => park_thread(entered, reason, limit, publish, finish, block),
    }
}

/// Waits as a thread. A pinned goroutine does without its processor meanwhile.
#[cold]
fn park_thread(
    entered: &mut Entered,
    reason: WaitReason,
    limit: Limit<'_>,
    publish: impl FnOnce(&mut Entered, &Waiter, &Place) -> bool,
    finish: impl FnOnce(&Place, Wakeup),
    block: impl FnOnce(&Waiter, Time),
) -> Wakeup {
    if let Some(member) = entered.member().filter(|member| member.counts_wait()) {
        let block: Block<'_> = Box::new(block);
        return member.park(
            entered,
            reason,
            limit,
            Box::new(publish),
            Box::new(finish),
            Some(block),
        );
    }
    let (waiter, place) = (Waiter::new(None), Place::default());
    waiter.prepare(!limit.is_none());
    if !publish(entered, &waiter, &place) {
        finish(&place, Wakeup::Woken);
        return Wakeup::Woken;
    }
    let mut inside = entered.0.as_mut();
    if let Some(inside) = &mut inside {
        inside.release();
    }
    let subscription = limit.cancellation.map(|cancellation| cancellation.subscribe(&waiter));
    let deadline = if let Some(None) = subscription { Time::ZERO } else { limit.deadline };
    timed(Some(reason), || block(&waiter, deadline));
    drop(subscription);
    let wakeup = if waiter.has_timed_out() { Wakeup::TimedOut } else { Wakeup::Woken };
    finish(&place, wakeup);
    if let Some(inside) = inside.filter(|inside| !inside.machine().is_announced()) {
        inside.regain();
    }
    wakeup
}

fn block(waiter: &Waiter, deadline: Time, cause: (WaitReason, Site)) {
    let sleep = || {
        thread_waits::listed(waiter, deadline, cause, |keeps_watch| {
            if keeps_watch { deadlock::watch(waiter) } else { waiter.block_thread(deadline) }
        });
    };
    if spin_or_sleep(deadline, || waiter.is_woken(), sleep) {
        waiter.block_thread(deadline);
    }
}

#[inline]
#[track_caller]
pub fn sleep_until(limit: Limit<'_>) {
    let mut entered = enter_switchable();
    // With only its timer to find the waiter, the claim needs no atomic operation.
    let is_contested = limit.cancellation.is_some() || entered.member().is_some();
    let publish = |waiter: &Waiter, _: &Place| {
        waiter.prepare(is_contested && !limit.is_none());
        true
    };
    entered.park(WaitReason::Sleep, limit, publish, |_| ());
}

#[inline(always)]
pub fn yield_now() {
    match &mut enter_switchable().0 {
        Some(inside) if !inside.machine().is_pinned() => {
            inside.freeze_if_abandoned();
            inside.suspend(Pause::Yield);
        }
        inside => yield_thread(inside.as_mut()),
    }
}

#[cold]
fn yield_thread(inside: Option<&mut Inside>) {
    let Some(inside) = inside.filter(|inside| !inside.machine().is_announced()) else {
        return thread::yield_now();
    };
    inside.freeze_if_abandoned();
    let outlook = inside.machine().scheduler.outlook();
    if outlook.shared_work || outlook.local_work || outlook.next_timer.has_passed() {
        inside.wait_in_line(Line::Stopped);
    }
}
