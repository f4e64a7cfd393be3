//! Everything at once, under faults: shuffled scheduling, 100 µs slices, stray signals, SIGSTOP, and
//! few descriptors and threads. Each scenario accounts for all that it sends, and at the end memory,
//! descriptors and threads must be back where they began.
//!
//! It runs for two seconds on each I/O back end. For more:
//!
//!     SOAK_SECONDS=1800 SOAK_SEED=7 cargo test --release --test soak -- --nocapture

#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod computing;
mod faults;
mod io;
mod lanes;
mod messages;
mod resources;
mod waiting;

use std::env;
use std::time::Duration;

use goro::runtime::Config;
use nix::sys::resource::{Resource, setrlimit};

use resources::Resources;
use support::Child;

/// Enough for a thread-holding wait in every lane, with a few left to end those waits.
const THREADS: usize = 2 * lanes::LANES;
const DESCRIPTORS: u64 = 96;

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.trim().parse().ok();
    env::var(name).map_or(Some(default), parse).unwrap_or_else(|| panic!("{name} must be a number"))
}

fn soak_on(backend: &str) {
    let (seconds, seed) = (setting("SOAK_SECONDS", 2), setting("SOAK_SEED", 1));
    let duration = Duration::from_secs(seconds);
    let child = Child::running(|| soak(duration, seed));
    let outcome =
        child.run_disturbed(&[("GORO_IO", backend)], duration, faults::from_outside(seed));
    outcome.assert_passed();
    assert!(!outcome.stderr.contains("Sanitizer"), "{}", outcome.context);
    print!("{backend}, seed {seed}: {}", outcome.stdout);
}

fn soak(duration: Duration, seed: u64) {
    faults::catch_stray_signals();
    // An even seed leaves the fast paths as users have them.
    let config = Config::new().shuffle_scheduling(seed % 2 == 1).procs(lanes::MOST_PROCS);
    config.time_slice(Duration::from_micros(100)).max_threads(THREADS).install().unwrap();
    lanes::start_watchdog();

    // What is made once and kept, such as symbol tables, belongs to the starting point.
    lanes::run_each_once(seed);
    setrlimit(Resource::RLIMIT_NOFILE, DESCRIPTORS, DESCRIPTORS).unwrap();
    let start = Resources::at_rest();
    let counts = lanes::run_for(duration, seed);
    start.assert_regained();
    println!("{counts:?}");
}

#[test]
fn epoll() {
    soak_on("epoll");
}

#[test]
fn uring() {
    soak_on("uring");
}
