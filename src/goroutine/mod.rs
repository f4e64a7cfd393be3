//! Starting goroutines and stepping aside, named as in [`std::thread`].

mod block_on;
mod builder;
mod grow;
mod handle;
mod local;
mod scope;
mod thread;

use std::panic;
use std::time::Duration;

pub use block_on::block_on;
pub(crate) use block_on::block_on_within;
pub use builder::Builder;
pub use grow::grow_stack;
pub(crate) use grow::with_room;
pub use handle::{Goroutine, JoinHandle, current};
pub use local::{AccessError, LocalKey};
pub use scope::{Scope, ScopedJoinHandle, scope};
pub use thread::{OsThreadGuard, blocking, lock_os_thread};

use crate::sched::{self, clock};

/// As much as a program's main thread usually has.
const MAIN_STACK_SIZE: usize = 8 << 20;

/// Starts a goroutine, and returns its [`JoinHandle`]. The same as [`spawn`], or with a [`scope`]
/// in front, as [`Scope::spawn`].
///
/// A goroutine that waits may go on on another thread. goro keeps it on its thread while it sees it
/// holding that thread's state, such as `rand::rng()`. But it cannot see everything, and what it
/// misses is undefined behaviour. [Thread-locals](crate::thread_locals) has the limits and cures.
///
/// ```
/// let answer = goro::go!(|| 6 * 7);
/// assert_eq!(answer.join().unwrap(), 42);
///
/// let mut borrowed = 0;
/// goro::scope(|s| {
///     goro::go!(s, || borrowed += 1);
/// });
/// assert_eq!(borrowed, 1);
/// ```
#[macro_export]
macro_rules! go {
    ($closure:expr $(,)?) => {
        $crate::spawn($closure)
    };
    ($scope:expr, $closure:expr $(,)?) => {
        $scope.spawn($closure)
    };
}

/// Starts a goroutine. Dropping the handle lets it run on, detached.
///
/// Its stack starts at one page and may grow to 256 KiB, unless configured otherwise. A panic ends
/// only this goroutine. Returning from `main` ends them all.
///
/// # Panics
///
/// If the system has no memory or threads to spare. [`Builder::spawn`] returns an error instead.
///
/// ```
/// let squares: Vec<_> = (0..4).map(|number| goro::spawn(move || number * number)).collect();
/// let squares: Vec<_> = squares.into_iter().map(|square| square.join().unwrap()).collect();
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
#[inline]
#[track_caller]
pub fn spawn<F, T>(closure: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    JoinHandle(sched::spawn(closure, None).expect("cannot start a goroutine"))
}

/// Runs `closure` in a goroutine named "main" with an 8 MiB stack, and waits for it.
///
/// This is optional, since goro works from any thread. But goroutines reach each other much faster
/// than a thread reaches them. The closure may borrow from the caller, and inherits its context.
///
/// # Panics
///
/// If the closure does, and as [`spawn`].
///
/// ```
/// let numbers = [1, 2, 3];
/// let sum = goro::run(|| numbers.iter().sum::<i32>());
/// assert_eq!(sum, 6);
/// ```
#[track_caller]
pub fn run<F, T>(closure: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    let _loan = sched::StackLoan::new();
    let mut result = None;
    let ambient = sched::ambient();
    let body: Box<dyn FnOnce() + Send + '_> =
        Box::new(|| result = Some(sched::with_ambient(ambient, closure)));
    // SAFETY: only the lifetime changes. The body is dropped by a spawn that fails, and has
    // returned or unwound by the time that `join`, which cannot panic, returns.
    let body: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(body) };
    let main = sched::spawn(body, main_options("main"));
    if let Err(payload) = main.expect("cannot start a goroutine").join() {
        panic::resume_unwind(payload);
    }
    result.expect("the goroutine has returned")
}

/// For a goroutine that stands in for a thread.
#[track_caller]
pub(crate) fn main_options(name: &str) -> Option<Box<sched::Options>> {
    let stack_size =
        MAIN_STACK_SIZE.max(sched::Scheduler::expect_started().settings.stack_class.limit());
    let builder = Builder::new().name(name).stack_size(stack_size);
    builder.into_options().expect("the stack size is within the limit")
}

/// Lets other goroutines run first. On a plain thread, it yields the thread.
///
/// ```
/// let other = goro::go!(|| ());
/// while !other.is_finished() {
///     goro::yield_now();
/// }
/// ```
#[inline(always)]
pub fn yield_now() {
    sched::yield_now();
}

/// Parks the calling goroutine for at least `duration`. On a plain thread, it sleeps the thread.
///
/// Where 16 or more of a processor's timers are due within a quarter of a millisecond, they fire
/// together, with the last.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// goro::run(|| goro::sleep(Duration::from_millis(2)));
/// assert!(start.elapsed() >= Duration::from_millis(2));
/// ```
#[inline]
#[track_caller]
pub fn sleep(duration: Duration) {
    if duration.is_zero() { yield_now() } else { sched::sleep_until(clock::after(duration).into()) }
}
