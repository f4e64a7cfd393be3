//! Ordinary Rust stays right when goroutines change threads, and they still change threads.

#[path = "../support/mod.rs"]
mod support;

mod fixtures;

mod balance;
mod borrows;
mod clones;
mod flags;
mod goroutine_locals;
mod mere_use;
mod progress;
#[cfg(feature = "tracing")]
mod spans;
mod stdio;
mod threads;
mod unwinding;
