//! The thread that sees to it that no goroutine stalls the others.
//!
//! While any processor is held it looks at each about every millisecond, and takes those whose
//! machine is blocked in the kernel or has run past its slice. With all idle, it sleeps.
//!
//! A stopped thread may hold any lock, the allocator's included. So the monitor never allocates,
//! and takes only locks under which nobody allocates.

mod share;
mod watch;

use std::time::Duration;
use std::{io, thread};

use watch::Watch;

use super::netpoll::Netpoll;
use super::{MAX_PROCS, Scheduler};
use crate::sys::clock::{Stamp, Time};
use crate::sys::thread::{request_short_slices, spawn};

const LONGEST_TICK: Duration = Duration::from_millis(1);
/// While every processor computes and no timer or I/O is about to end that. Each look takes a CPU
/// from one of them for some tens of microseconds.
const CALM_TICK: Duration = Duration::from_millis(4);
/// After a hand-off, since one blocking call tends to be followed by more.
const SHORTEST_TICK: Duration = Duration::from_micros(20);
/// Outside a burst, the monitor sleeps at least this many times as long as it has just worked.
const REST_PER_WORK: u32 = 8;
/// By then a thread that was signalled has stopped.
const SIGNAL_DELAY: Duration = Duration::from_micros(200);
/// How long things may stand still before a stopped thread is suspected of being the cause.
const STANDSTILL: Duration = Duration::from_millis(1);
/// What long runners may have to wait, however short their turns were.
const USUAL_SLICE: Duration = Duration::from_millis(10);

pub fn start(scheduler: &'static Scheduler) -> io::Result<()> {
    let monitor = Monitor {
        scheduler,
        watches: (0..MAX_PROCS).map(|_| Watch::default()).collect(),
        tick: LONGEST_TICK,
        rounds: 0,
        has_interrupted: false,
        short_handed_since: None,
        last_long_turn: Duration::ZERO,
    };
    spawn(c"goro-monitor", || monitor.run())
}

struct Monitor {
    scheduler: &'static Scheduler,
    watches: Box<[Watch]>,
    tick: Duration,
    rounds: usize,
    /// In the last round. A processor may be idle with nobody called for it yet.
    has_interrupted: bool,
    short_handed_since: Option<Time>,
    /// How long the goroutine that was last asked to give way had run.
    last_long_turn: Duration,
}

/// One look at every processor.
struct Round {
    scheduler: &'static Scheduler,
    now: Time,
    /// Whether a processor was taken from a blocked machine a moment ago.
    in_burst: bool,
    /// How many wait that any processor could run, less those that one is being freed for.
    waiting: usize,
    /// The same for those that cut a turn short.
    urgent: usize,
    /// How soon the next round is needed.
    next: Duration,
    last_long_turn: Duration,
    /// Whether every processor looked at so far is in the middle of a long computation.
    is_calm: bool,
    has_handed_off: bool,
    has_interrupted: bool,
    has_found_standstill: bool,
}

impl Round {
    /// The slice as [`share`] counts it. Where slices are long, a goroutine that was cut short, or
    /// that yielded its thread, must not wait as if it had used a whole one.
    fn shared_slice(&self) -> Duration {
        self.last_long_turn.max(USUAL_SLICE).min(self.scheduler.settings.time_slice)
    }
}

impl Monitor {
    fn run(mut self) {
        request_short_slices(Duration::from_micros(100));
        let idle = &self.scheduler.idle;
        // A runtime that is busy from before this thread runs may never have to wake it.
        self.scheduler.janitor.schedule();
        Stamp::keep_fresh(true);
        loop {
            if !self.has_interrupted && idle.try_excuse_monitor() {
                super::deadlock::nudge();
                Stamp::keep_fresh(false);
                idle.monitor_wanted.park();
                Stamp::keep_fresh(true);
                self.scheduler.janitor.schedule();
                self.watches.iter_mut().take(self.scheduler.procs()).for_each(Watch::forget);
            }
            let pause = self.look();
            thread::sleep(pause);
        }
    }

