//! Dumps, deadlocks, statistics, profiles, traces and the debug server.

#[path = "../support/mod.rs"]
mod support;
