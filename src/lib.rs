//! Go's goroutines for Rust.

mod runtime;
mod stack;
mod switch;
mod sys;
