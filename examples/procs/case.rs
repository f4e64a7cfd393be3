//! What is compared.

use std::error::Error;
use std::fmt;
use std::str::FromStr;

use crate::measuring::{Result, numbers};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    /// Workers encrypt and decrypt 4 KiB blocks, and never wait.
    Cpu,
    /// Clients fetch pages from a back end through an HTTP proxy.
    Io,
    /// The same, and the proxy does some of the first load's work for each request.
    Mix,
    /// Workers do a block, and then a system call that blocks very briefly.
    Blocking,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    Goro,
    Go,
}

/// A value of `GOMAXPROCS`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Procs {
    Fixed(usize),
    Auto,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub load: Load,
    pub runtime: Runtime,
    pub procs: Procs,
}

pub struct Run {
    pub case: Case,
    /// Blocks or requests per second.
    pub throughput: f64,
    pub final_procs: f64,
}

impl Load {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Io, Self::Mix, Self::Blocking];

    pub fn named(name: &str) -> Option<Self> {
        named(Self::ALL, name)
    }
}

fn named<T: fmt::Display>(choices: impl IntoIterator<Item = T>, name: &str) -> Option<T> {
    choices.into_iter().find(|choice| choice.to_string().eq_ignore_ascii_case(name))
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["cpu", "io", "mix", "blocking"][*self as usize])
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["goro", "Go"][*self as usize])
    }
}

impl fmt::Display for Procs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(count) => count.fmt(formatter),
            Self::Auto => formatter.pad("auto"),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.load, self.runtime, self.procs)
    }
}

/// A line of the log.
impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:.0} {}", self.case, self.throughput, self.final_procs)
    }
}

impl FromStr for Run {
    type Err = Box<dyn Error>;

    fn from_str(line: &str) -> Result<Self> {
        let parse = || {
            let mut words = line.splitn(4, ' ');
            let load = Load::named(words.next()?)?;
            let runtime = named([Runtime::Goro, Runtime::Go], words.next()?)?;
            let procs = words.next()?;
            let procs = procs.parse().ok().map(Procs::Fixed).or(named([Procs::Auto], procs))?;
            let [throughput, final_procs] = numbers(words.next()?).ok()?;
            Some(Self { case: Case { load, runtime, procs }, throughput, final_procs })
        };
        Ok(parse().ok_or(format!("{line:?} is not a run"))?)
    }
}
