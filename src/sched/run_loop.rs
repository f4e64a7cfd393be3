//! What a machine does all its life: find a goroutine, run it, and sleep when there is none.

use std::time::Duration;

use super::entered::Pause;
use super::events::{self, Stop};
use super::flags::Flag;
use super::goroutine::{GoroutineRef, RECORDS, Runnable};
use super::idle::{Awakening, Bedtime};
use super::latency::Sampler;
use super::machine::{Inside, Machine};
use super::netpoll::{Events, Netpoll};
use super::pick::Work;
use super::processor::Processor;
use super::sidelines::Line;
use super::steal::{Search, Thief};
use super::task::MACHINE_FREES;
use super::tie::Admission;
use super::{Scheduler, goroutine, rest};
use crate::stack::Stack;
use crate::switch::Step;
use crate::sys::clock::Time;
use crate::sys::fatal::fatal;
use crate::sys::placement::leave_shared_cpu;
use crate::sys::sanitizer;

/// Tied goroutines get this many turns in a row before the processor's own queue gets one.
const LONGEST_MAIL_STREAK: u32 = 61;
/// The monitor looks more than once before a timer that is this far off.
const DISTANT: Duration = Duration::from_millis(10);
/// The kernel likes to wake the listener on the CPU of a local client, which it then preempts for
/// each request while other CPUs idle. So many sleeps in a row that are this brief are a sign of it.
const BRIEF_STREAK: u32 = 2;
const BRIEF_LISTEN: Duration = Duration::from_micros(20);

pub struct RunLoop {
    inside: Inside,
    scheduler: &'static Scheduler,
    thief: Thief,
    /// How many turns in a row have gone to goroutines that were sent home.
    mail_streak: u32,
    /// Whether `idle` counts this machine as spinning.
    spinning: bool,
    /// Whether its last sleep was the listener's and nobody called it, or its work has since run out
    /// on I/O. It then does not spin, which for a server would be a cost on every request.
    serves_io: bool,
    /// How many times in a row I/O has ended its sleep at once.
    brief_listens: u32,
}

impl RunLoop {
    /// Runs goroutines until the thread is no longer needed.
    ///
    /// # Safety
    ///
    /// `machine` must be the calling thread's, marked and without a processor.
    pub unsafe fn run(machine: &'static Machine) {
        let mut this = Self {
            // SAFETY: passed on to the caller. This is not used while a goroutine has the mark.
            inside: unsafe { Inside::new(machine) },
            scheduler: machine.scheduler,
            thief: Thief::new(),
            mail_streak: 0,
            spinning: false,
            serves_io: false,
            brief_listens: 0,
        };
        // A new machine starts out in the list of sleepers, whose second look wakes it if need be.
        if !this.sleep(Time::NEVER) {
            return;
        }
        while let Some(goroutine) = this.next_goroutine() {
            if !goroutine.goroutine().status.wait() {
                continue;
            }
            match machine.admit(&goroutine) {
                Admission::Run => this.give_turn(goroutine),
                Admission::Sent => {}
                Admission::Refused => this.leave_to_another(goroutine),
            }
            // A goroutine that ends while locked to the thread may have left it in any state.
            if machine.pins.get() != 0 && (this.retire() || !this.sleep(Time::NEVER)) {
                return;
            }
        }
    }

    #[inline(always)]
    fn next_goroutine(&mut self) -> Option<Runnable> {
        let has_mail = self.inside.machine().home.has_mail();
        match self.inside.processor().filter(|_| !has_mail).and_then(|processor| processor.pick()) {
            None => self.wait_for_goroutine().inspect(|_| self.note_busy()),
            picked => picked,
        }
    }

    #[inline(always)]
    fn note_busy(&mut self) {
        self.inside.processor().into_iter().for_each(Processor::note_busy);
    }

    /// Returns with a processor and a goroutine to run on it, or with neither if dismissed.
    #[inline(never)]
    fn wait_for_goroutine(&mut self) -> Option<Runnable> {
        let home = &self.inside.machine().home;
        loop {
            if let Some(goroutine) = self.collect_mail() {
                return Some(goroutine);
            }
            let doze_until = match self.search() {
                Search::Found(Work::Run(goroutine)) => {
                    self.stop_spinning();
                    return Some(goroutine);
                }
                Search::Found(Work::HandOver(thread)) => {
                    // First, because the thread may well take our CPU.
                    self.stop_spinning();
                    thread.resume(self.inside.vacate());
                    Time::NEVER
                }
                _ if home.has_mail() => continue,
                Search::Doze(duration) => Time::after(duration),
                Search::Nothing => Time::NEVER,
            };
            if !self.sleep(doze_until) {
                return None;
            }
        }
    }

