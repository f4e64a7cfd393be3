//! Preemption and the thread-local guard, with jemalloc.

#[path = "../preempt/allocator.rs"]
mod allocator;
#[path = "../thread_locals/fixtures.rs"]
mod fixtures;
#[path = "../preempt/load.rs"]
mod load;
#[path = "../thread_locals/mere_use.rs"]
mod mere_use;
#[path = "../support/mod.rs"]
mod support;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
