//! The `false_alarms` example, with mimalloc.

#[path = "../../examples/false_alarms.rs"]
mod false_alarms;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    false_alarms::main();
}
