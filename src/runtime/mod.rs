//! Configuring and inspecting the runtime.
//!
//! There is one runtime per process. It starts on first use, or with [`Config::install`].

mod config;
mod histogram;
mod io;
mod stacks;
mod stats;

pub use config::{Config, ConfigError};
pub use histogram::Histogram;
pub use io::{IoChoice, io_backend};
pub use stacks::{StackUsage, stack_usage, trim};
pub use stats::{Stats, current_proc, stats};

use crate::sched::Scheduler;
pub use crate::settings::IoBackend;

/// How many goroutines can compute at once: the number of processors. Starts the runtime.
///
/// By default that is the number of CPUs which affinity and the cgroup's quota allow, and it
/// follows them as they change. `GOMAXPROCS`, [`Config::procs`] and [`set_procs`] fix it instead, and
/// `GOMAXPROCS=auto` and [`Config::auto_procs`] let it follow the load.
///
/// ```
/// assert!(goro::runtime::procs() >= 1);
/// ```
pub fn procs() -> usize {
    Scheduler::expect_started().procs()
}

/// Sets the number of processors, and returns the previous one. When lowering it, this waits until
/// the surplus ones have stopped. From then on the number follows neither the CPUs nor the load.
///
/// # Panics
///
/// Unless `procs` is from 1 to 1,024.
///
/// ```
/// goro::runtime::set_procs(3);
/// assert_eq!(goro::runtime::procs(), 3);
/// ```
#[track_caller]
pub fn set_procs(procs: usize) -> usize {
    Scheduler::expect_started().set_procs(config::or_panic(config::check_procs(procs)))
}

/// Limits the threads that run goroutines, and returns the previous limit. The default is 10,000.
///
/// A goroutine needs a thread of its own while it is blocked in the kernel, preempted in
/// mid-computation, or locked to its thread. At the limit, others wait until a thread is free.
///
/// # Panics
///
/// If `limit` is 0.
///
/// ```
/// assert_eq!(goro::runtime::set_max_threads(500), 10_000);
/// ```
#[track_caller]
pub fn set_max_threads(limit: usize) -> usize {
    Scheduler::expect_started().set_max_threads(config::or_panic(config::check_max_threads(limit)))
}

/// How many goroutines have been started and have not finished.
///
/// ```
/// let (sender, receiver) = goro::chan::bounded::<()>(0);
/// let waiting = goro::go!(move || receiver.recv());
/// assert_eq!(goro::runtime::num_goroutines(), 1);
/// drop(sender);
/// waiting.join().unwrap().unwrap_err();
/// assert_eq!(goro::runtime::num_goroutines(), 0);
/// ```
pub fn num_goroutines() -> usize {
    Scheduler::running().map_or(0, Scheduler::goroutines)
}

/// Pauses all other goroutines, runs `action`, and lets them go on.
///
/// No goroutine is scheduled meanwhile, so `action` must not wait for one. This gives no exclusive
/// access to memory: plain threads and calls inside [`blocking`](crate::blocking) go on, a
/// goroutine that returns from a system call runs for a moment, and so do preempted ones while
/// `action` waits for a lock, since one of them may hold it. In case `action` polls for such a lock,
/// they also get a moment twice a second.
///
/// ```
/// let other = goro::runtime::stop_the_world(|| {
///     let other = goro::go!(|| ());
///     assert!(!other.is_finished());
///     other
/// });
/// other.join().unwrap();
/// ```
pub fn stop_the_world<T>(action: impl FnOnce() -> T) -> T {
    Scheduler::expect_started().stop_the_world(action)
}
