//! Configuration and statistics.

pub mod environment;
