//! Selects, timers and futures, through the public interface.

#[path = "../core/fixtures.rs"]
#[allow(dead_code, reason = "this binary uses a part")]
mod fixtures;
#[path = "../support/mod.rs"]
mod support;

mod futures;
mod lazy_send;
mod list;
mod memory;
mod model;
mod races;
mod syntax;
mod timers;
mod with_tokio;
