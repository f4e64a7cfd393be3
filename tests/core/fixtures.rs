//! What several topics need.

use std::any::Any;
use std::fmt::Display;
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use goro::runtime::Config;
use goro::sync::WaitGroup;
use nix::sys::signal::Signal;

use crate::support::{Child, Outcome};

/// A timeout that must not be reached. The watchdog comes first.
pub const AN_HOUR: Duration = Duration::from_secs(3600);
/// A timeout that is meant to be reached.
pub const A_MOMENT: Duration = Duration::from_millis(2);

/// Every blocking call works from both.
#[derive(Clone, Copy, Debug)]
pub enum Caller {
    Goroutine,
    Thread,
}

pub enum Running<T> {
    Goroutine(goro::JoinHandle<T>),
    Thread(thread::JoinHandle<T>),
}

impl Caller {
    pub const BOTH: [Self; 2] = [Self::Goroutine, Self::Thread];

    pub fn start<T: Send + 'static>(self, body: impl FnOnce() -> T + Send + 'static) -> Running<T> {
        match self {
            Self::Goroutine => Running::Goroutine(goro::spawn(body)),
            Self::Thread => Running::Thread(thread::spawn(body)),
        }
    }
}

impl<T> Running<T> {
    #[track_caller]
    pub fn finish(self) -> T {
        match self {
            Self::Goroutine(handle) => handle.join().unwrap(),
            Self::Thread(handle) => handle.join().unwrap(),
        }
    }
}

/// Runs `body` on this thread, and then in a goroutine.
pub fn as_thread_and_goroutine(body: impl Fn() + Sync) {
    body();
    goro::run(&body);
}

/// Runs `body` as a goroutine in a child where goroutines switch only when they wait or yield.
pub fn in_strict_turns(body: impl FnOnce() + Send) {
    let child = Child::running(|| {
        Config::new().procs(1).max_threads(1).time_slice(AN_HOUR).install().unwrap();
        goro::run(body);
    });
    child.run(&[]).assert_passed();
}

/// Within [`in_strict_turns`], starts a goroutine and returns once it has come to its first wait.
pub fn start_until_it_waits<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> goro::JoinHandle<T> {
    let started = group_of(1);
    let arrival = started.clone();
    let handle = goro::go!(move || {
        arrival.done();
        body()
    });
    started.wait();
    assert!(!handle.is_finished(), "it should be waiting");
    handle
}

pub fn group_of(count: usize) -> WaitGroup {
    let group = WaitGroup::new();
    group.add(count);
    group
}

/// Polls for `condition`. The limit is far beyond any need, and only gives a hang a better message.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        goro::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn wait_until_all_have_finished() {
    wait_until("all goroutines have finished", || goro::runtime::num_goroutines() == 0);
}

/// Goroutines that have all run, and so have stacks, and that wait to be dismissed.
pub struct Crowd {
    gate: WaitGroup,
    present: WaitGroup,
}

impl Crowd {
    pub fn gather(size: usize) -> Self {
        Self::gather_after(size, || ())
    }

    /// Each member runs `errand` first.
    pub fn gather_after(size: usize, errand: fn()) -> Self {
        let crowd = Self { gate: group_of(1), present: WaitGroup::new() };
        let arrived = group_of(size);
        for _ in 0..size {
            let (arrived, gate) = (arrived.clone(), crowd.gate.clone());
            crowd.present.go(move || {
                errand();
                arrived.done();
                gate.wait();
            });
        }
        arrived.wait();
        crowd
    }

    pub fn dismiss(self) {
        self.gate.done();
        self.present.wait();
    }
}

/// Counts the drops of its tokens.
#[derive(Clone, Default)]
pub struct Drops(Arc<AtomicUsize>);

pub struct Token(Drops);

impl Drops {
    pub fn token(&self) -> Token {
        Token(self.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, SeqCst);
    }
}

/// Runs a closure when dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Recurses until it has written to `bytes` of stack, and calls `at_bottom` there.
pub fn descend<T>(bytes: usize, at_bottom: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn step<T>(floor: usize, at_bottom: impl FnOnce() -> T) -> T {
        let mut frame = [1u8; 512];
        let address = black_box(&mut frame).as_ptr().addr();
        let result = if address <= floor { at_bottom() } else { step(floor, at_bottom) };
        black_box(&frame);
        result
    }
    let top = 0u8;
    step((&raw const top).addr().saturating_sub(bytes), at_bottom)
}

pub fn panic_text(payload: Box<dyn Any + Send>) -> String {
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => payload.downcast_ref::<&str>().expect("a text").to_string(),
    }
}

const EXPECTATION: &str = "<expected on stderr> ";

/// From a child, gives [`assert_printed_as_expected`] a text that only the child can know.
pub fn expect_on_stderr(text: impl Display) {
    println!("{EXPECTATION}{text}");
}

#[track_caller]
pub fn assert_printed_as_expected(outcome: &Outcome) {
    let expected: Vec<_> =
        outcome.stdout.lines().filter_map(|line| line.split_once(EXPECTATION)).collect();
    assert!(!expected.is_empty(), "the child stopped too soon {}", outcome.context);
    for (_, text) in expected {
        outcome.assert_stderr_has(text);
    }
}

#[track_caller]
pub fn assert_killed_by(outcome: &Outcome, signal: Signal) {
    let Outcome { status, context, .. } = outcome;
    assert_eq!(status.signal(), Some(signal as i32), "the child ended with {status} {context}");
}

pub fn own_id() -> u64 {
    goro::current().expect("the caller is a goroutine").id()
}
