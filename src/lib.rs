//! Go's goroutines for Rust.

mod stack;
mod switch;
mod sys;
