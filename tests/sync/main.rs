//! The `sync` primitives, through the public interface.

#[path = "../core/fixtures.rs"]
#[allow(dead_code, reason = "these tests use a part")]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

mod barrier;
mod condvar;
mod contention;
mod misuse;
mod mutex;
mod once;
mod rw_lock;
mod semaphore;

use fixtures::Caller;

/// Shares a value for the rest of the test's process.
fn shared<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Runs `body` with each number below `size` at once, and returns the results. Up to three of
/// those who run it are threads, the others goroutines.
fn in_crowd<T: Send + 'static>(
    size: usize,
    body: impl Fn(usize) -> T + Copy + Send + 'static,
) -> Vec<T> {
    let start = |number| {
        let caller = if matches!(number, 1 | 5 | 9) { Caller::Thread } else { Caller::Goroutine };
        caller.start(move || body(number))
    };
    let members: Vec<_> = (0..size).map(start).collect();
    members.into_iter().map(|member| member.finish()).collect()
}

/// Within `in_strict_turns`, lets every other goroutine come to its next wait.
fn settle() {
    (0..20).for_each(|_| goro::yield_now());
}
