//! Running scenarios side by side, and noticing one that hangs.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{process, thread};

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{computing, faults, io, messages, waiting};

pub const LANES: usize = 8;
pub const MOST_PROCS: usize = 8;
/// Counted in the watchdog's own sleeps, so that time spent stopped does not count.
const MOST_SECONDS: u32 = 100;

pub type Dice = Xoshiro256PlusPlus;
type Scenario = (&'static str, fn(&mut Dice));

const SCENARIOS: &[Scenario] = &[
    ("spawn tree", computing::spawn_tree),
    ("spinners", computing::spinners),
    ("panics", computing::panics),
    ("deep stacks", computing::deep_stacks),
    ("thread-locals", computing::thread_locals),
    ("channels", messages::channels),
    ("packing", messages::packing),
    ("locks", waiting::locks),
    ("timers", waiting::timers),
    ("cancellation", waiting::cancellation),
    ("blocking", waiting::blocking_calls),
    ("echo", io::echo),
    ("interrupted reads", io::interrupted_reads),
    ("files", io::files),
    ("meddling", faults::meddle),
];

/// What each lane is running, and for how many seconds the watchdog has seen that.
static RUNNING: [Mutex<Option<(&str, u32)>>; LANES] = [const { Mutex::new(None) }; LANES];

/// Dice for another goroutine.
pub fn fork(dice: &mut Dice) -> Dice {
    Dice::seed_from_u64(dice.random())
}

/// Up to a third of a millisecond, so that timeouts race with what they wait for.
pub fn moment(dice: &mut Dice) -> Duration {
    Duration::from_micros(dice.random_range(0..300))
}

fn run(lane: usize, (name, scenario): Scenario, dice: &mut Dice) {
    *RUNNING[lane].lock().unwrap() = Some((name, 0));
    // Now and then from a plain thread, since every call works there too.
    if dice.random_ratio(1, 4) {
        scenario(dice);
    } else {
        let mut dice = fork(dice);
        goro::Builder::new().name(name).spawn(move || scenario(&mut dice)).unwrap().join().unwrap();
    }
    *RUNNING[lane].lock().unwrap() = None;
}

pub fn run_each_once(seed: u64) {
    let mut dice = Dice::seed_from_u64(seed);
    SCENARIOS.iter().for_each(|&scenario| run(0, scenario, &mut dice));
    // With a thread inside the C library, so that its symbols are loaded too.
    let (is_dumped, dumped) = std::sync::mpsc::channel::<()>();
    let (is_inside, inside) = goro::chan::bounded(1);
    let blocked = goro::go!(move || goro::blocking(|| (is_inside.send(()), dumped.recv())));
    inside.recv().unwrap();
    while !goro::diag::dump().contains("syscall") {}
    drop(is_dumped);
    _ = blocked.join().unwrap();
}

/// Returns how often each scenario ran.
pub fn run_for(duration: Duration, seed: u64) -> BTreeMap<&'static str, u64> {
    let (start, counts) = (Instant::now(), Mutex::new(BTreeMap::new()));
    let mut dice = Dice::seed_from_u64(seed);
    thread::scope(|scope| {
        for lane in 0..LANES {
            let (mut dice, counts) = (fork(&mut dice), &counts);
            scope.spawn(move || {
                let _guard = ExitOnPanic;
                while start.elapsed() < duration {
                    let scenario = *SCENARIOS.choose(&mut dice).unwrap();
                    run(lane, scenario, &mut dice);
                    *counts.lock().unwrap().entry(scenario.0).or_default() += 1;
                }
            });
        }
    });
    counts.into_inner().unwrap()
}

/// Or a failure would be reported only once the other lanes have run their time.
struct ExitOnPanic;

impl Drop for ExitOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            process::exit(1);
        }
    }
}

pub fn start_watchdog() {
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_secs(1));
            for lane in &RUNNING {
                let Some((name, seconds)) = &mut *lane.lock().unwrap() else { continue };
                *seconds += 1;
                if *seconds > MOST_SECONDS {
                    eprintln!("{name:?} hangs\n{:?}", goro::runtime::stats());
                    eprintln!("{}", goro::diag::dump());
                    process::abort();
                }
            }
        }
    });
}
