//! Tests on a virtual clock. The clock itself is in `sched::bubble`; this decides how a test ends.

mod outsiders;
mod report;
mod sockets;
mod supervisor;

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use supervisor::Supervisor;

use crate::goroutine::main_options;
use crate::sched::blocking;
use crate::sched::bubble::{self, Bubble};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(2);

/// Runs a test on a virtual clock, and returns what `closure` returns.
///
/// The closure is a goroutine. For it and all that it starts, [`time::now`](crate::time::now) stands
/// still while any of them is busy, and jumps to the next deadline when all are blocked. Tests have
/// a clock each, and run side by side with each other and with goroutines on the real clock.
/// [Testing](crate::testing_guide) has the details.
///
/// # Panics
///
/// With the closure's panic. Otherwise, naming each goroutine and its spawn site, if
///
/// - goroutines are left when the closure has returned, other than those about to finish,
/// - all are blocked and no timer is set, or
/// - one has panicked and nobody has joined it.
///
/// Also if it is called from inside another such test.
///
/// ```
/// use std::time::Duration;
/// use goro::{chan, time};
///
/// goro::test(|| {
///     let (_sender, replies) = chan::unbounded::<String>();
///     let start = time::now();
///     assert!(replies.recv_timeout(Duration::from_secs(30)).is_err());
///     assert_eq!(time::now() - start, Duration::from_secs(30));
/// });
/// ```
#[track_caller]
pub fn test<F, T>(closure: F) -> T
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    Test::new().run(closure)
}

/// A [`test()`] with other settings.
///
/// ```
/// use std::time::Duration;
///
/// let slow = goro::Test::new().patience(Duration::from_secs(60));
/// slow.run(|| goro::sleep(Duration::from_secs(3600)));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing runs until `run` is called"]
pub struct Test {
    patience: Duration,
}

impl Default for Test {
    fn default() -> Self {
        Self { patience: DEFAULT_PATIENCE }
    }
}

impl Test {
    /// The settings of [`test()`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how much real time the test allows for what it cannot see into: a goroutine that is
    /// still running when the closure returns, a wake-up from outside, a long computation while a
    /// timer is set. The default is 2 s. [Testing](crate::testing_guide) lists what depends on it.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs `closure` as [`test()`] does.
    #[track_caller]
    pub fn run<F, T>(self, closure: F) -> T
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let is_nested = bubble::with_current(|_| ()).is_some();
        assert!(!is_nested, "goro::test cannot be called from inside another goro::test");
        report::record_panic_sites();
        // A test reports its own deadlocks, and its clock can wake those who wait.
        let _waker = crate::sched::OutsideWaker::new();
        let supervisor = Supervisor::new(self.patience);
        let (sender, outcome) = std::sync::mpsc::channel();
        let root = move || _ = sender.send(panic::catch_unwind(AssertUnwindSafe(closure)));
        let bubble = Bubble::start(main_options("test"), root);
        let failure = blocking(|| supervisor.watch(&bubble));
        let report = report::describe(&bubble, failure);
        if failure.is_some() {
            bubble.abandon();
        }
        bubble.discard_jobs();
        match (outcome.try_recv(), report) {
            (Ok(Err(payload)), report) => {
                // The panic was printed on a thread whose output the test harness does not capture.
                eprintln!("goro::test: the closure {}", report::panicked(&bubble, &*payload));
                report.into_iter().for_each(|report| eprintln!("{report}"));
                panic::resume_unwind(payload)
            }
            (_, Some(report)) => panic!("{report}"),
            (Ok(Ok(value)), None) => value,
            (Err(_), None) => unreachable!("a test ends before its closure only by failing"),
        }
    }
}
