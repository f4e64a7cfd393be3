//! Timers and tickers, as in Go's `time` package.

mod after_func;

pub use after_func::{AfterFunc, after_func};
