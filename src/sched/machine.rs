//! A thread that runs goroutines: the M of G-M-P.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::{ptr, thread};

use super::Scheduler;
use super::goroutine::GoroutineRef;
use super::idle::Bed;
use super::inspect::Window;
use super::latency::Sample;
use super::lease::Lease;
use super::processor::{Processor, Shared};
use super::sidelines::Line;
use super::tie::Home;
use crate::base::list::Node;
use crate::base::spin::{SpinLock, Tenant};
use crate::sys::barrier;
use crate::sys::clock::Time;
use crate::sys::cpu_alarm::CpuAlarm;
use crate::sys::observe::ThreadId;
use crate::sys::own::OWN;
use crate::unwind::Registers;

/// Never freed, because the monitor may still be looking at it. A new thread reuses it instead.
#[repr(align(128))]
pub struct Machine {
    pub lease: Lease<Box<Processor>>,
    pub tenant: Tenant,
    pub running: Cell<Option<GoroutineRef>>,
    /// How many reasons the running goroutine has to stay on this thread.
    pub pins: Cell<usize>,
    /// Odd during an announced blocking call, and different for each. Relaxed: it changes only
    /// inside the mark, which orders it for a monitor that takes the processor.
    pub announcement: AtomicU64,
    pub scheduler: &'static Scheduler,
    /// The machine that was made before this one.
    pub older: Option<&'static Self>,
    /// The processor that it held last, whose caches it has warmed.
    last_processor: Cell<Option<&'static Shared>>,
    /// That processor's turn when it was given up for a wait or a blocking call.
    last_turn: Cell<u64>,
    /// Relaxed: published along with the machine, by `set_holder` or the list of machines.
    thread: AtomicI32,
    /// Armed while the thread runs a goroutine without a processor.
    pub alarm: SpinLock<Option<CpuAlarm>>,
    /// The monitor has sent a signal that has not arrived yet. Relaxed: the kernel orders it.
    pub signalled: AtomicBool,
    /// Operations that the thread has submitted to a ring, and that would fail if it ended.
    pub transfers: AtomicUsize,
    pub home: Home,
    pub bed: Node<Bed>,
    pub window: Window,
}

// SAFETY: the bed belongs to the idle list's lock. Only the machine's own thread writes the other
// cells, and `running` only inside the runtime, where the monitor does not read it.
unsafe impl Sync for Machine {}

impl Machine {
    pub fn new(scheduler: &'static Scheduler, older: Option<&'static Self>) -> &'static Self {
        Box::leak(Box::new(Self {
            lease: Lease::new(barrier::is_asymmetric() && !scheduler.settings.shuffles),
            tenant: Tenant::default(),
            running: Cell::new(None),
            pins: Cell::new(0),
            announcement: AtomicU64::new(0),
            scheduler,
            older,
            last_processor: Cell::new(None),
            last_turn: Cell::new(0),
            thread: AtomicI32::new(0),
            alarm: SpinLock::new(None),
            signalled: AtomicBool::new(false),
            transfers: AtomicUsize::new(0),
            home: Home::default(),
            bed: Node::default(),
            window: Window::default(),
        }))
    }

    /// The calling thread's machine.
    ///
    /// A goroutine can change threads between two calls. Inlined, this would let the compiler keep
    /// the first thread's address; and the read is volatile so that it cannot keep the result.
    #[inline(never)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the cell is this thread's own, and is null or points at a machine.
        OWN.with(|own| unsafe { own.machine.as_ptr().read_volatile().cast::<Self>().as_ref() })
    }

    /// Makes this the calling thread's machine while `body` runs.
    pub fn occupy(&'static self, alarm: Option<CpuAlarm>, body: impl FnOnce()) {
        self.thread.store(ThreadId::current().0, Relaxed);
        *self.alarm.lock() = alarm;
        OWN.with(|own| own.machine.set(ptr::from_ref(self).cast()));
        self.home.move_in();
        body();
        OWN.with(|own| own.machine.set(ptr::null()));
        self.pins.set(0);
        *self.alarm.lock() = None;
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        Self::current().is_some_and(|current| ptr::eq(current, self))
    }

    pub fn thread(&self) -> ThreadId {
        ThreadId(self.thread.load(Relaxed))
    }

    pub fn address(&'static self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }

    /// The doorbell rings when this turns false.
    pub fn has_transfers(&self) -> bool {
        // Acquire pairs with the Release of each completion.
        self.transfers.load(Acquire) != 0
    }

    pub fn is_announced(&self) -> bool {
        self.announcement.load(Relaxed) % 2 == 1
    }

    /// Whether the running goroutine must keep this thread. A panic is counted per thread, so it
    /// has to be caught on the one where it began, and no other goroutine may run there meanwhile.
    #[inline(always)]
    pub fn is_pinned(&self) -> bool {
        self.pins.get() != 0 || thread::panicking()
    }
}

