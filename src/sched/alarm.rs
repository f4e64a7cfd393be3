//! What happens when a timer is due: a wait times out, or a goroutine starts.

use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Arc;

use super::bubble::{self, Bubble};
use super::entered::enter;
use super::goroutine::{Goroutine, Runnable};
use super::processor::Processor;
use super::warm::warm_stacks;
use super::{Scheduler, Waiter, task};
use crate::sys::clock::Time;
use crate::sys::fatal::fatal;
use crate::sys::prefetch::prefetch;
use crate::timer::{TimerKey, Timers};

/// Fewer than the turns until timers are looked at again, so that those woken run while they are in
/// the cache. The rest can wait in order of their deadlines, where they are.
const BATCH: usize = 48;

/// A timer's token.
pub enum Alarm {
    TimeOut(NonNull<Waiter>),
    Start(Box<Job>),
}

// SAFETY: a waiter is made to be claimed from any thread, and a job is `Send`.
unsafe impl Send for Alarm {}

/// A goroutine to be.
pub struct Job {
    pub(super) closure: Box<dyn FnOnce() + Send>,
    pub(super) site: &'static Location<'static>,
}

impl Processor {
    /// Wakes those whose deadline in `timers` has come. Returns the first, and queues the others.
    #[inline]
    pub fn fire(&mut self, timers: &Timers<Alarm>) -> Option<Runnable> {
        let earliest = timers.earliest();
        let now = (earliest != Time::NEVER).then(Time::now).filter(|&now| earliest <= now)?;
        self.fire_due(timers, now)
    }

    /// After a sleep, little is cached. Each step is done for the whole batch, so that misses overlap.
    fn fire_due(&mut self, timers: &Timers<Alarm>, now: Time) -> Option<Runnable> {
        let mut woken = [const { None }; BATCH];
        let mut unused = woken.iter_mut();
        timers.fire::<BATCH>(now, Alarm::foresee, |alarm| {
            if let Some(goroutine) = alarm.ring(self) {
                let goroutine = self.sampler.offer(goroutine);
                *unused.next().expect("there is one for each timer") = Some(goroutine);
            }
        });
        warm_stacks(woken.iter().map_while(Option::as_ref));
        let mut woken = woken.iter_mut().map_while(Option::take);
        let first = woken.next();
        woken.for_each(|goroutine| self.push(goroutine));
        first
    }
}

impl Alarm {
    /// Fetches the record that the waiter is part of.
    #[inline]
    fn foresee(&self) {
        if let Self::TimeOut(waiter) = self {
            let record = waiter.addr().get() & !(align_of::<Goroutine>() - 1);
            prefetch(record..record + size_of::<Goroutine>());
        }
    }

    /// Call under the timers' lock. `None` if something else has woken the goroutine first.
    #[inline]
    fn ring(self, processor: &mut Processor) -> Option<Runnable> {
        match self {
            Self::TimeOut(waiter) => {
                // SAFETY: a goroutine woken otherwise cancels its timer, under that lock, before
                // going on.
                let goroutine = unsafe { waiter.as_ref() }.time_out()?.wake()?;
                // SAFETY: we have claimed it.
                Some(unsafe { Runnable::new(goroutine) })
            }
            Self::Start(job) => Some(job.start(processor)),
        }
    }
}

impl Job {
    #[cold]
    fn start(self, processor: &mut Processor) -> Runnable {
        let admitted = processor.admit().unwrap_or_else(|error| Self::fail(&error));
        task::create_detached(admitted, self.site, None, self.closure)
    }

    pub(super) fn fail(error: &std::io::Error) -> ! {
        fatal!("no goroutine for a timer: {error}")
    }
}

/// A closure that waits for its deadline as a mere timer, and then runs as a goroutine, where it may
/// do anything. Dropping this does not cancel it.
pub struct Appointment(Booking);

enum Booking {
    Real(&'static Timers<Alarm>, TimerKey),
    Virtual(Arc<Bubble>, bubble::Key),
}

impl Appointment {
    /// Call it outside the runtime, which it starts if need be.
    #[track_caller]
    pub fn new(deadline: Time, closure: impl FnOnce() + Send + 'static) -> Self {
        let job = Job { closure: Box::new(closure), site: Location::caller() };
        Self::book(deadline, Box::new(job))
    }

    #[track_caller]
    fn book(deadline: Time, job: Box<Job>) -> Self {
        if let Some(bubble) = bubble::with_current(Arc::clone) {
            let key = bubble.book(deadline, job);
            return Self(Booking::Virtual(bubble, key));
        }
        let scheduler = Scheduler::expect_started();
        let mut entered = enter();
        let own = entered.processor().map(|processor| processor.shared);
        let shared = own.or_else(|| scheduler.processors().next());
        let timers = &shared.expect("there is always a processor").timers;
        let key = timers.insert(deadline, Alarm::Start(job));
        // A processor's holder looks at its timers before it sleeps. Anybody else has to tell.
        if own.is_none() && timers.earliest() == deadline {
            scheduler.look_again();
        }
        Self(Booking::Real(timers, key))
    }

    /// Drops the closure, unless it has been started or dropped. Returns whether it did. Call it
    /// outside the runtime.
    pub fn cancel(&self) -> bool {
        self.take().is_some()
    }

    /// Changes the deadline, on the same terms as [`cancel`](Self::cancel).
    pub fn move_to(&mut self, deadline: Time) -> bool {
        self.take().map(|job| *self = Self::book(deadline, job)).is_some()
    }

    fn take(&self) -> Option<Box<Job>> {
        let entered = enter();
        match &self.0 {
            Booking::Real(timers, key) => match timers.cancel(*key)? {
                Alarm::Start(job) => Some(job),
                Alarm::TimeOut(_) => unreachable!("the key is that of a job"),
            },
            Booking::Virtual(bubble, key) => bubble.cancel(*key, &entered),
        }
    }
}
