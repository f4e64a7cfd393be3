//! A goroutine and the thread under it.

use std::fmt;

use crate::sched::{self, Pin};

/// Runs a call that may block the thread, and lets other goroutines have the processor meanwhile.
///
/// Blocking calls work without this, but the runtime takes up to a few milliseconds to notice
/// them, and in a rare race its signal fails one with `EINTR`. Inside `call` neither happens. The
/// closure runs on the calling thread, may borrow, may call goro, and is never preempted.
///
/// It is cheap around calls that turn out quick: a call site that has been returning within 20 µs
/// keeps its processor, until one of its calls takes long enough to be noticed.
///
/// ```
/// let path = std::env::current_exe()?;
/// let size = goro::run(|| goro::blocking(|| std::fs::read(&path)))?.len();
/// assert!(size > 0);
/// # std::io::Result::Ok(())
/// ```
#[inline]
#[track_caller]
pub fn blocking<T>(call: impl FnOnce() -> T) -> T {
    sched::blocking(call)
}

/// Gives the calling goroutine its thread to itself, for as long as the guard lives.
///
/// Use it for libraries that keep state per thread. Guards nest. While locked, each wait costs a
/// thread's sleep and wake-up. If the goroutine ends with a guard forgotten, the thread ends too.
/// On a plain thread this does nothing.
///
/// ```
/// goro::run(|| {
///     let _lock = goro::lock_os_thread();
///     let before = std::thread::current().id();
///     goro::sleep(std::time::Duration::from_millis(1));
///     assert_eq!(std::thread::current().id(), before);
/// });
/// ```
pub fn lock_os_thread() -> OsThreadGuard {
    OsThreadGuard { _pin: Pin::on_own_thread() }
}

/// Keeps a goroutine on its thread. See [`lock_os_thread`].
///
/// ```compile_fail
/// let guard = goro::lock_os_thread();
/// goro::go!(move || drop(guard));
/// ```
#[must_use = "the thread is unlocked when the guard is dropped"]
pub struct OsThreadGuard {
    _pin: Pin,
}

impl fmt::Debug for OsThreadGuard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("OsThreadGuard").finish_non_exhaustive()
    }
}
