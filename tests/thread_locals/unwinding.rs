//! Waiting during a panic, which std counts per thread.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use crate::fixtures::{Mover, at_each_age};
use crate::support::on_each_procs;

struct WaitsWhenDropped<'a>(&'a Mover);

impl Drop for WaitsWhenDropped<'_> {
    fn drop(&mut self) {
        self.0.assert_stays(|| assert!(thread::panicking()));
    }
}

/// The mover's own goroutine is the bystander that must see no panic.
#[test]
fn a_destructor_waits_during_a_panic_that_nobody_else_sees() {
    on_each_procs(|| {
        at_each_age(|mover| {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                let _waiter = WaitsWhenDropped(mover);
                panic::resume_unwind(Box::new(7));
            }));
            assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&7));
            mover.wait();
            assert!(!thread::panicking());
        });
    });
}
