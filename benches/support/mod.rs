//! Timing inside a goroutine.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};

/// Ends each benchmark's name, so that the two switches' results sort next to each other.
const SWITCH: &str = if cfg!(feature = "asm-switch") { "asm" } else { "corosensei" };

/// Benchmarks `measure`, which does as many operations as it is told and returns the time they took.
pub fn bench(criterion: &mut Criterion, name: &str, measure: impl Fn(u64) -> Duration + Sync) {
    criterion.benchmark_group(name).bench_function(
        BenchmarkId::from_parameter(SWITCH),
        |bencher| {
            bencher.iter_custom(|operations| goro::run(|| measure(operations)));
        },
    );
}

pub fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// Times `parts` goroutines, which are each told their share of `operations`.
pub fn time_shared(
    operations: u64,
    parts: u64,
    work: impl FnOnce(u64) + Clone + Send + 'static,
) -> Duration {
    let group = goro::sync::WaitGroup::new();
    time(|| {
        for part in 0..parts {
            let work = work.clone();
            group.go(move || work((operations + part) / parts));
        }
        group.wait();
    })
}
