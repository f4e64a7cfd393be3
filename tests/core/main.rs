//! Goroutines, stacks, scheduling and channels, through the public interface.

#[path = "../support/mod.rs"]
mod support;

#[test]
fn a_goroutine_returns_its_result() {
    support::on_each_procs(|| assert_eq!(goro::go!(|| 7).join().unwrap(), 7));
}
