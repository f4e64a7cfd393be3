//! Starting the runtime with settings from code.

use std::error::Error;
use std::ops::RangeInclusive;
use std::time::Duration;
use std::{fmt, io};

use crate::sched::{Scheduler, StartError};
use crate::settings::{IoBackend, MAX_PROCS, Procs, SCHEDTRACE_PERIODS, Settings};
use crate::stack::SizeClass;

const TIME_SLICES: RangeInclusive<Duration> = Duration::from_micros(50)..=Duration::from_secs(3600);

/// Settings for the runtime. What is set here wins over the environment.
///
/// ```
/// goro::runtime::Config::new().procs(2).stack_size(1 << 20).install()?;
/// assert_eq!(goro::runtime::procs(), 2);
/// # Ok::<(), goro::runtime::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing changes until `install` is called"]
pub struct Config {
    procs: Option<Procs>,
    stack_size: Option<usize>,
    time_slice: Option<Duration>,
    max_threads: Option<usize>,
    abort_on_panic: bool,
    shuffles: bool,
    detect_deadlocks: Option<bool>,
    pack_when_idle: bool,
    io_backend: Option<IoBackend>,
    schedtrace: Option<Duration>,
}

impl Config {
    /// Leaves everything to the environment and the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many goroutines compute at once, from 1 to 1,024. See [`procs`](super::procs).
    pub fn procs(self, procs: usize) -> Self {
        Self { procs: Some(Procs::Fixed(procs)), ..self }
    }

    /// Adapts the number of processors to the load, as `GOMAXPROCS=auto` does: more than there are
    /// CPUs while their threads sleep in short system calls, and fewer while a cgroup's quota
    /// throttles the process. [`set_procs`](super::set_procs) ends that.
    ///
    /// ```
    /// goro::runtime::Config::new().auto_procs().install()?;
    /// # Ok::<(), goro::runtime::ConfigError>(())
    /// ```
    pub fn auto_procs(self) -> Self {
        Self { procs: Some(Procs::Auto), ..self }
    }

    /// The default for [`Builder::stack_size`](crate::Builder::stack_size), otherwise 256 KiB.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: Some(bytes), ..self }
    }

    /// How long a goroutine may compute while others wait, from 50 µs to an hour. The default is
    /// 10 ms.
    pub fn time_slice(self, slice: Duration) -> Self {
        Self { time_slice: Some(slice), ..self }
    }

    /// See [`set_max_threads`](super::set_max_threads).
    pub fn max_threads(self, limit: usize) -> Self {
        Self { max_threads: Some(limit), ..self }
    }

    /// Whether a panic that ends a goroutine ends the process too, as in Go. By default it does not.
    pub fn abort_on_panic(self, abort: bool) -> Self {
        Self { abort_on_panic: abort, ..self }
    }

    /// For stress tests: goroutines give way at random, at calls that could wait. That is slow, and
    /// brings out code that counts on the usual order of turns.
    pub fn shuffle_scheduling(self, shuffle: bool) -> Self {
        Self { shuffles: shuffle, ..self }
    }

    /// Whether the process ends with a [dump](crate::diag::dump) when every goroutine and thread
    /// waits on goro and nothing can wake any. By default it does.
    pub fn detect_deadlocks(self, detect: bool) -> Self {
        Self { detect_deadlocks: Some(detect), ..self }
    }

    /// Applies [`Builder::pack_when_idle`](crate::Builder::pack_when_idle) to every goroutine.
    ///
    /// # Safety
    ///
    /// Every goroutine of the process must keep that method's promise, those of libraries too.
    pub unsafe fn pack_when_idle(self) -> Self {
        Self { pack_when_idle: true, ..self }
    }

    /// Uses one back end for all I/O. Where io_uring is refused, epoll is used all the same, and a line
    /// on stderr says so. See [`io_backend`](super::io_backend).
    pub fn io_backend(self, backend: IoBackend) -> Self {
        Self { io_backend: Some(backend), ..self }
    }

    /// Prints a line about the scheduler to stderr every `period`, from 1 ms to a day, as
    /// `GORO_SCHEDTRACE` does. Zero turns that off. The figures are those of [`stats`](super::stats).
    pub fn schedtrace(self, period: Duration) -> Self {
        Self { schedtrace: Some(period), ..self }
    }

    /// Starts the runtime. Call it before anything else uses goro.
    ///
    /// # Errors
    ///
    /// If a setting here or in the environment is bad, the runtime has started already, or the
    /// system refuses it a thread.
    pub fn install(self) -> Result<(), ConfigError> {
        let settings = self.resolve()?;
        Scheduler::start(|| settings).map(drop).map_err(|error| match error {
            StartError::AlreadyStarted => ConfigError::AlreadyStarted,
            StartError::System(error) => ConfigError::System(error),
        })
    }

    fn resolve(self) -> Result<Settings, ConfigError> {
        let mut complaints = Vec::new();
        let base = Settings::from_environment(|invalid| complaints.push(invalid.to_string()));
        if !complaints.is_empty() {
            return Err(ConfigError::Invalid(complaints.join("; ")));
        }
        if let Some(Procs::Fixed(count)) = self.procs {
            check_procs(count)?;
        }
        Ok(Settings {
            procs: self.procs.or(base.procs),
            stack_class: self.stack_size.map_or(Ok(base.stack_class), check_stack_size)?,
            time_slice: self.time_slice.map_or(Ok(base.time_slice), check_time_slice)?,
            max_threads: self.max_threads.map_or(Ok(base.max_threads), check_max_threads)?,
            abort_on_panic: self.abort_on_panic,
            shuffles: self.shuffles,
            detect_deadlocks: self.detect_deadlocks.unwrap_or(base.detect_deadlocks),
            pack_when_idle: self.pack_when_idle,
            io_backend: self.io_backend.or(base.io_backend),
            schedtrace: self.schedtrace.map_or(Ok(base.schedtrace), check_schedtrace)?,
            trace_file: base.trace_file,
        })
    }
}

