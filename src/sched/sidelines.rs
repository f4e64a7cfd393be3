//! Those who wait for a processor outside the run queues.
//!
//! *Long runners* have used up a slice. They wait here so that short work never queues behind
//! them. Some gave way at a runtime call; the others were stopped with their thread. *Returning*
//! threads carry a goroutine that cannot leave them and that is back from a wait.
//!
//! The lists of threads never allocate, since signal handlers and the monitor use them.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use crossbeam_queue::SegQueue;

use super::goroutine::Runnable;
use super::pick::Work;
use super::processor::Processor;
use crate::base::list::{List, Node};
use crate::base::parker::Parker;
use crate::base::spin::SpinLock;
use crate::sys::observe::ThreadId;
use crate::sys::placement::Placement;

/// A stopped thread is costly and may hold locks, so at most this many goroutines go before it.
const MOST_AHEAD_OF_A_THREAD: usize = 32;

#[derive(Clone, Copy)]
pub enum Line {
    Returning,
    Stopped,
}

/// On the stack of a waiting thread.
struct Seat {
    parker: Parker,
    thread: ThreadId,
    placement: Cell<Option<Placement>>,
    processor: Cell<Option<Box<Processor>>>,
    /// Its turn comes when this many switched-out long runners have had theirs.
    due: u64,
    /// Where the thread sleeps instead, if somebody else has put it in line.
    doorbell: Option<&'static Parker>,
}

impl Seat {
    fn new(thread: ThreadId, due: u64, doorbell: Option<&'static Parker>) -> Node<Self> {
        let (placement, processor) = (Cell::new(None), Cell::new(None));
        Node::new(Self { parker: Parker::default(), thread, placement, processor, due, doorbell })
    }

    fn wait(&self) -> Option<Box<Processor>> {
        self.parker.park();
        if self.placement.take().is_some() {
            // Waking may have pushed aside those who woke us, just short of their own sleep. Left
            // waiting, they would build up a claim to the CPU that later keeps the monitor off it.
            std::thread::yield_now();
        }
        self.processor.take()
    }
}

/// Lets others put a sleeping thread in line. Woken to do that itself, it would often queue behind
/// a busy CPU, unseen, while another processor runs dry.
#[derive(Default)]
pub struct Standby(AtomicPtr<Node<Seat>>);

impl Standby {
    /// Sleeps on `doorbell` while `condition` holds. If the thread is claimed meanwhile, it sleeps
    /// until it is resumed, and returns the processor.
    pub fn wait(
        &self,
        thread: ThreadId,
        doorbell: &'static Parker,
        condition: impl Fn() -> bool,
    ) -> Option<Box<Processor>> {
        let seat = Seat::new(thread, 0, Some(doorbell));
        // Release pairs with `claim`.
        self.0.store(ptr::from_ref(&seat).cast_mut(), Release);
        // Relaxed: whoever resumes us rings afterwards.
        while condition() && !self.0.load(Relaxed).is_null() {
            doorbell.park();
        }
        if self.0.swap(ptr::null_mut(), Relaxed).is_null() { seat.wait() } else { None }
    }

    /// The thread, if it is on standby and nobody else has claimed it.
    pub fn claim(&self) -> Option<WaitingThread> {
        NonNull::new(self.0.swap(ptr::null_mut(), Acquire)).map(WaitingThread)
    }
}

/// A thread that has been taken off its line, and waits to be resumed.
#[must_use = "the thread sleeps until it is resumed"]
pub struct WaitingThread(NonNull<Node<Seat>>);

