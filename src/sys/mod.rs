//! Linux calls.

pub mod cpus;
