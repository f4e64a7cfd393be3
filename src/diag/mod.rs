//! Seeing inside a running program. None of this costs anything until it is used.

mod dump;
mod goroutines;
mod json;
pub(crate) mod last_words;
mod noise;
pub mod profile;
mod server;
mod symbols;

pub use dump::dump;
pub use server::{Server, serve};

/// Sets up what needs no call from the program.
pub(crate) fn start() {
    last_words::watch_for_quit();
}
