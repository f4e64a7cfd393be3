//! What the monitor knows of one processor, and what it does about it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr};

use super::share::Share;
use super::{Round, STANDSTILL};
use crate::sched::events::Stop;
use crate::sched::machine::Machine;
use crate::sched::processor::Shared;
use crate::sys::clock::Time;

/// How long a turn may go on while a goroutine that a timer or I/O has woken waits.
const URGENT_SLICE: Duration = Duration::from_millis(1);
/// The part of a slice that a goroutine gets, on top, to give way by itself.
const GRACE_DIVISOR: u32 = 8;

#[derive(Default)]
pub struct Watch {
    last: Option<Sample>,
    turn: Turn,
    share: Share,
}

#[derive(Clone, Copy)]
struct Sample {
    machine: &'static Machine,
    time: Time,
    cpu: Duration,
    turn: u64,
    announcement: u64,
}

/// Turns are measured in CPU time: a thread that the kernel keeps off the CPU has not had its slice.
#[derive(Default)]
struct Turn {
    cpu_at_start: Duration,
    /// How long it had run when it was asked to give way.
    expired_after: Option<Duration>,
    /// How often the thread had blocked, early in the turn.
    blocks: Option<u64>,
    /// When a request for the processor was first refused, and the CPU time then.
    refused: Option<(Time, Duration)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Blocked,
    Overran,
}

impl Watch {
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn look(&mut self, processor: &Shared, round: &mut Round) {
        let Some(machine) = processor.holder() else {
            self.last = None;
            round.is_calm &= processor.index >= round.scheduler.idle.limit();
            return;
        };
        processor.pulse.attention.store(true, Relaxed);
        let sample = Sample {
            machine,
            time: round.now,
            cpu: machine.thread().cpu_time(),
            turn: processor.pulse.turn.get(),
            announcement: machine.announcement.load(Relaxed),
        };
        let last = self.last.replace(sample).filter(|last| ptr::eq(last.machine, machine));
        let is_same_turn = last.is_some_and(|last| last.turn == sample.turn);
        if !is_same_turn {
            self.turn = Turn { cpu_at_start: sample.cpu, ..Turn::default() };
        }
        let is_long_turn = processor.pulse.long_turn.load(Relaxed) == sample.turn;
        self.share
            .pass_time(last.map_or(Duration::ZERO, |last| sample.time - last.time), is_long_turn);

        let has_computed = sample.cpu.saturating_sub(self.turn.cpu_at_start) > URGENT_SLICE;
        round.is_calm &= is_long_turn || has_computed;
        if !is_long_turn && round.scheduler.sidelines.long_runners() == 0 {
            self.share = Share::default();
        }

        let cause = if Self::is_blocked(last, sample, round.in_burst) {
            Some(Cause::Blocked)
        } else {
            (is_same_turn && self.is_overdue(processor, sample, round)).then_some(Cause::Overran)
        };
        match cause {
            Some(cause) => self.take(processor, sample, cause, is_long_turn, round),
            None => self.publish_share(processor, round),
        }
    }

    fn is_blocked(last: Option<Sample>, sample: Sample, in_burst: bool) -> bool {
        let is_announced = sample.announcement % 2 == 1;
        if is_announced && last.is_some_and(|last| last.announcement == sample.announcement) {
            return true;
        }
        // A slow CPU clock is only a hint: the thread may just be waiting for a CPU.
        let used = |last: Sample| (sample.cpu.saturating_sub(last.cpu), sample.time - last.time);
        let (cpu, elapsed) = last.map(used).unwrap_or_default();
        let is_suspect = in_burst || cpu < elapsed * 3 / 4;
        let is_still = last.is_some() && cpu.is_zero();
        is_suspect && sample.machine.thread().status().map_or(is_still, |status| status.is_blocked)
    }

    /// Asks the goroutine to give way if it is time to, and returns whether it has ignored that.
    fn is_overdue(&mut self, processor: &Shared, sample: Sample, round: &mut Round) -> bool {
        let ran = sample.cpu.saturating_sub(self.turn.cpu_at_start);
        // Goroutines that are tied to the thread wait for it, however many processors are idle.
        let for_tied =
            sample.machine.home.has_mail().then_some(round.scheduler.settings.time_slice);
        let Some(slice) = Self::slice(processor, ran, round).or(for_tied) else { return false };
        let grace = slice / GRACE_DIVISOR;
        if self.turn.blocks.is_none() {
            self.turn.blocks = sample.machine.thread().status().map(|status| status.blocks);
        }
        let due =
            self.turn.expired_after.map_or(slice.saturating_sub(grace), |after| after + grace);
        if ran < due {
            round.next = round.next.min(due - ran);
            return false;
        }
        if self.turn.expired_after.is_none() {
            self.turn.expired_after = Some(ran);
            round.last_long_turn = ran;
            sample.machine.lease.expire();
            round.next = round.next.min(grace);
            return false;
        }
        // Without a thread to go to, the processor would only come straight back.
        // Taking it all the same names the goroutine, for the warning that the tied ones get.
        for_tied.is_some()
            || !round.scheduler.idle.has_processor()
            || round.scheduler.idle.limit() <= processor.index
    }

