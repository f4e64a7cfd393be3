//! Misuse panics with a clear message at the caller's line, and leaves things usable.

use std::panic::{self, AssertUnwindSafe, Location};
use std::time::Duration;

use goro::sync::{Mutex, Once, OnceLock, Semaphore, WaitGroup};

use crate::fixtures::{as_thread_and_goroutine, panic_text};
use crate::support::with_procs;

/// Write the call and all of `misuse` on one line.
#[track_caller]
fn panics<T>(message: &str, misuse: impl FnOnce() -> T) {
    static SITE: Mutex<Option<(String, u32)>> = Mutex::new(None);
    panic::set_hook(Box::new(|info| {
        *SITE.lock() = info.location().map(|site| (site.file().to_owned(), site.line()));
    }));
    let payload = panic::catch_unwind(AssertUnwindSafe(misuse)).err();
    drop(panic::take_hook());
    let text = panic_text(payload.expect("it should panic"));
    assert!(text.contains(message), "{text}");
    assert_eq!(SITE.lock().take(), Some((file!().to_owned(), Location::caller().line())));
}

#[test]
fn asking_a_semaphore_for_the_impossible() {
    with_procs(&[2], || {
        as_thread_and_goroutine(|| {
            let two = std::sync::Arc::new(Semaphore::new(2));
            panics("acquire 3 of a Semaphore's 2 permits", || two.acquire_many(3));
            panics("cannot acquire", || two.acquire_many_timeout(usize::MAX, Duration::ZERO));
            panics("cannot acquire", || two.clone().acquire_many_owned(3));
            panics("cannot acquire", || drop(Semaphore::new(0).acquire()));
            panics("MAX_PERMITS", || Semaphore::new(usize::MAX));
            assert!(two.try_acquire_many(2).is_some());
        });
    });
}

#[test]
fn an_initialiser_that_waits_for_itself() {
    with_procs(&[2], || {
        as_thread_and_goroutine(|| {
            let (once, cell) = (Once::new(), OnceLock::new());
            panics("its own initialiser", || once.call_once(|| once.call_once(|| ())));
            panics("its own initialiser", || cell.get_or_init(|| *cell.get_or_init(|| 1)));
            panics("its own initialiser", || cell.get_or_init(|| *cell.wait()));
            assert_eq!(*cell.get_or_init(|| 2), 2);
        });
    });
}

#[test]
fn a_wait_group_count_out_of_range() {
    with_procs(&[2], || {
        panics("more often than", || WaitGroup::new().done());
        panics("cannot count beyond", || WaitGroup::new().add(usize::MAX));
    });
}
