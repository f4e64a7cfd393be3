//! What is compared.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Workload {
    /// 4 KiB reads that the page cache serves.
    Cached,
    /// 4 KiB reads with `O_DIRECT`.
    Direct,
    /// A 4 KiB write, and then `fdatasync`.
    Fsync,
    /// Round trips of 64 bytes between pairs of goroutines.
    Pipe,
    /// The same over loopback TCP.
    Socket,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    HandOff,
    Uring,
    Epoll,
    /// What a file does unless it is told otherwise.
    Auto,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub workload: Workload,
    pub goroutines: usize,
    pub way: Way,
}

impl Workload {
    pub const ALL: [Self; 5] = [Self::Cached, Self::Direct, Self::Fsync, Self::Pipe, Self::Socket];

    pub fn name(self) -> &'static str {
        ["cached", "direct", "fsync", "pipe", "socket"][self as usize]
    }

    pub fn is_paired(self) -> bool {
        matches!(self, Self::Pipe | Self::Socket)
    }

    /// Epoll cannot wait for a file.
    pub fn ways(self) -> [Way; 3] {
        [Way::HandOff, Way::Uring, if self.is_paired() { Way::Epoll } else { Way::Auto }]
    }
}

impl Way {
    pub fn name(self) -> &'static str {
        ["hand-off", "io_uring", "epoll", "auto"][self as usize]
    }
}

impl Case {
    /// Whether the two differ only in their way.
    pub fn competes_with(self, other: Self) -> bool {
        (self.workload, self.goroutines) == (other.workload, other.goroutines)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (workload, way) = (self.workload.name(), self.way.name());
        write!(formatter, "{workload:<8} {:>10}  {way:<8}", self.goroutines)
    }
}
