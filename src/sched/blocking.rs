//! Goroutines that keep their thread: announced blocking calls, and locking to a thread.
//!
//! Handing a processor over costs microseconds, which is a waste on a call that returns sooner. So
//! each call site is timed. One that has proved quick keeps its processor and leaves the hand-off
//! to the monitor; if that ever happens, the site is timed again.

use std::marker::PhantomData;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::entered::{Entered, enter_switchable};
use super::machine::{Inside, Machine};
use crate::sys::clock::Time;
use crate::unwind::Registers;

const QUICK: Duration = Duration::from_micros(20);

/// By a hash of the call site. Relaxed: a wrong guess, as from two sites that collide, costs only
/// time.
static IS_QUICK: [AtomicBool; 509] = [const { AtomicBool::new(false) }; 509];

/// Keeps the calling goroutine on its thread, and every other goroutine off it.
pub struct Pin {
    machine: Option<&'static Machine>,
    not_send: PhantomData<*mut ()>,
}

impl Pin {
    #[inline]
    pub fn new() -> Self {
        let machine = Machine::current().inspect(|machine| machine.pins.update(|pins| pins + 1));
        Self { machine, not_send: PhantomData }
    }

    /// The same, after leaving a thread that other goroutines need.
    pub fn on_own_thread() -> Self {
        let mut entered = enter_switchable();
        entered.0.iter_mut().for_each(Inside::evade_tied);
        Self::new()
    }
}

impl Drop for Pin {
    #[inline]
    fn drop(&mut self) {
        // A pin that was left in a thread-local outlives its goroutine, and perhaps its machine.
        if let Some(machine) = self.machine.filter(|machine| machine.is_current()) {
            machine.pins.update(|pins| pins.saturating_sub(1));
        }
    }
}

#[inline]
#[track_caller]
pub fn blocking<T>(call: impl FnOnce() -> T) -> T {
    let _announcement = Announcement::begin(Location::caller(), Registers::here());
    call()
}

struct Announcement {
    machine: &'static Machine,
    pin: Option<Pin>,
    is_quick: &'static AtomicBool,
    /// When the call began, if the processor was given up for it.
    released: Option<Time>,
}

impl Announcement {
    /// `None` on a plain thread, and inside another announced call.
    fn begin(site: &'static Location<'static>, registers: Registers) -> Option<Self> {
        // Entering waits for a monitor that is about to signal. That leaves the lease vacant, and
        // the system calls that follow from it take delivery, so the call meets no signal of ours.
        let mut entered = enter_switchable();
        let inside = entered.0.as_mut().filter(|inside| !inside.machine().is_announced())?;
        inside.freeze_if_abandoned();
        inside.evade_tied();
        let machine = inside.machine();
        machine.announce();
        machine.window.begin_call(registers);
        let is_quick = &IS_QUICK[ptr::from_ref(site).addr() % IS_QUICK.len()];
        let released = (!is_quick.load(Relaxed) || inside.processor().is_none()).then(|| {
            inside.release();
            Time::now()
        });
        Some(Self { machine, pin: Some(Pin::new()), is_quick, released })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        self.pin = None;
        let mut entered = Entered::without_giving_way();
        self.machine.announce();
        let Some(inside) = &mut entered.0 else { return };
        if inside.processor().is_some() {
            return;
        }
        let was_quick = self.released.is_some_and(|began| Time::now() - began < QUICK);
        if self.is_quick.load(Relaxed) != was_quick {
            self.is_quick.store(was_quick, Relaxed);
        }
        inside.regain();
    }
}

impl Machine {
    /// Begins or ends an announced call.
    fn announce(&self) {
        self.announcement.store(self.announcement.load(Relaxed) + 1, Relaxed);
    }
}
