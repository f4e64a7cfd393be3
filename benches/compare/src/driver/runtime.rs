//! The runtimes under comparison: the columns of the table.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Runtime {
    /// goro with its default switch
    Goro,
    /// goro with the `asm-switch` feature
    GoroAsm,
    Go,
    Tokio,
    May,
    /// Plain threads, one per P
    Threads,
}

impl Runtime {
    /// Names the runtime's binary and, for those in Rust, its Cargo feature.
    pub fn name(self) -> &'static str {
        match self {
            Self::Goro => "goro",
            Self::GoroAsm => "goro-asm",
            Self::Go => "go",
            Self::Tokio => "tokio",
            Self::May => "may",
            Self::Threads => "threads",
        }
    }

    pub fn is_goro(self) -> bool {
        matches!(self, Self::Goro | Self::GoroAsm)
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(if *self == Self::Go { "Go" } else { self.name() })
    }
}
