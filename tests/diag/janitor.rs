//! The janitor both adjusts the number of processors and answers SIGQUIT.

use std::thread;
use std::time::Duration;

use goro::runtime;
use nix::sys::signal::Signal::SIGQUIT;
use nix::sys::signal::{SigHandler, raise, signal};

use crate::support::Child;

#[test]
fn a_long_stop_of_the_world_does_not_keep_it_from_a_dump() {
    let child = Child::running(|| {
        // SAFETY: it is no handler. A shell has its background jobs ignore the signal.
        unsafe { signal(SIGQUIT, SigHandler::SigDfl) }.unwrap();
        goro::run(|| ());
        runtime::stop_the_world(|| {
            // Through a reading of the load, and a round.
            thread::sleep(Duration::from_millis(1200));
            raise(SIGQUIT).unwrap();
            loop {
                thread::park();
            }
        });
    });
    let outcome = child.run(&[("GOMAXPROCS", "auto")]);
    assert_eq!(outcome.status.code(), Some(2), "{}", outcome.context);
}
