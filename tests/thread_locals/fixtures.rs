//! What several topics need.

#![allow(dead_code, reason = "the tests of other allocators use a part")]

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use goro::chan::{self, Receiver, Sender};
use goro::sync::WaitGroup;
use goro::{JoinHandle, go, runtime};
use nix::unistd::gettid;

/// How many waits give a goroutine ample occasion to move.
pub const WAITS: usize = 20;
/// After this many parks the runtime no longer checks a goroutine at each one.
const PARKS_TO_MATURE: usize = 100;

/// A way to wait after which a goroutine that is free to move mostly has: the goroutine that wakes
/// it follows it on its thread, and keeps that thread for a moment.
pub struct Mover {
    ask: Sender<()>,
    woken: Receiver<()>,
}

impl Mover {
    pub fn new() -> Self {
        let ((ask, asked), (wake, woken)) = (chan::bounded(1), chan::bounded(1));
        go!(move || wake_and_squat(asked, wake));
        Self { ask, woken }
    }

    #[inline(always)]
    pub fn wait(&self) {
        self.ask.send(()).unwrap();
        self.woken.recv().unwrap();
    }

    #[inline(never)]
    fn wait_in_own_frame(&self) {
        self.wait();
    }

    /// Waits many times, with `step` in between, and fails if the caller changes threads.
    #[inline(always)]
    #[track_caller]
    pub fn assert_stays(&self, mut step: impl FnMut()) {
        let thread = gettid();
        for _ in 0..WAITS {
            self.wait();
            assert_eq!(gettid(), thread, "the goroutine has moved");
            step();
        }
    }

    /// Calls `step` and waits, until the caller has changed threads `moves` times.
    #[track_caller]
    pub fn assert_moves(&self, mut moves: usize, mut step: impl FnMut()) {
        let began = Instant::now();
        while moves > 0 {
            assert!(began.elapsed() < PATIENCE, "the goroutine does not move");
            let thread = gettid();
            step();
            wipe_unused_stack();
            self.wait_in_own_frame();
            moves -= usize::from(gettid() != thread);
        }
    }
}

fn wake_and_squat(asked: Receiver<()>, wake: Sender<()>) {
    if asked.recv().is_ok() {
        assert!(!thread::panicking(), "a bystander sees another goroutine's panic");
        let next_wake = wake.clone();
        go!(move || wake_and_squat(asked, next_wake));
        goro::blocking(|| {
            wake.send(()).unwrap();
            thread::sleep(Duration::from_micros(200));
        });
    }
}

/// Frames have holes, in which addresses from earlier calls raise false alarms. How often is up to
/// the compiler, so the `false_alarms` example measures it and the tests leave it out.
#[inline(never)]
pub fn wipe_unused_stack() {
    black_box(&mut [0u8; 32 << 10]);
}

pub fn mature() {
    (0..PARKS_TO_MATURE).for_each(|_| goro::yield_now());
}

/// Runs `body` in a new goroutine, then in one that has parked often, then in eight of both kinds.
pub fn at_each_age(body: fn(&Mover)) {
    let start = |is_mature: bool| {
        go!(move || {
            let mover = Mover::new();
            if is_mature {
                mature();
            }
            body(&mover);
        })
    };
    join_all([start(false)]);
    join_all([start(true)]);
    join_all((0..8).map(|index| start(index % 2 == 0)));
}

/// Starts them all before it joins any.
pub fn join_all<T>(handles: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let handles: Vec<_> = handles.into_iter().collect();
    handles.into_iter().map(|handle| handle.join().unwrap()).collect()
}

/// Has `size` goroutines run `member`, whose argument parks until all have called it. In between,
/// the threads are shuffled. Each must call it [`MEETINGS`] times.
pub fn in_a_crowd(size: usize, member: fn(usize, &mut dyn FnMut())) {
    goro::run(|| {
        let meetings = [(); MEETINGS].map(|()| (group_of(size), group_of(1)));
        let members: Vec<_> = (0..size)
            .map(|index| {
                let mut meetings = meetings.clone().into_iter();
                let mut meet = move || {
                    let (arrivals, gate) = meetings.next().unwrap();
                    arrivals.done();
                    gate.wait();
                };
                go!(move || member(index, &mut meet))
            })
            .collect();
        for (arrivals, gate) in meetings {
            arrivals.wait();
            goro::blocking(|| {
                gate.done();
                thread::sleep(Duration::from_millis(2));
            });
        }
        join_all(members);
    });
}

pub const MEETINGS: usize = 3;

/// Ends the process at the first panic, which would otherwise leave the others waiting.
pub fn fail_fast() {
    runtime::Config::new().abort_on_panic(true).install().unwrap();
}

pub fn group_of(count: usize) -> WaitGroup {
    let group = WaitGroup::new();
    group.add(count);
    group
}

/// Far beyond any need. It only gives a hang a better message.
const PATIENCE: Duration = Duration::from_secs(60);

/// For plain threads.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}: {:?}", runtime::stats());
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn wait_until_tied(count: usize) {
    wait_until(&format!("{count} are tied"), || runtime::stats().tied_goroutines == count);
}