impl WaitingThread {
    /// Lets the thread go on, with a processor or without.
    pub fn resume(self, processor: Option<Box<Processor>>) {
        // SAFETY: the seat is ours from when it left the line until its thread has the token.
        let seat = unsafe { self.0.as_ref() };
        // With every CPU busy, the kernel would often queue the thread behind another processor's,
        // and leave the CPU that is coming free idle until its next tick.
        let cpu = processor.as_ref().and_then(|processor| processor.shared.take_freed_cpu());
        seat.placement.set(cpu.and_then(|cpu| Placement::new(seat.thread, cpu)));
        seat.processor.set(processor);
        let doorbell = seat.doorbell;
        // SAFETY: as above.
        unsafe { Parker::unpark_raw(&raw const seat.parker) };
        doorbell.inspect(|doorbell| doorbell.unpark());
    }
}

/// The counts are Relaxed: the fences in `idle` order them for those who must not miss work.
#[derive(Default)]
struct Threads {
    seats: SpinLock<Seats>,
    count: AtomicUsize,
}

type Seats = List<Seat>;

impl Threads {
    fn len(&self) -> usize {
        self.count.load(Relaxed)
    }

    fn push(&self, thread: WaitingThread) {
        let mut seats = self.seats.lock();
        // SAFETY: the thread stays until whoever takes the seat off the line has resumed it.
        unsafe { seats.push_back(thread.0.as_ref()) };
        self.count.fetch_add(1, Relaxed);
    }

    fn pop_if(&self, is_due: impl FnOnce(&Seat) -> bool) -> Option<WaitingThread> {
        if self.len() == 0 {
            return None;
        }
        let mut seats = self.seats.lock();
        seats.front().filter(|seat| is_due(seat))?;
        self.count.fetch_sub(1, Relaxed);
        seats.pop_front().map(WaitingThread)
    }
}

#[derive(Default)]
pub struct Sidelines {
    returning: Threads,
    stopped: Threads,
    switched_out: SegQueue<Runnable>,
    /// How many have left `switched_out`. Relaxed: it only shapes the order of turns.
    resumed: AtomicU64,
}

impl Sidelines {
    /// Joins `line`, calls `announce`, and sleeps. Returns with no processor only if the thread was
    /// let go in case it holds a lock that others need.
    pub fn wait(
        &self,
        line: Line,
        thread: ThreadId,
        announce: impl FnOnce(),
    ) -> Option<Box<Processor>> {
        let ahead = self.switched_out.len().min(MOST_AHEAD_OF_A_THREAD) as u64;
        let due = self.resumed.load(Relaxed) + ahead;
        let seat = Seat::new(thread, due, None);
        let threads = match line {
            Line::Returning => &self.returning,
            Line::Stopped => &self.stopped,
        };
        threads.push(WaitingThread(NonNull::from(&seat)));
        announce();
        seat.wait()
    }

    pub fn push_long_runner(&self, goroutine: Runnable) {
        self.switched_out.push(goroutine);
    }

    pub fn pop_long_runner(&self) -> Option<Work> {
        let resumed = self.resumed.load(Relaxed);
        if let Some(thread) = self.stopped.pop_if(|seat| seat.due <= resumed) {
            return Some(Work::HandOver(thread));
        }
        if !self.switched_out.is_empty()
            && let Some(goroutine) = self.switched_out.pop()
        {
            self.resumed.fetch_add(1, Relaxed);
            return Some(Work::Run(goroutine));
        }
        self.pop_stopped().map(Work::HandOver)
    }

    pub fn push_returning(&self, thread: WaitingThread) {
        self.returning.push(thread);
    }

    pub fn pop_returning(&self) -> Option<WaitingThread> {
        self.returning.pop_if(|_| true)
    }

    pub fn pop_stopped(&self) -> Option<WaitingThread> {
        self.stopped.pop_if(|_| true)
    }

    pub fn returning(&self) -> usize {
        self.returning.len()
    }

    pub fn stopped(&self) -> usize {
        self.stopped.len()
    }

    pub fn long_runners(&self) -> usize {
        self.stopped.len() + self.switched_out.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.returning.len() == 0 && self.stopped.len() == 0 && self.switched_out.is_empty()
    }
}