    /// Makes one round, and returns how long to sleep before the next.
    fn look(&mut self) -> Duration {
        let scheduler = self.scheduler;
        let mut round = self.begin_round();
        // From a new start each time, so that the same processor is not always first to give way.
        self.rounds += 1;
        for processor in scheduler.processors_from(self.rounds) {
            self.watches[processor.index].look(processor, &mut round);
        }
        self.last_long_turn = round.last_long_turn;
        if round.has_found_standstill || self.is_stopper_stuck(round.now) {
            self.let_stopped_threads_go();
        }
        self.make_do_without_threads(round.now);
        self.has_interrupted = round.has_interrupted;
        if round.has_interrupted {
            // In case the signal is blocked.
            round.next = round.next.min(SIGNAL_DELAY);
        } else {
            scheduler.look_again();
        }
        let longest = LONGEST_TICK.min(scheduler.settings.time_slice);
        self.tick =
            if round.has_handed_off { SHORTEST_TICK } else { self.tick * 5 / 4 }.min(longest);
        // Where it shares a CPU, the kernel makes a thread that is back before the others have had
        // their share wait for the next scheduler tick, several milliseconds away.
        let rest = (Time::now() - round.now) * REST_PER_WORK;
        let is_calm = round.is_calm
            && self.tick == LONGEST_TICK
            && !Netpoll::is_active()
            && !scheduler.idle.has_processor()
            && scheduler.outlook().next_timer > round.now + CALM_TICK;
        let tick = if is_calm { CALM_TICK } else { self.tick };
        tick.min(round.next.max(rest)).max(SHORTEST_TICK)
    }

    fn begin_round(&self) -> Round {
        let scheduler = self.scheduler;
        let now = Time::now();

        let batches: usize = scheduler.open_queues().map(|queue| queue.batches()).sum();
        let mut waiting = batches + scheduler.sidelines.long_runners();
        let mut urgent = scheduler.sidelines.returning() + usize::from(Netpoll::has_events());
        for unheld in scheduler.processors().filter(|processor| processor.holder().is_none()) {
            waiting += usize::from(!unheld.queue.is_empty());
            urgent += usize::from(unheld.timers.earliest() <= now || unheld.has_unsubmitted_io());
        }
        Round {
            scheduler,
            now,
            in_burst: self.tick < 4 * SHORTEST_TICK,
            waiting,
            urgent,
            next: CALM_TICK,
            is_calm: true,
            last_long_turn: self.last_long_turn,
            has_handed_off: false,
            has_interrupted: false,
            has_found_standstill: false,
        }
    }

    /// Whether the thread that has stopped the world may be waiting for a stopped thread's lock.
    fn is_stopper_stuck(&self, now: Time) -> bool {
        let Some(stopper) = self.scheduler.resizer.stopper() else { return false };
        let is_blocked = || stopper.status().is_none_or(|status| status.is_blocked);
        self.scheduler.sidelines.stopped() > 0
            && (self.scheduler.resizer.take_relief(now)
                || stopper.waits_for_lock().unwrap_or_else(is_blocked))
    }

    /// Lets them run without a processor, until their alarms stop them again.
    fn let_stopped_threads_go(&self) {
        let sidelines = &self.scheduler.sidelines;
        for thread in (0..sidelines.stopped()).map_while(|_| sidelines.pop_stopped()) {
            thread.resume(None);
        }
    }

    /// A new thread may never come: there is a limit, and starting one allocates. Then idle
    /// processors go straight to the threads that wait for one.
    fn make_do_without_threads(&mut self, now: Time) {
        let Scheduler { idle, sidelines, threads, .. } = self.scheduler;
        if !idle.is_short_handed() {
            self.short_handed_since = None;
            return;
        }
        let since = *self.short_handed_since.get_or_insert(now);
        if now - since < STANDSTILL && !threads.is_at_limit() {
            return;
        }
        while sidelines.returning() + sidelines.stopped() > 0
            && let Some(processor) = idle.acquire(None)
        {
            match sidelines.pop_returning().or_else(|| sidelines.pop_stopped()) {
                Some(thread) => thread.resume(Some(processor)),
                None => self.scheduler.release(processor),
            }
        }
    }
}
