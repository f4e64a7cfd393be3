//! Contexts, scopes, growing stacks and signals, through the public interface.

#[path = "../core/fixtures.rs"]
#[allow(dead_code, reason = "this binary uses a part")]
mod fixtures;
#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod ambient;
mod embedding;
mod endings;
mod err_group;
mod grow_stack;
mod lifetimes;
mod scope;
mod signals;
mod values;
mod waits;
