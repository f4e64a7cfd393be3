//! Building blocks that never allocate, so that the monitor and signal handlers can use them.

pub mod list;
pub mod parker;
pub mod spin;
