//! Starting the process's one scheduler.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Scheduler, janitor, monitor, overflow, preempt, threads, tie};
use crate::settings::Settings;
use crate::sys::thread;

static SCHEDULER: OnceLock<Scheduler> = OnceLock::new();
/// Whether all its threads are up. Release on setting pairs with Acquire on reading.
static RUNNING: AtomicBool = AtomicBool::new(false);
/// How many of `STEPS` are done. A start that the system cut short goes on from there.
static PROGRESS: Mutex<usize> = Mutex::new(0);

const STEPS: [fn(&'static Scheduler) -> io::Result<()>; 5] = [
    |_| thread::spawn(c"goro-stdio", tie::find_owner_fields),
    threads::start_machine,
    |scheduler| thread::spawn(c"goro-threads", move || threads::supply(scheduler)),
    |scheduler| thread::spawn(c"goro-janitor", move || janitor::run(scheduler)),
    monitor::start,
];

pub enum StartError {
    AlreadyStarted,
    System(io::Error),
}

impl Scheduler {
    /// The scheduler, if it has started.
    #[inline]
    pub fn running() -> Option<&'static Self> {
        SCHEDULER.get().filter(|_| RUNNING.load(Acquire))
    }

    /// For callers that have a goroutine in hand.
    pub(super) fn get() -> &'static Self {
        SCHEDULER.get().expect("goroutines exist only once the scheduler does")
    }

    /// The scheduler, started now if need be.
    #[inline]
    pub fn get_or_start() -> io::Result<&'static Self> {
        match Self::running().map_or_else(|| Self::start(Settings::implicit), Ok) {
            Ok(scheduler) => Ok(scheduler),
            Err(StartError::AlreadyStarted) => Ok(Self::get()),
            Err(StartError::System(error)) => Err(error),
        }
    }

    /// The same, for callers that have no way to report an error.
    #[track_caller]
    pub fn expect_started() -> &'static Self {
        Self::get_or_start().expect("cannot start the runtime")
    }

    #[cold]
    pub fn start(settings: impl FnOnce() -> Settings) -> Result<&'static Self, StartError> {
        let mut progress = PROGRESS.lock().unwrap_or_else(PoisonError::into_inner);
        if RUNNING.load(Acquire) {
            return Err(StartError::AlreadyStarted);
        }
        let scheduler = SCHEDULER.get_or_init(|| Self::new(settings()));
        if *progress == 0 {
            overflow::install_handler();
            preempt::install_handler();
            scheduler.set_initial_procs();
        }
        for step in &STEPS[*progress..] {
            step(scheduler).map_err(|error| {
                let message = format!("the system refused goro a thread: {error}");
                StartError::System(io::Error::new(error.kind(), message))
            })?;
            *progress += 1;
        }
        RUNNING.store(true, Release);
        crate::on_start();
        Ok(scheduler)
    }
}
