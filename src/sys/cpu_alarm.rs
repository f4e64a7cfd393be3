//! A signal for when a thread computes, and only then.

use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};

use super::observe::ThreadId;

/// Its address tells our timers' signals from the program's.
static MARKER: u8 = 0;

/// A timer on a thread's CPU clock. The kernel fires it on the way back to user space, so it
/// interrupts no system call, and it stays silent for as long as the thread is blocked.
pub struct CpuAlarm {
    timer: Timer,
    armed: bool,
}

// SAFETY: a timer id is valid throughout the process.
unsafe impl Send for CpuAlarm {}

impl CpuAlarm {
    pub fn for_current_thread(signal: Signal) -> nix::Result<Self> {
        Self::for_thread(ThreadId::current(), signal)
    }

    pub fn for_thread(thread: ThreadId, signal: Signal) -> nix::Result<Self> {
        let event = SigEvent::new(SigevNotify::SigevThreadId {
            signal,
            thread_id: thread.0,
            si_value: (&raw const MARKER).addr() as libc::intptr_t,
        });
        Ok(Self { timer: Timer::new(thread.cpu_clock(), event)?, armed: false })
    }

    /// Rings after each `period` of CPU time, which the kernel rounds up to its tick.
    pub fn arm(&mut self, period: Duration) {
        self.arm_after(period, period);
    }

    /// The same, but for the first time after `first`, which must not be zero.
    pub fn arm_after(&mut self, first: Duration, period: Duration) {
        self.armed = true;
        self.set(first, period);
    }

    pub fn disarm(&mut self) {
        if std::mem::take(&mut self.armed) {
            self.set(Duration::ZERO, Duration::ZERO);
        }
    }

    fn set(&mut self, first: Duration, period: Duration) {
        let expiration = Expiration::IntervalDelayed(first.into(), period.into());
        // It fails only if the thread has ended, and then there is nobody to signal.
        _ = self.timer.set(expiration, TimerSetTimeFlags::empty());
    }

    /// Whether an alarm raised this signal.
    pub fn raised(info: &libc::siginfo_t) -> bool {
        // SAFETY: a timer's signal carries a value.
        info.si_code == libc::SI_TIMER
            && unsafe { info.si_value() }.sival_ptr.addr() == (&raw const MARKER).addr()
    }
}
