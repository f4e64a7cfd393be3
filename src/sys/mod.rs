//! Linux calls, through nix and memmap2 where they have them.

pub mod cpus;
pub mod fatal;
pub mod memory;
pub mod signal;