/// A machine, seen from its own thread while that is inside the runtime with its lease settled.
/// Only this gives access to the processor.
pub struct Inside(&'static Machine, PhantomData<*mut ()>);

impl Inside {
    /// # Safety
    ///
    /// `machine` must be the caller's, marked and settled, and have no other `Inside` in use.
    #[inline(always)]
    pub unsafe fn new(machine: &'static Machine) -> Self {
        Self(machine, PhantomData)
    }

    #[inline(always)]
    pub fn machine(&self) -> &'static Machine {
        self.0
    }

    #[inline(always)]
    pub fn processor(&mut self) -> Option<&mut Processor> {
        // SAFETY: see `new`.
        unsafe { self.0.lease.processor() }.as_deref_mut()
    }

    pub fn install(&mut self, mut processor: Box<Processor>) {
        let shared = processor.shared;
        self.disarm();
        processor.note_installed(self.0);
        // A goroutine that gets back the processor which it has just left goes on with its slice.
        let is_back = self.last_index() == Some(shared.index)
            && self.0.last_turn.get() == shared.pulse.turn.get();
        if self.0.running.get().is_some() && !is_back {
            shared.pulse.turn.raise();
        }
        self.0.last_processor.set(Some(shared));
        // SAFETY: see `new`.
        unsafe { self.0.lease.install(processor) };
        shared.set_holder(Some(self.0));
        self.0.watch_if_abandoned();
    }

    pub fn vacate(&mut self) -> Option<Box<Processor>> {
        self.disarm();
        self.0.note_stall();
        let machine = self.0;
        self.processor().into_iter().for_each(|processor| processor.note_vacated(machine));
        // SAFETY: see `new`.
        unsafe { self.0.lease.vacate() }.inspect(|processor| processor.shared.set_holder(None))
    }

    fn last_index(&self) -> Option<usize> {
        self.0.last_processor.get().map(|shared| shared.index)
    }

    fn disarm(&self) {
        if let Some(alarm) = &mut *self.0.alarm.lock() {
            alarm.disarm();
        }
    }

    /// Takes an idle processor, if there is one.
    pub fn try_acquire(&mut self) -> bool {
        let processor = self.0.scheduler.idle.acquire(self.last_index());
        processor.map(|processor| self.install(processor)).is_some()
    }

    /// Gives up the processor, if any, while the thread goes on with its goroutine.
    pub fn release(&mut self) {
        if let Some(processor) = self.vacate() {
            self.0.last_turn.set(processor.shared.pulse.turn.get());
            self.0.scheduler.release(processor);
        }
    }

    /// Sleeps, goroutine and all, until another machine hands over its processor.
    pub fn wait_in_line(&mut self, line: Line) {
        let scheduler = self.0.scheduler;
        let processor = self.vacate();
        if let (Line::Stopped, Some(last)) = (line, self.0.last_processor.get())
            && last.holder().is_none()
        {
            last.free_cpu();
        }
        let began = Time::now();
        // In line first, so that the machine that comes for the processor finds us if it has
        // nothing else to do.
        let wait = || {
            scheduler.sidelines.wait(line, self.0.thread(), || {
                if let Some(processor) = processor {
                    scheduler.idle.release(processor);
                }
                scheduler.idle.notify_shared();
            })
        };
        let granted = self.0.window.stopped_at(Registers::here(), wait);
        match granted {
            Some(processor) => {
                processor.shared.meter.waits.record(Sample { began, weight: 1 });
                self.install(processor);
            }
            None => self.0.arm_alarm(),
        }
    }
}
