//! What is fixed when the runtime starts, and the limits on it.

pub mod environment;

use std::io::{self, Write};
use std::time::Duration;

use crate::stack::{DEFAULT_LIMIT, SizeClass};
use environment::Invalid;

pub const MAX_PROCS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Settings {
    /// `None` follows the CPUs that the process may use.
    pub procs: Option<usize>,
    pub stack_class: SizeClass,
    pub time_slice: Duration,
    pub max_threads: usize,
    pub abort_on_panic: bool,
}

impl Settings {
    /// The defaults, changed by the environment. A variable with a bad value goes to `complain`,
    /// and changes nothing.
    pub fn from_environment(mut complain: impl FnMut(Invalid)) -> Self {
        let mut accept = |value: Result<_, _>| value.map_err(&mut complain).unwrap_or_default();
        let procs = accept(environment::procs());
        let stack_size = accept(environment::stack_size()).unwrap_or(DEFAULT_LIMIT);
        Self {
            procs,
            stack_class: SizeClass::for_limit(stack_size).expect("the parser checks the limit"),
            time_slice: Duration::from_millis(10),
            max_threads: 10_000,
            abort_on_panic: false,
        }
    }

    /// For a runtime that starts by itself. A library must not kill its host over a bad setting.
    pub fn implicit() -> Self {
        Self::from_environment(|invalid| {
            _ = writeln!(io::stderr(), "goro: {invalid}; using the default");
        })
    }
}
