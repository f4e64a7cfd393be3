//! The `false_alarms` example, with jemalloc.

#[path = "../../examples/false_alarms.rs"]
mod false_alarms;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() {
    false_alarms::main();
}
