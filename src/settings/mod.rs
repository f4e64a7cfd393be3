//! What is fixed when the runtime starts, and the limits on it.

pub mod environment;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::stack::{DEFAULT_LIMIT, SizeClass};
use environment::Invalid;

pub const MAX_PROCS: usize = 1024;
pub const SCHEDTRACE_PERIODS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Procs {
    Fixed(usize),
    /// Adapts to the load.
    Auto,
}

/// How goroutines wait for I/O. See [`io_backend`](crate::runtime::io_backend).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoBackend {
    /// One io_uring for each processor, for sockets, pipes and files.
    Uring,
    /// One epoll set, for sockets and pipes. Calls on files hand off their processor.
    Epoll,
}

impl fmt::Display for IoBackend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Uring => "io_uring",
            Self::Epoll => "epoll",
        })
    }
}

pub struct Settings {
    /// `None` follows the CPUs that the process may use.
    pub procs: Option<Procs>,
    pub stack_class: SizeClass,
    pub time_slice: Duration,
    pub max_threads: usize,
    pub abort_on_panic: bool,
    pub shuffles: bool,
    pub detect_deadlocks: bool,
    pub pack_when_idle: bool,
    /// `None` takes the better one for each kind of call.
    pub io_backend: Option<IoBackend>,
    /// The time between lines about the scheduler.
    pub schedtrace: Option<Duration>,
    /// Where an execution trace goes from the start.
    pub trace_file: Option<Arc<File>>,
}

impl Settings {
    /// The defaults, changed by the environment. A variable with a bad value goes to `complain`,
    /// and changes nothing.
    pub fn from_environment(mut complain: impl FnMut(Invalid)) -> Self {
        let procs = environment::procs().map_err(&mut complain).unwrap_or_default();
        let stack_size = environment::stack_size().map_err(&mut complain).unwrap_or_default();
        let stack_size = stack_size.unwrap_or(DEFAULT_LIMIT);
        Self {
            procs,
            stack_class: SizeClass::for_limit(stack_size).expect("the parser checks the limit"),
            time_slice: Duration::from_millis(10),
            max_threads: 10_000,
            abort_on_panic: false,
            shuffles: false,
            detect_deadlocks: true,
            schedtrace: environment::schedtrace().map_err(&mut complain).unwrap_or_default(),
            trace_file: environment::trace_file().map_err(&mut complain).unwrap_or_default(),
            pack_when_idle: false,
            io_backend: environment::io_backend().map_err(complain).unwrap_or_default(),
        }
    }

    /// For a runtime that starts by itself. A library must not kill its host over a bad setting.
    pub fn implicit() -> Self {
        Self::from_environment(|invalid| {
            _ = writeln!(io::stderr(), "goro: {invalid}; using the default");
        })
    }
}
