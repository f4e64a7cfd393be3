//! The scheduler: goroutines (G) run on machines (M, threads) that hold a processor (P).
//!
//! | Module | Job |
//! |---|---|
//! | [`goroutine`], [`task`] | The record of a G; spawning, finishing and joining |
//! | [`status`], [`registry`] | Where a G is in its life; finding them all |
//! | [`family`], [`ambient`](mod@ambient) | Gs that borrow from their parent, and the context that they inherit |
//! | [`segments`], [`overflow`] | Going on past the end of a stack, or saying that a G did not |
//! | [`rest`], [`flags`] | Shrinking and packing the stacks of idle Gs |
//! | [`machine`], [`run_loop`] | An M, and its loop |
//! | [`processor`], [`pick`], [`steal`], [`warm`], [`shuffle`] | A P, the order of its turns, and finding work elsewhere |
//! | [`truce`], [`patience`] | When not to steal, and how long to spin |
//! | [`run_queue`], [`global_queue`], [`sidelines`] | Where runnable goroutines wait |
//! | [`waiter`], [`park`], [`alarm`], [`wakers`], [`chime`] | Waiting and waking |
//! | [`clock`], [`bubble`] | The caller's clock, and the goroutines of a test that share a virtual one |
//! | [`netpoll`] | Waiting for I/O, and looking for it |
//! | [`idle`] | Sleeping Ms and idle Ps |
//! | [`entered`], [`lease`] | Being inside the runtime, and losing a P while outside |
//! | [`monitor`], [`preempt`], [`blocking`] | Taking Ps from Ms that block or hog |
//! | [`tie`], `spans`, [`locals`] | Keeping per-thread state right when a G changes threads |
//! | [`threads`], [`janitor`], [`resize`] | Starting Ms, giving back what is unused, counting Ps |
//! | [`inspect`], [`thread_waits`], [`deadlock`] | What each G and thread is doing, and whether any can go on |
//! | [`sampling`] | Timing waits and contention for profiles |
//! | [`meter`], [`latency`], [`census`], [`events`] | Counting what Ps do, reading the counts, and buffering a trace |
//!
//! Lock order: a channel's or other primitive's lock, or a processor's timers, comes first. The
//! idle list, the sidelines and the pools are leaves.

mod alarm;
mod ambient;
mod blocking;
pub mod bubble;
mod cancellation;
mod census;
mod chime;
pub mod clock;
mod deadlock;
mod entered;
#[allow(dead_code)]
pub mod events;
mod family;
mod flags;
mod global_queue;
mod goroutine;
mod idle;
pub mod inspect;
mod janitor;
pub mod latency;
mod lease;
mod locals;
mod machine;
mod meter;
mod monitor;
pub mod netpoll;
mod overflow;
mod park;
mod patience;
mod payload;
mod pick;
mod preempt;
mod processor;
pub mod registry;
mod resize;
mod rest;
mod run_loop;
mod run_queue;
pub mod sampling;
mod segments;
mod shuffle;
mod sidelines;
#[cfg(feature = "tracing")]
mod spans;
mod start;
mod status;
mod steal;
mod task;
mod thread_waits;
mod threads;
mod tie;
mod truce;
mod waiter;
mod wakers;
mod warm;

use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;

pub use alarm::Appointment;
pub use ambient::{Ambient, ambient, with_ambient};
pub use blocking::{Pin, blocking};
pub use cancellation::{Cancellation, Limit};
use census::Capacity;
pub use census::current_processor;
pub use chime::Chime;
#[cfg(feature = "hyper")]
pub use chime::{Driver, Errand};
pub use deadlock::OutsideWaker;
pub use entered::{Entered, current_tenant, enter, enter_switchable};
pub use family::Family;
use global_queue::GlobalQueue;
pub use goroutine::{Goroutine, Options, WaitReason};
use goroutine::{GoroutineRef, RECORDS, Runnable};
use idle::{Idle, Outlook};
use janitor::Janitor;
pub use locals::{Locals, Lookup};
use netpoll::Netpoll;
pub use park::{Wakeup, sleep_until, yield_now};
use processor::{Processor, Shared};
use resize::Resizer;
pub use rest::StackLoan;
pub use segments::{on_segment, stack_room};
use sidelines::Sidelines;
pub use start::StartError;
pub use task::{Task, panic_message, spawn, with_current};
use threads::Threads;
use tie::Hosts;
pub use waiter::End;
pub use wakers::Wakers;

use crate::settings::{MAX_PROCS, Settings};
use crate::stack::pool::Slot;
use crate::sys::backoff::spin_briefly;
use crate::sys::clock::Time;
use crate::sys::topology::Topology;

pub type Waiter = waiter::Waiter<GoroutineRef>;
pub type Place = waiter::Place<GoroutineRef>;
pub type Claim = waiter::Claim<GoroutineRef>;
pub type WaitQueue = waiter::WaitQueue<GoroutineRef>;

