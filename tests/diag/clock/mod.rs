//! `goro::test`.

mod failures;
mod model;
mod outside;
mod waits;

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use goro::{Test, time};

/// So long that a wait on the real clock would meet the watchdog.
const HOUR: Duration = Duration::from_secs(3600);

/// For tests that are to pass however crowded the machine is.
fn patient() -> Test {
    Test::new().patience(HOUR)
}

/// For tests that are to fail however fast the machine is.
fn impatient() -> Test {
    Test::new().patience(Duration::from_millis(20))
}

#[track_caller]
fn assert_takes<T>(duration: Duration, body: impl FnOnce() -> T) -> T {
    let start = time::now();
    let result = body();
    assert_eq!(time::now() - start, duration);
    result
}

#[track_caller]
fn failure_of(test: Test, closure: impl FnOnce() + Send + 'static) -> String {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| test.run(closure)));
    *outcome.expect_err("the test should fail").downcast().expect("it has a message")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
