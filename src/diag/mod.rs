//! Seeing inside a running program. None of this costs anything until it is used.

mod dump;
mod goroutines;
#[allow(dead_code)]
mod json;
pub(crate) mod last_words;
mod noise;
#[allow(dead_code)]
pub mod profile;
mod symbols;

pub use dump::dump;

/// Sets up what needs no call from the program.
pub(crate) fn start() {
    last_words::watch_for_quit();
}
