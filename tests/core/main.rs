//! Goroutines, stacks, channels and settings, through the public interface.

#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod fixtures;

mod backtraces;
mod channels;
mod identity;
mod million;
mod panics;
mod run;
mod settings;
mod sleep;
mod spawn;
mod stacks;
mod wait_group;
mod yielding;