    /// A goroutine that was sent home, along with a processor, unless it is the turn of other work.
    fn collect_mail(&mut self) -> Option<Runnable> {
        let home = &self.inside.machine().home;
        let streak = std::mem::take(&mut self.mail_streak);
        let wants_fair_turn = self.inside.processor().is_some_and(|held| held.is_fair_turn());
        if !home.has_mail() || streak == LONGEST_MAIL_STREAK || (streak > 0 && wants_fair_turn) {
            return None;
        }
        if self.inside.processor().is_some_and(|held| held.is_surplus()) {
            self.inside.release();
        }
        let has_processor = self.inside.processor().is_some() || self.inside.try_acquire();
        self.stop_spinning();
        if !has_processor {
            self.inside.wait_in_line(Line::Returning);
        }
        self.mail_streak = streak + 1;
        home.take_mail()
    }

    /// Leaves a goroutine that must not run on this thread, and the processor, to another machine.
    #[cold]
    fn leave_to_another(&mut self, goroutine: Runnable) {
        let machine = self.inside.machine();
        let processor = self.inside.processor().expect("goroutines are found with a processor");
        processor.put_next(goroutine);
        self.stand_aside(|| machine.is_closed_to(true, true));
        let has_had_turn = self.inside.processor().is_some();
        if !has_had_turn && machine.home.has_mail() && self.scheduler.outlook().shared_work {
            // Taking the processor straight back could keep that goroutine waiting for ever.
            self.inside.wait_in_line(Line::Returning);
        }
    }

    /// Sleeps while `condition` holds, or until there is mail. Nobody wakes it for other work.
    /// Mail may come with a processor.
    fn stand_aside(&mut self, condition: impl Fn() -> bool) {
        let machine = self.inside.machine();
        let home = &machine.home;
        self.inside.release();
        self.stop_spinning();
        let has_no_reason_to_wake = || condition() && !home.has_mail();
        if let Some(processor) =
            home.standby.wait(machine.thread(), &home.doorbell, has_no_reason_to_wake)
        {
            self.inside.install(processor);
        }
    }

    /// Returns whether the thread may end. It may not while a goroutine could be tied to it, or
    /// before the operations that it has submitted.
    #[cold]
    fn retire(&mut self) -> bool {
        let machine = self.inside.machine();
        machine.pins.set(0);
        // Its last goroutine may have ended without a processor, unseen by the monitor.
        super::deadlock::nudge();
        let is_needed = || !machine.home.is_empty() || machine.has_transfers();
        machine.hold_back(is_needed());
        self.stand_aside(|| machine.home.is_held_back() && is_needed());
        // Mail may have brought one.
        self.inside.release();
        machine.hold_back(false);
        !is_needed()
    }

    fn search(&mut self) -> Search {
        let home = &self.inside.machine().home;
        if self.inside.processor().is_none() {
            self.inside.try_acquire();
        }
        let Some(processor) = self.inside.processor().filter(|held| !held.is_surplus()) else {
            return Search::Nothing;
        };
        if let Some(work) = processor.pick_widely() {
            return Search::Found(work);
        }
        processor.note_idle();
        self.serves_io |= processor.has_just_served_io();
        self.spinning =
            self.spinning || (!self.serves_io && self.scheduler.idle.try_start_spinning());
        if self.spinning { self.thief.search(processor, home) } else { Search::Nothing }
    }

    fn stop_spinning(&mut self) {
        if std::mem::take(&mut self.spinning) {
            let has_processor = self.inside.processor().is_some();
            self.scheduler.idle.stop_spinning(|| {
                let mut outlook = self.scheduler.outlook();
                // A server always has a timeout pending. Calling a sleeper to wait for it would cost
                // a wake-up for every request, and while we hold a processor the monitor will.
                if has_processor
                    && outlook.next_timer != Time::NEVER
                    && outlook.next_timer > Time::after(DISTANT)
                {
                    outlook.next_timer = Time::NEVER;
                }
                outlook
            });
        }
    }

    /// Returns `false` if the thread is to end.
    fn sleep(&mut self, mut doze_until: Time) -> bool {
        // One that cannot retire comes back through the list, as a new thread would.
        while !self.sleep_until_needed(doze_until) {
            if self.retire() {
                return false;
            }
            doze_until = Time::NEVER;
        }
        true
    }

    /// Returns `false` if the machine is dismissed instead.
    fn sleep_until_needed(&mut self, doze_until: Time) -> bool {
        let (machine, scheduler) = (self.inside.machine(), self.scheduler);
        if machine.is_closed_to(true, false) {
            self.stand_aside(|| machine.is_closed_to(true, false));
            return true;
        }
        scheduler.submit_neglected_io(machine);
        let bedtime =
            Bedtime { processor: self.inside.vacate(), was_spinning: self.spinning, doze_until };
        let began = Time::now();
        let look = || {
            if machine.home.has_mail() {
                scheduler.idle.call(&machine.bed);
            }
            scheduler.outlook()
        };
        let (mut events, mut has_listened) = (Events::default(), false);
        let awakening = scheduler.idle.sleep(&machine.bed, bedtime, look, |parker, alarm| {
            has_listened = true;
            if self.brief_listens >= BRIEF_STREAK && scheduler.idle.held() == 0 {
                self.brief_listens = 0;
                leave_shared_cpu();
            }
            Netpoll::listen(parker, alarm, &mut events)
        });
        // Reading the clock also brings stamps up to date, after the monitor has slept too.
        let now = Time::now();
        self.inside.deliver_io(&events);
        let has_served_io = self.serves_io;
        self.serves_io = has_listened && awakening == Awakening::Alarm;
        let was_brief = self.serves_io && now - began < BRIEF_LISTEN;
        self.brief_listens = if was_brief { self.brief_listens.saturating_add(1) } else { 0 };
        if doze_until == Time::NEVER {
            // Spinning for the next timer or request would keep a core busy at any load.
            let is_alarm = awakening == Awakening::Alarm;
            self.thief.slept(if is_alarm || has_served_io { Duration::MAX } else { now - began });
        }
        self.spinning = awakening != Awakening::Dismissed;
        self.spinning
    }

