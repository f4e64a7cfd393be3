//! The right to run goroutines, and what comes with it: the P of G-M-P.
//!
//! A [`Processor`] is an owned value that passes from thread to thread. What other threads need to
//! see of it is in its [`Shared`] half.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::{io, ptr};

use crossbeam_utils::CachePadded;

use super::alarm::Alarm;
use super::events::Log;
use super::global_queue::GlobalQueue;
use super::goroutine::{RECORDS, Runnable};
use super::idle::Numbered;
use super::latency::Sampler;
use super::machine::Machine;
use super::meter::Meter;
use super::pick::Fairness;
use super::truce::Truce;
use super::{Scheduler, run_queue};
use crate::stack::pool::{Cache, Slot};
use crate::stack::{SizeClass, Stack, StackCache};
use crate::sys::placement::current_cpu;
use crate::sys::prefetch::prefetch;
use crate::timer::Timers;

pub const RING_CAPACITY: usize = 256;

/// Goroutine ids are taken from the shared counter this many at a time.
const IDS_AT_ONCE: u64 = 1024;

const NO_CPU: usize = usize::MAX;

#[repr(align(128))]
pub struct Processor {
    pub scheduler: &'static Scheduler,
    pub shared: &'static Shared,
    pub queue: run_queue::Local<Runnable, RING_CAPACITY>,
    pub fairness: Fairness,
    pub sampler: Sampler,
    pub caches: Caches,
    /// The last turn that waited for a descriptor.
    pub io_turn: u64,
    ids: Range<u64>,
}

/// Free records and stacks, so that most spawns touch nothing shared.
pub struct Caches {
    pub records: Cache,
    pub stacks: StackCache,
    pub segment: Option<Stack>,
}

impl Caches {
    pub fn new(stack_class: SizeClass) -> Self {
        Self { records: Cache::default(), stacks: StackCache::new(stack_class), segment: None }
    }

    pub fn flush(&mut self) {
        RECORDS.flush(&mut self.records);
        self.stacks.flush();
        self.segment.take().into_iter().for_each(Stack::free);
    }
}

pub struct Shared {
    pub index: usize,
    pub queue: run_queue::Stealer<Runnable, RING_CAPACITY>,
    pub backlog: GlobalQueue,
    /// Where its thread ran lately, unless all CPUs are equally near. Relaxed: a hint.
    pub cpu: AtomicUsize,
    holder: AtomicPtr<Machine>,
    /// The CPU of the thread that last stopped for lack of this processor. Relaxed: a hint.
    freed_cpu: AtomicUsize,
    pub timers: CachePadded<Timers<Alarm>>,
    pub pulse: CachePadded<Pulse>,
    pub truce: CachePadded<Truce>,
    pub meter: CachePadded<Meter>,
    pub log: CachePadded<Log>,
}

/// What the holder and the monitor tell each other. All hints, and so Relaxed.
#[derive(Default)]
pub struct Pulse {
    /// Counts turns: each time that a goroutine or a waiting thread is given the processor.
    pub turn: Counter,
    /// The last turn that went to a long runner.
    pub long_turn: AtomicU64,
    /// Set by the monitor: make the next turn a fair one.
    pub attention: AtomicBool,
    /// Set by the monitor: long runners are owed time, and go before the ring.
    pub owes_long_runners: AtomicBool,
    /// Set by the janitor: shrink and flush the caches on the next turn with `attention`.
    pub owes_caches: AtomicBool,
    pub spawned: Counter,
    pub finished: Counter,
}

/// A number that only the processor's holder raises, which takes no atomic read-modify-write.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub fn raise(&self) {
        self.add(1);
    }

    #[inline(always)]
    pub fn add(&self, amount: u64) {
        let value = self.0.load(Relaxed).wrapping_add(amount);
        // Release pairs with `get`: whoever counts a goroutine's end also counts its start.
        self.0.store(value, Release);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

impl Shared {
    /// Says that the calling thread, which held this processor last, is about to sleep.
    pub fn free_cpu(&self) {
        self.freed_cpu.store(current_cpu().unwrap_or(NO_CPU), Relaxed);
    }

    pub fn take_freed_cpu(&self) -> Option<usize> {
        Some(self.freed_cpu.swap(NO_CPU, Relaxed)).filter(|&cpu| cpu != NO_CPU)
    }

    /// The machine that holds the processor, or did a moment ago.
    pub fn holder(&self) -> Option<&'static Machine> {
        // SAFETY: machines are never freed. Acquire pairs with `set_holder`.
        unsafe { self.holder.load(Acquire).as_ref() }
    }

    pub fn set_holder(&self, machine: Option<&'static Machine>) {
        self.holder.store(machine.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
    }
}

impl Numbered for Box<Processor> {
    fn index(&self) -> usize {
        self.shared.index
    }
}

impl Processor {
    /// Number `index` of what will be `procs`.
    pub fn new(scheduler: &'static Scheduler, index: usize, procs: usize) -> Box<Self> {
        let (queue, stealer) = run_queue::new();
        let shared = Box::leak(Box::new(Shared {
            index,
            queue: stealer,
            backlog: GlobalQueue::default(),
            cpu: AtomicUsize::new(NO_CPU),
            holder: AtomicPtr::default(),
            freed_cpu: AtomicUsize::new(NO_CPU),
            timers: CachePadded::default(),
            pulse: CachePadded::default(),
            truce: CachePadded::default(),
            meter: CachePadded::default(),
            log: CachePadded::new(Log::new(procs)),
        }));
        let caches = Caches::new(scheduler.settings.stack_class);
        Box::new(Self {
            scheduler,
            shared,
            queue,
            fairness: Fairness::default(),
            sampler: Sampler::NEW,
            caches,
            io_turn: u64::MAX,
            ids: 0..0,
        })
    }

    /// Counts a new goroutine, and returns its id and room for its record.
    #[inline]
    pub fn admit(&mut self) -> io::Result<(u64, Slot)> {
        let slot = RECORDS.take(&mut self.caches.records)?;
        if let Some(upcoming) = self.caches.records.upcoming(4) {
            // As much as spawning writes.
            let record = upcoming.address().addr().get();
            prefetch(record..record + 128);
        }
        if self.ids.is_empty() {
            self.ids = self.scheduler.reserve_ids(IDS_AT_ONCE);
        }
        self.ids.start += 1;
        self.shared.pulse.spawned.raise();
        Ok((self.ids.start - 1, slot))
    }

    #[inline]
    pub fn count_finished(&mut self) {
        self.shared.pulse.finished.raise();
    }

    /// Queues a goroutine behind the others, and tells nobody.
    #[inline(always)]
    pub fn push(&mut self, goroutine: Runnable) {
        let (scheduler, shared) = (self.scheduler, self.shared);
        self.queue.push(goroutine, |half| {
            shared.backlog.push_batch(half);
            scheduler.idle.notify_shared();
        });
    }

    /// Queues a goroutine ahead of the others, and tells nobody.
    #[inline(always)]
    pub fn put_next(&mut self, goroutine: Runnable) {
        if let Some(displaced) = self.queue.replace_next(goroutine) {
            self.push(displaced);
        }
    }

    /// Queues a goroutine to run next, while what its waker wrote is still in the cache.
    #[inline(always)]
    pub fn ready(&mut self, goroutine: Runnable) {
        let goroutine = self.sampler.offer(goroutine);
        self.put_next(goroutine);
        self.scheduler.idle.notify_local();
    }

    /// Whether the number of processors has been lowered to exclude this one.
    #[inline]
    pub fn is_surplus(&self) -> bool {
        self.shared.index >= self.scheduler.idle.limit()
    }
}