/// What all machines share. There is one per process.
pub struct Scheduler {
    pub settings: Settings,
    idle: Idle<Box<Processor>>,
    global: GlobalQueue,
    topology: Topology,
    sidelines: Sidelines,
    /// Filled from the front, and never emptied.
    processors: Box<[OnceLock<&'static Shared>]>,
    /// Release on growing pairs with Acquire on reading, so that many are filled in.
    processor_count: AtomicUsize,
    tally: CachePadded<Tally>,
    threads: Threads,
    hosts: Hosts,
    janitor: Janitor,
    resizer: Resizer,
    capacity: Capacity,
}

/// Counts for threads that have no processor to count on. Ordered as `processor::Counter`.
#[derive(Default)]
struct Tally {
    last_id: AtomicU64,
    spawned: AtomicU64,
    finished: AtomicU64,
}

impl Scheduler {
    fn new(settings: Settings) -> Self {
        Self {
            idle: Idle::new(MAX_PROCS),
            global: GlobalQueue::default(),
            topology: Topology::detect(),
            sidelines: Sidelines::default(),
            processors: (0..MAX_PROCS).map(|_| OnceLock::new()).collect(),
            processor_count: AtomicUsize::new(0),
            tally: CachePadded::default(),
            threads: Threads::new(settings.max_threads),
            hosts: Hosts::default(),
            janitor: Janitor::default(),
            resizer: Resizer::default(),
            capacity: Capacity::new(),
            settings,
        }
    }

    /// Every processor there has been, idle and surplus ones too.
    fn processors(&self) -> impl Iterator<Item = &'static Shared> + '_ {
        self.processors_from(0)
    }

    /// The same, in a circle that begins at `start`.
    fn processors_from(&self, start: usize) -> impl Iterator<Item = &'static Shared> + Clone + '_ {
        let all = &self.processors[..self.processor_count.load(Acquire)];
        let (before, after) = all.split_at(start.checked_rem(all.len()).unwrap_or(0));
        after.iter().chain(before).filter_map(|slot| slot.get().copied())
    }

    /// The global queue and the backlogs: those that any processor takes from.
    fn open_queues(&self) -> impl Iterator<Item = &GlobalQueue> {
        self.processors().map(|processor| &processor.backlog).chain([&self.global])
    }

    /// Whether some processor's queue and timers could wait for ever for a machine.
    #[inline]
    fn has_unattended_processors(&self) -> bool {
        self.idle.is_short_handed() || self.idle.limit() < self.processor_count.load(Relaxed)
    }

    fn outlook(&self) -> Outlook {
        let mut outlook = Outlook {
            shared_work: !self.global.is_empty() || !self.sidelines.is_empty(),
            local_work: false,
            next_timer: Time::NEVER,
            awaits_io: Netpoll::is_active(),
        };
        for processor in self.processors() {
            outlook.next_timer = outlook.next_timer.min(processor.timers.earliest());
            outlook.shared_work |= !processor.backlog.is_empty();
            if !processor.queue.is_empty() || (outlook.awaits_io && processor.has_neglected_io()) {
                outlook.local_work = true;
                outlook.shared_work |= processor.holder().is_none();
            }
        }
        outlook
    }

    /// Makes sure that a machine is on its way if there is work and a processor for it.
    fn look_again(&self) {
        self.idle.look_again(|| self.outlook());
    }

    /// Frees a processor whose machine is not going to sleep.
    fn release(&self, processor: Box<Processor>) {
        self.idle.release(processor);
        self.look_again();
    }

    /// Queues a goroutine from a thread that has no processor.
    #[cold]
    fn inject(&self, goroutine: Runnable) {
        self.global.push(goroutine);
        self.idle.notify_shared();
    }

    /// The same for a goroutine that the caller has woken. Its machine has often only just run out
    /// of work, and is about to spin. A moment's wait for that costs less than waking another, which
    /// would also compete with the two for a CPU.
    #[cold]
    fn inject_woken(&self, goroutine: Runnable) {
        self.global.push(goroutine);
        let is_settled = || self.global.is_empty() || !self.idle.needs_machine();
        if self.idle.held() > 0 && !is_settled() {
            spin_briefly(usize::MAX, is_settled);
        }
        if !self.global.is_empty() {
            self.idle.notify_shared();
        }
    }

    fn reserve_ids(&self, count: u64) -> Range<u64> {
        // Relaxed: the numbers only have to differ.
        let first = self.tally.last_id.fetch_add(count, Relaxed) + 1;
        first..first + count
    }

    /// As [`Processor::admit`].
    fn admit(&self) -> io::Result<(u64, Slot)> {
        let slot = RECORDS.take_one()?;
        self.tally.spawned.fetch_add(1, Release);
        Ok((self.reserve_ids(1).start, slot))
    }

    fn count_finished(&self) {
        self.tally.finished.fetch_add(1, Release);
    }

    /// How many goroutines have been spawned and have not finished.
    pub fn goroutines(&self) -> usize {
        // Ends are read first, so that none is counted without its start.
        let finished: u64 = self.processors().map(|processor| processor.pulse.finished.get()).sum();
        let finished = finished + self.tally.finished.load(Acquire);
        let spawned: u64 = self.processors().map(|processor| processor.pulse.spawned.get()).sum();
        (spawned + self.tally.spawned.load(Acquire) - finished) as usize
    }
}
