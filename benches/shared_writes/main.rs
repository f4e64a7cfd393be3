//! Counts the writes that each operation makes to memory which all processors share.
//!
//!     cargo bench --bench shared_writes
//!
//! Such writes cost little on two cores and everything on 64, so counting them shows what timing
//! on a small machine cannot. All that the runtime shares is static data, or behind a lock or an
//! index that is.
//!
//! Run it on an idle machine, with no more processors than cores. Otherwise many writes go unseen,
//! as the control row then shows.

#[cfg(target_arch = "x86_64")]
mod operations;
#[cfg(target_arch = "x86_64")]
mod trap;

#[cfg(not(target_arch = "x86_64"))]
fn main() {
    eprintln!("counting writes needs x86's single-step flag");
}

#[cfg(target_arch = "x86_64")]
fn main() {
    use goro::sync::WaitGroup;

    /// For each processor.
    const COUNT: u64 = 200_000;
    const WRITERS_SHOWN: usize = 3;

    let procs = goro::runtime::procs() as u64;
    let keep_all_busy = |operation: fn(u64)| {
        let group = WaitGroup::new();
        (0..procs).for_each(|_| drop(group.go(move || operation(COUNT))));
        group.wait();
    };
    let trap = trap::Trap::install();
    println!("| Operation | Shared writes per 1,000, on {procs} Ps | Most by |\n|---|--:|---|");
    for (name, operation) in operations::ALL {
        // Fills the pools and starts the threads.
        keep_all_busy(operation);
        let writers = trap.count(|| keep_all_busy(operation));
        let rate = |writes: u64| 1000.0 * writes as f64 / (procs * COUNT) as f64;
        let most = writers.iter().take(WRITERS_SHOWN);
        let most: Vec<_> =
            most.map(|(by, writes)| format!("`{by}` {:.2}", rate(*writes))).collect();
        let total = rate(writers.iter().map(|(_, writes)| writes).sum());
        println!("| {name} | {total:.2} | {} |", most.join(", "));
    }
}
