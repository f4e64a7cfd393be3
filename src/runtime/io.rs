//! Which I/O back end is in use.

use std::fmt;

use super::IoBackend;
use crate::sched::netpoll;

/// What [`io_backend`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IoChoice {
    /// io_uring if the runtime has rings, and otherwise epoll.
    pub backend: IoBackend,
    /// What waits for sockets and pipes.
    pub sockets: IoBackend,
    /// Why, in words. If io_uring was refused, this has the system's error.
    pub reason: &'static str,
}

impl fmt::Display for IoChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, because {}", self.backend, self.reason)?;
        if self.sockets != self.backend {
            write!(formatter, "; {} for sockets and pipes", self.sockets)?;
        }
        Ok(())
    }
}

/// Says how goroutines wait for I/O, and why. Starts the runtime.
///
/// By default each kind of call goes the way that measures best: files through io_uring where that
/// works, and sockets and pipes through epoll. `GORO_IO` and
/// [`Config::io_backend`](super::Config::io_backend) ask for one of the two for everything.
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
    IoChoice { backend: choice.backend, sockets: choice.sockets, reason: &choice.reason }
}
