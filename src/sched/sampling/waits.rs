//! Time parked, charged to whoever was.

use super::Meter;
use crate::sched::WaitReason;
use crate::sched::entered::Pause;
use crate::sched::machine::Inside;
use crate::sys::clock::Time;

pub static METER: Meter = Meter::new();

impl Inside {
    /// Suspends a goroutine that has left its waiter somewhere.
    #[inline(always)]
    pub fn suspend_parked(&mut self) {
        if METER.is_on() { self.suspend_timed() } else { self.suspend(Pause::Park) }
    }

    #[cold]
    #[inline(never)]
    fn suspend_timed(&mut self) {
        let reason = self.machine().running.get().and_then(|goroutine| goroutine.wait_reason.get());
        timed(reason, || self.suspend(Pause::Park));
    }
}

/// Records how long `wait` takes. Call it inside the runtime.
#[inline(always)]
pub fn timed<R>(reason: Option<WaitReason>, wait: impl FnOnce() -> R) -> R {
    let began = METER.is_on().then(Time::now);
    let result = wait();
    if let Some(began) = began.filter(|_| METER.is_on()) {
        METER.record(Time::now() - began, reason);
    }
    result
}
