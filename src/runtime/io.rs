//! Which I/O back end is in use.

use std::fmt;

use super::IoBackend;
use crate::sched::netpoll;

/// What [`io_backend`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IoChoice {
    /// The back end in use.
    pub backend: IoBackend,
    /// Why, in words. If io_uring was refused, this has the system's error.
    pub reason: &'static str,
}

impl fmt::Display for IoChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, because {}", self.backend, self.reason)
    }
}

/// Says how goroutines wait for I/O, and why. Starts the runtime.
///
/// That is io_uring where it works, and otherwise epoll. `GORO_IO` and
/// [`Config::io_backend`](super::Config::io_backend) ask for one or the other.
///
/// # Panics
///
/// If the poller has not started, and the process is out of descriptors.
///
/// ```
/// use goro::runtime::{self, Config, IoBackend};
///
/// Config::new().io_backend(IoBackend::Epoll).install()?;
/// assert_eq!(runtime::io_backend().to_string(), "epoll, because it was asked for");
/// # Ok::<(), runtime::ConfigError>(())
/// ```
#[track_caller]
pub fn io_backend() -> IoChoice {
    let choice = netpoll::choice().expect("cannot start the poller");
    IoChoice { backend: choice.backend, reason: &choice.reason }
}