    /// How long the turn may last, or `None` if nobody is kept waiting by it.
    fn slice(processor: &Shared, ran: Duration, round: &mut Round) -> Option<Duration> {
        let idle = &round.scheduler.idle;
        let whole = round.scheduler.settings.time_slice;
        let short = whole.min(URGENT_SLICE);
        if processor.index >= idle.limit() {
            return Some(short / 4);
        }
        if idle.has_processor() && !idle.is_short_handed() {
            return None;
        }
        // Each shared waiter ends one processor's turn, not every processor's.
        let serve = |waiters: &mut usize, slice: Duration| {
            let is_ending = ran >= slice - slice / GRACE_DIVISOR;
            mem::replace(waiters, waiters.saturating_sub(usize::from(is_ending))) > 0
        };
        let is_due = processor.timers.earliest() <= round.now || processor.has_unsubmitted_io();
        if is_due || serve(&mut round.urgent, short) {
            Some(short)
        } else {
            (!processor.queue.is_empty() || serve(&mut round.waiting, whole)).then_some(whole)
        }
    }

    fn take(
        &mut self,
        watched: &Shared,
        sample: Sample,
        cause: Cause,
        is_long_turn: bool,
        round: &mut Round,
    ) {
        let (scheduler, machine) = (round.scheduler, sample.machine);
        let was_unanswered = machine.lease.notice().is_unanswered();
        if cause == Cause::Overran {
            machine.lease.make_overdue();
        }
        // SAFETY: only the monitor's thread gets here.
        let Some((mut processor, taken)) = (unsafe { machine.lease.try_take() }) else {
            round.has_found_standstill |= self.is_stuck_inside(sample, cause, was_unanswered);
            return self.publish_share(watched, round);
        };
        processor.shared.set_holder(None);
        let is_blocked = cause == Cause::Blocked || machine.is_announced();
        processor.note_lost(if is_blocked { Stop::Blocked } else { Stop::Interrupted });
        machine.note_stall();
        processor.shared.pulse.attention.store(true, Relaxed);
        let mut is_stopping = false;
        if !machine.is_announced() {
            machine.arm_alarm();
            is_stopping = cause == Cause::Overran && self.has_computed_without_break(machine);
        }

        let slice = round.shared_slice();
        match cause {
            Cause::Blocked => self.share.charge_hand_off(slice),
            Cause::Overran if is_long_turn => {}
            Cause::Overran => self.share.charge_new_stop(slice, scheduler.sidelines.stopped()),
        }
        round.has_handed_off |= cause == Cause::Blocked;
        self.publish_share(watched, round);
        self.last = None;
        scheduler.idle.release(processor);
        // A thread that stops calls for its successor itself, who can then have its CPU.
        if is_stopping {
            machine.interrupt();
        }
        drop(taken);
        round.has_interrupted |= is_stopping;
        if !is_stopping {
            scheduler.look_again();
        }
    }

    /// A thread that has blocked lately may be doing so now, and the signal would fail its call.
    fn has_computed_without_break(&self, machine: &Machine) -> bool {
        let status = machine.thread().status();
        status.is_some_and(|status| !status.is_blocked && Some(status.blocks) == self.turn.blocks)
    }

    /// Whether the machine has been in one and the same runtime call for too long, either blocked or
    /// spinning. That happens when it needs a lock, such as the allocator's, that a stopped thread holds.
    fn is_stuck_inside(&mut self, sample: Sample, cause: Cause, was_unanswered: bool) -> bool {
        if !was_unanswered {
            self.turn.refused = None;
        }
        let (since, cpu) = *self.turn.refused.get_or_insert((sample.time, sample.cpu));
        let stuck_for = match cause {
            Cause::Blocked => sample.time - since,
            Cause::Overran => sample.cpu.saturating_sub(cpu),
        };
        stuck_for >= STANDSTILL
    }

    fn publish_share(&mut self, processor: &Shared, round: &Round) {
        let is_due = self.share.is_due(round.shared_slice());
        processor.pulse.owes_long_runners.store(is_due, Relaxed);
    }
}
