//! Stopping a thread that computes without a processor.
//!
//! The signal handler switches no stacks. The goroutine may be inside the allocator, a lock or a
//! thread-local, which the next goroutine on this thread would enter again. So the whole thread
//! sleeps in the handler, with the kernel keeping its registers, until it is handed a processor.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::Signal;

use super::bubble::throttle_if_abandoned;
use super::entered::Entered;
use super::machine::Machine;
use super::sidelines::Line;
use crate::sys::cpu_alarm::CpuAlarm;
use crate::sys::signal::Chained;
use crate::unwind::Registers;

/// Ignored by default, and so rare in earnest that debuggers pass it on silently.
pub const SIGNAL: Signal = Signal::SIGURG;

/// How long a thread may compute without a processor.
const ALLOWANCE: Duration = Duration::from_micros(500);

static HANDLER: Chained = Chained::new(SIGNAL);

/// Also puts the handler back in front of one that the program has installed since.
pub fn install_handler() {
    HANDLER.install(on_signal);
}

impl Machine {
    /// Has the thread stopped once it computes, however long it is blocked first.
    pub fn arm_alarm(&self) {
        install_handler();
        if let Some(alarm) = &mut *self.alarm.lock() {
            alarm.arm(ALLOWANCE);
        }
    }

    /// Stops the thread now. It interrupts a system call if the thread is in one.
    pub fn interrupt(&self) {
        self.signalled.store(true, Relaxed);
        self.thread().signal(SIGNAL);
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`.
    let details = unsafe { &*info };
    let is_ours = |machine: &&Machine| {
        CpuAlarm::raised(details)
            || (details.si_code == libc::SI_TKILL && machine.signalled.swap(false, Relaxed))
    };
    let errno = Errno::last_raw();
    // In a library loaded with `dlopen`, a foreign thread's first look at a thread-local allocates.
    let may_be_ours = CpuAlarm::raised(details) || details.si_code == libc::SI_TKILL;
    match may_be_ours.then(Machine::current).flatten().filter(is_ours) {
        Some(machine) => {
            // SAFETY: it is the handler's own argument.
            let registers = unsafe { Registers::interrupted(context) };
            machine.window.answer(registers);
            stop(machine, registers);
        }
        // An alarm can outlive its machine by a moment.
        None if CpuAlarm::raised(details) => {}
        // SAFETY: these are the handler's own arguments.
        None => unsafe { HANDLER.forward(signal, info, context) },
    }
    Errno::set_raw(errno);
}

fn stop(machine: &'static Machine, registers: Registers) {
    if throttle_if_abandoned(machine)
        || machine.is_announced()
        || !machine.lease.notice().is_vacant()
    {
        return;
    }
    if machine.lease.is_marked() {
        // It may hold a runtime lock, so it stops itself when it next enters.
        return machine.lease.make_overdue();
    }
    let mut entered = Entered::without_giving_way();
    let Some(inside) = &mut entered.0 else { return };
    // An overdue thread would only take back the processor that was just taken from it.
    if machine.lease.notice().is_overdue() || !inside.try_acquire() {
        machine.window.stopped_at(registers, || inside.wait_in_line(Line::Stopped));
    }
}
