//! Synchronisation that parks only the waiting goroutine, and works from plain threads too.

mod wait_group;

pub use wait_group::WaitGroup;
