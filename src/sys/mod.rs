//! Linux calls, through nix and memmap2 where they have them.

pub mod backoff;
pub mod barrier;
pub mod bell;
#[path = "../../arch/clean_call.rs"]
pub mod clean_call;
pub mod clock;
pub mod cpu_alarm;
pub mod cpus;
pub mod descriptor;
pub mod fatal;
pub mod futex;
pub mod memory;
pub mod observe;
pub mod own;
pub mod placement;
pub mod prefetch;
pub mod random;
pub mod sanitizer;
pub mod signal;
pub mod sync;
pub mod tasks;
pub mod thread;
pub mod tls;
pub mod topology;