    /// Runs a goroutine until it switches back. By then the processor may be another, or gone.
    #[inline(always)]
    fn give_turn(&mut self, runnable: Runnable) {
        let goroutine = runnable.record();
        let machine = self.inside.machine();
        let processor = self.inside.processor().expect("goroutines are found with a processor");
        processor.shared.pulse.turn.raise();
        if events::is_noted(&runnable) {
            processor.note_turn(runnable);
        }
        machine.lease.renew();
        goroutine.status.mount();
        let new_stack = |reserved: Option<Stack>| {
            let stack = reserved.map_or_else(|| processor.caches.stacks.take(), Ok);
            let mut stack = stack.unwrap_or_else(|error| no_stack(&goroutine, &error));
            if machine.home.has_had_ties() {
                stack.scrub();
            }
            stack
        };
        // SAFETY: we have the right to run it, and it is off its stack, so fiber and stack are ours.
        let step = unsafe {
            if goroutine.start_once(new_stack) {
                rest::enrol(&goroutine, &self.scheduler.settings);
            } else if goroutine.flags.has(Flag::Resting) {
                rest::rouse(&goroutine);
            }
            let started = goroutine.started();
            (*started.stack.get()).activate();
            machine.running.set(Some(goroutine));
            let step = sanitizer::visit_stack(
                || (*started.stack.get()).range(),
                #[inline(always)]
                || (*started.fiber.get()).resume(machine.address()),
            );
            machine.running.set(None);
            (*started.stack.get()).deactivate();
            step
        };
        if events::are_on()
            && let Some(processor) = self.inside.processor()
        {
            processor.note_stop(Stop::after(&step, &goroutine));
        }
        match step {
            Step::Suspended(message) => self.requeue(goroutine, Pause::from_message(message)),
            Step::Finished(message) => self.bury(goroutine, message == MACHINE_FREES),
        }
    }

    #[inline(always)]
    fn requeue(&mut self, goroutine: GoroutineRef, pause: Pause) {
        let may_idle = matches!(pause, Pause::Park)
            && self.inside.processor().is_none_or(|held| held.shared.queue.is_empty());
        self.inside.machine().after_park(goroutine, may_idle);
        goroutine.since.set_to_now();
        goroutine.status.dismount(matches!(pause, Pause::Park));
        // SAFETY: it is used only where the goroutine gave way without leaving a waiter.
        let runnable = || unsafe { Runnable::new(goroutine) };
        match (pause, self.inside.processor()) {
            (Pause::Park, _) => {}
            (Pause::Yield, Some(processor)) => {
                let goroutine = processor.sampler.offer(runnable());
                processor.push_yielded(goroutine);
            }
            _ => self.requeue_elsewhere(runnable(), pause),
        }
    }

    /// Kept apart, so that the common pauses take no indirect jump.
    #[cold]
    #[inline(never)]
    fn requeue_elsewhere(&mut self, goroutine: Runnable, pause: Pause) {
        let goroutine = Sampler::offer_from_thread(goroutine);
        if matches!(pause, Pause::Overran) {
            self.inside.processor().into_iter().for_each(Processor::note_preemption);
            self.scheduler.sidelines.push_long_runner(goroutine);
            self.scheduler.idle.notify_shared();
        } else {
            self.scheduler.inject(goroutine);
        }
    }

    /// Recycles a finished goroutine's stack, and its record too unless its task will.
    #[inline(always)]
    fn bury(&mut self, goroutine: GoroutineRef, frees_record: bool) {
        // SAFETY: the fiber has finished, and nobody will read the stack from the record again.
        let stack = unsafe { goroutine.started().stack.get().read() };
        // Its first frames have not returned.
        sanitizer::forget_frames(stack.range());
        self.inside.machine().after_finish(goroutine);
        goroutine.status.vacate();
        // SAFETY: the goroutine is off its stack, and has seen its task go.
        let record = frees_record.then(|| unsafe { goroutine.destroy() });
        match self.inside.processor() {
            Some(processor) => {
                processor.caches.stacks.give(stack);
                record
                    .into_iter()
                    .for_each(|slot| RECORDS.give(&mut processor.caches.records, slot));
            }
            None => {
                stack.free();
                record.into_iter().for_each(|slot| RECORDS.give_one(slot));
            }
        }
    }
}

#[cold]
fn no_stack(goroutine: &goroutine::Goroutine, error: &std::io::Error) -> ! {
    fatal!("no stack for {goroutine}: {error}")
}
