//! Preemption inside jemalloc.


#[path = "../preempt/allocator.rs"]
mod allocator;
#[path = "../preempt/load.rs"]
mod load;
#[path = "../support/mod.rs"]
mod support;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