fn invalid(setting: &str, value: impl fmt::Debug, accepts: &str) -> ConfigError {
    ConfigError::Invalid(format!("{setting} is {value:?}, but must be {accepts}"))
}

pub(super) fn check_procs(procs: usize) -> Result<usize, ConfigError> {
    let is_valid = (1..=MAX_PROCS).contains(&procs);
    is_valid.then_some(procs).ok_or_else(|| invalid("procs", procs, "from 1 to 1024"))
}

pub(super) fn check_max_threads(limit: usize) -> Result<usize, ConfigError> {
    (limit > 0).then_some(limit).ok_or_else(|| invalid("max_threads", limit, "at least 1"))
}

fn check_stack_size(bytes: usize) -> Result<SizeClass, ConfigError> {
    let class = SizeClass::for_limit(bytes).filter(|_| bytes > 0);
    class.ok_or_else(|| invalid("stack_size", bytes, "above 0 and at most 1 GiB"))
}

fn check_time_slice(slice: Duration) -> Result<Duration, ConfigError> {
    let is_valid = TIME_SLICES.contains(&slice);
    is_valid.then_some(slice).ok_or_else(|| invalid("time_slice", slice, "from 50 µs to an hour"))
}

fn check_schedtrace(period: Duration) -> Result<Option<Duration>, ConfigError> {
    match period {
        Duration::ZERO => Ok(None),
        _ if SCHEDTRACE_PERIODS.contains(&period) => Ok(Some(period)),
        _ => Err(invalid("schedtrace", period, "zero, or from 1 ms to a day")),
    }
}

#[track_caller]
pub(super) fn or_panic<T>(checked: Result<T, ConfigError>) -> T {
    match checked {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Why [`Config::install`] failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum ConfigError {
    /// A setting or environment variable is bad. The text names it and what it accepts.
    Invalid(String),
    /// The runtime is running already, with other settings.
    AlreadyStarted,
    /// The system refused the runtime a thread.
    System(io::Error),
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(text) => formatter.write_str(text),
            Self::AlreadyStarted => formatter
                .write_str("the runtime has already started; install the Config before using goro"),
            Self::System(error) => error.fmt(formatter),
        }
    }
}

impl Error for ConfigError {}
