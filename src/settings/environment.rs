//! Settings from environment variables.
//!
//! Case and surrounding spaces do not matter. `Ok(None)` asks for the default, as does a variable
//! that is unset or empty.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::{env, fmt};

use super::{IoBackend, MAX_PROCS, Procs};
use crate::stack::MAX_LIMIT as MAX_STACK_SIZE;

mod diagnostics;
#[cfg(test)]
mod tests;

pub use diagnostics::{schedtrace, trace_file};

const PROCS: Variable =
    Variable { name: "GOMAXPROCS", accepts: "a whole number from 1 to 1024, or `auto`" };

const STACK_SIZE: Variable = Variable {
    name: "GORO_STACK_SIZE",
    accepts: "a size above 0 and at most 1 GiB, such as `1048576`, `512k` or `1.5 MiB`",
};

const IO: Variable = Variable { name: "GORO_IO", accepts: "`uring` or `epoll`" };

/// The number of processors that `GOMAXPROCS` asks for.
pub fn procs() -> Result<Option<Procs>, Invalid> {
    parse_procs(&PROCS.read()?)
}

/// The stack limit in bytes that `GORO_STACK_SIZE` asks for.
pub fn stack_size() -> Result<Option<usize>, Invalid> {
    parse_stack_size(&STACK_SIZE.read()?)
}

/// The back end that `GORO_IO` asks for.
pub fn io_backend() -> Result<Option<IoBackend>, Invalid> {
    let text = IO.read()?;
    match text.trim().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "uring" | "io_uring" => Ok(Some(IoBackend::Uring)),
        "epoll" => Ok(Some(IoBackend::Epoll)),
        _ => Err(IO.invalid(text)),
    }
}

/// Parses a value of `GOMAXPROCS`.
pub fn parse_procs(text: &str) -> Result<Option<Procs>, Invalid> {
    match text.trim().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "auto" => Ok(Some(Procs::Auto)),
        number => match number.parse() {
            Ok(count @ 1..=MAX_PROCS) => Ok(Some(Procs::Fixed(count))),
            _ => Err(PROCS.invalid(text)),
        },
    }
}

/// Parses a value of `GORO_STACK_SIZE`. Every unit is binary, so `1 MB` is `1 MiB`.
pub fn parse_stack_size(text: &str) -> Result<Option<usize>, Invalid> {
    match text.trim().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        size => match bytes(size) {
            Some(bytes @ 1..=MAX_STACK_SIZE) => Ok(Some(bytes)),
            _ => Err(STACK_SIZE.invalid(text)),
        },
    }
}

/// Converts a lower-case size to bytes, rounding up.
fn bytes(size: &str) -> Option<usize> {
    let (number, unit) = split_unit(size)?;
    let scale = match unit {
        // A fraction of a byte is surely a forgotten unit.
        "" | "b" => return number.parse().ok(),
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return None,
    };
    // Scaling by a power of two is exact, and the cast saturates.
    Some((number.parse::<f64>().ok()? * f64::from(scale)).ceil() as usize)
}

/// The number that `text` begins with, and the unit after it.
fn split_unit(text: &str) -> Option<(&str, &str)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((text.strip_suffix(unit)?, unit.trim_start()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Variable {
    name: &'static str,
    accepts: &'static str,
}

impl Variable {
    fn read(self) -> Result<String, Invalid> {
        self.decode(env::var_os(self.name))
    }

    fn decode(self, value: Option<OsString>) -> Result<String, Invalid> {
        let text = value.unwrap_or_default().into_string();
        text.map_err(|value| self.invalid(value))
    }

    fn invalid(self, value: impl AsRef<OsStr>) -> Invalid {
        Invalid { variable: self, value: value.as_ref().to_owned(), cause: None }
    }
}

/// An environment variable holds a value that it does not accept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    variable: Variable,
    value: OsString,
    /// What the system said about it.
    cause: Option<String>,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Variable { name, accepts } = self.variable;
        write!(f, "{name} is {:?}, but must be {accepts}", self.value)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl Error for Invalid {}
