//! Dumps, deadlocks, statistics, profiles, traces and the debug server.

#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod clock;
mod deadlocks;
mod dumps;
mod janitor;
mod loads;
mod profiles;
mod quit;
mod schedtrace;
mod server;
mod stats;
mod trace;
