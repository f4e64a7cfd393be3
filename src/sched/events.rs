//! The buffers behind the execution trace.
//!
//! Each processor has a [`Log`] of fixed size, which whoever owns the processor adds to. The one
//! [`Reader`] swaps it for an empty one. Nothing is allocated or freed under its lock, or by adding,
//! so the monitor and signal handlers may add. What finds no room is counted and dropped.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};

use crossbeam_utils::CachePadded;

use super::Scheduler;
use super::entered::{Pause, enter};
use super::goroutine::{Goroutine, Runnable, TIMED, WaitReason};
use crate::base::parker::Parker;
use crate::base::spin::SpinLock;
use crate::switch::Step;
use crate::sys::clock::Time;

/// How many events the logs hold together, unless that leaves each less than `SHORTEST_LOG`.
const ROOM: usize = 1 << 18;
const SHORTEST_LOG: usize = 1 << 10;
const LONGEST_LOG: usize = 1 << 16;

/// The bits of a [`Runnable`] that have its turn noted: the tag of a timed one or, during a trace,
/// all. So one test serves both. Relaxed: the logs have locks, and one that is not open keeps nothing.
static NOTED: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(TIMED));
/// Gets a token when a log is filling up.
pub static READER_WANTED: Parker = Parker::new();

#[inline(always)]
pub fn are_on() -> bool {
    NOTED.load(Relaxed) != TIMED
}

/// Whether the turn that `goroutine` is about to get is timed or traced.
#[inline(always)]
pub(super) fn is_noted(goroutine: &Runnable) -> bool {
    goroutine.has_any(NOTED.load(Relaxed))
}

/// Ends the recording. What the logs hold can still be read.
pub fn turn_off() {
    NOTED.store(TIMED, Relaxed);
}

pub enum Event {
    Run(Runner),
    Stop(Stop),
    Steal { victim: usize, goroutines: usize },
}

pub struct Runner {
    pub id: u64,
    pub name: Option<Arc<str>>,
    pub spawn_site: &'static Location<'static>,
}

impl Event {
    pub(super) fn run(goroutine: &Goroutine) -> Self {
        let name = goroutine.name().cloned();
        Self::Run(Runner { id: goroutine.id, name, spawn_site: goroutine.spawn_site })
    }
}

/// Why a goroutine and a processor parted.
#[derive(Clone, Copy)]
pub enum Stop {
    Finished,
    Parked(Option<WaitReason>),
    Yielded,
    /// Its slice was over, and it switched away at a runtime call.
    GaveWay,
    /// Its slice was over, and it was stopped with its thread.
    Interrupted,
    /// It announced a blocking call.
    Blocking,
    /// The monitor found its thread blocked in the kernel.
    Blocked,
    /// It waits or yields, and may not leave its thread.
    WaitsOnThread,
}

impl Stop {
    /// For the machine to which `goroutine` has just switched back.
    pub(super) fn after(step: &Step, goroutine: &Goroutine) -> Self {
        let &Step::Suspended(message) = step else { return Self::Finished };
        match Pause::from_message(message) {
            Pause::Park => Self::Parked(goroutine.wait_reason.get()),
            Pause::Yield | Pause::Stranded => Self::Yielded,
            Pause::Overran => Self::GaveWay,
        }
    }
}

/// What a log has gathered. The dropped events came after the others.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<(Time, Event)>,
    pub dropped: u64,
}

#[derive(Default)]
pub struct Log(SpinLock<Batch>);

impl Log {
    /// For a new processor, which may come in the middle of a trace.
    pub(super) fn new(procs: usize) -> Self {
        let events = Vec::with_capacity(if are_on() { log_length(procs) } else { 0 });
        Self(SpinLock::new(Batch { events, dropped: 0 }))
    }

    /// Makes the event only if there is room, since dropping one could free memory.
    #[cold]
    #[inline(never)]
    pub(super) fn record(&self, event: impl FnOnce() -> Event) {
        let mut batch = self.0.lock();
        if batch.events.len() == batch.events.capacity() {
            batch.dropped += 1;
            return;
        }
        batch.events.push((Time::now(), event()));
        let is_filling = batch.events.len() == batch.events.capacity() / 4;
        drop(batch);
        if is_filling {
            READER_WANTED.unpark();
        }
    }

    fn swap(&self, other: &mut Batch) {
        let _entered = enter();
        mem::swap(&mut *self.0.lock(), other);
    }
}

fn log_length(procs: usize) -> usize {
    (ROOM / procs.max(1)).clamp(SHORTEST_LOG, LONGEST_LOG)
}

/// Events are recorded from when this is made until it is dropped, or [`turn_off`]. Keep to one at a time.
pub struct Reader {
    scheduler: &'static Scheduler,
    spare: Batch,
    pub opened: Time,
}

impl Reader {
    /// A goroutine that is running now is not seen until it next gets a processor.
    pub fn open(scheduler: &'static Scheduler) -> Self {
        let mut reader = Self { scheduler, spare: Batch::default(), opened: Time::now() };
        // That gives the logs their room.
        _ = reader.read(|_, _| Ok(()));
        NOTED.store(usize::MAX, Relaxed);
        reader
    }

    /// Empties each log, and passes the processor's index and the contents to `take`.
    pub fn read(
        &mut self,
        mut take: impl FnMut(usize, &mut Batch) -> io::Result<()>,
    ) -> io::Result<()> {
        // Surplus processors have logs too.
        let length = log_length(self.scheduler.processors().count());
        for processor in self.scheduler.processors() {
            if self.spare.events.capacity() != length {
                self.spare.events = Vec::with_capacity(length);
            }
            processor.log.swap(&mut self.spare);
            take(processor.index, &mut self.spare)?;
            self.spare.events.clear();
            self.spare.dropped = 0;
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        turn_off();
        self.scheduler.processors().for_each(|processor| processor.log.swap(&mut Batch::default()));
    }
}
