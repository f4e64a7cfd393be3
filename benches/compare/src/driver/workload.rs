//! The workloads and their sizes: the rows of the table.
//!
//! To add one, add an entry here, and to each of its runtimes a function and its line in `main`.

use crate::load::Load;
use crate::runtime::Runtime::{self, Go, May, Threads, Tokio};

pub struct Workload {
    pub name: &'static str,
    /// The size at scale 1. The runtimes' functions name what it counts.
    size: u64,
    /// The unit of each figure that a run prints.
    pub units: &'static [&'static str],
    peers: &'static [Runtime],
    /// Peers that are so far behind that more than one sample would only cost time.
    sampled_once: &'static [Runtime],
    warms_up: bool,
    /// Whether it also runs on many more Ps than there are cores, unless `--procs` is given.
    pub is_crowded: bool,
    /// Whether it measures the scheduler, channels or locks, and so counts toward the mean.
    pub is_scored: bool,
    /// A workload in a group runs only when it or the group is named.
    pub group: Option<&'static str>,
    /// What the driver sends, if the runtime is a server.
    pub load: Option<Load>,
}

const PER_REQUEST: &[&str] = &["server CPU ns per request", "µs at p99"];
const WEB: &[&str] = &["server CPU ns per request", "elapsed ns per request"];
const WITH_FLOOR: &[Runtime] = &[Go, Tokio, May, Threads];

pub const WORKLOADS: &[Workload] = &[
    Workload::new("spawn", 1_000_000, &["ns per goroutine"]).also_crowded(),
    Workload::new("skynet", 1_000_000, &["ms"]),
    Workload::new("yield", 2_000_000, &["ns per yield"]).also_crowded(),
    Workload::new("ping-pong", 500_000, &["ns per round trip"]),
    Workload::new("mpmc", 2_000_000, &["ns per message"]).also_crowded(),
    Workload::new("select", 2_000_000, &["ns per message"]),
    // may cannot have this many coroutines.
    Workload::new("timers", 100_000, &["CPU ns per sleep"]).against(&[Go, Tokio]),
    Workload::new("mutex", 3_000_000, &["ns per lock and unlock"]).also_crowded(),
    Workload::new("million", 1_000_000, &["ms", "bytes per parked goroutine"]).cold(),
    Workload::new("hog", 1_000, &["ms late at p99"]).sampled_once_on(&[Tokio, May]),
    Workload::new("blocking", 200, &["ms"]).sampled_once_on(&[Tokio, May]),
    Workload::new("blocking-announced", 200, &["ms"]).against(&[Go, Tokio]),
    Workload::new("join", 300_000, &["ns per goroutine"]).sampled_once_on(&[May]),
    Workload::new("timeout", 300_000, &["ns per round trip"]),
    Workload::new("thread-ping-pong", 4_000, &["ns per round trip"]),
    Workload::flow("pipeline", 10_000, &["ns per item"]),
    Workload::flow("pipeline-short", 70_000, &["ns per item"]).also_crowded(),
    Workload::flow("pipeline-unbuffered", 30_000, &["ns per item"]),
    Workload::flow("fan", 70_000, &["ns per item"]).also_crowded(),
    Workload::flow("scatter", 4_000, &["ns per item"]),
    Workload::flow("workers", 8_000, &["ns per item"]),
    Workload::flow("workers-short", 120_000, &["ns per item"]),
    Workload::flow("per-item", 8_000, &["ns per item"]),
    Workload::flow("per-item-short", 100_000, &["ns per item"]),
    Workload::flow("fork-join", 80_000, &["ns per leaf"])
        .against(&[Go, Tokio, Threads])
        .also_crowded(),
    Workload::flow("bursts", 30, &["ns per burst"]),
    Workload::flow("broadcast", 50, &["ns per delivery"]),
    Workload::flow("requests", 150_000, &["ns per request"]).also_crowded(),
    Workload::flow("large", 800_000, &["ns per message"]),
    Workload::flow("from-thread", 400_000, &["ns per message"]),
    Workload::flow("to-future", 400_000, &["ns per message"]),
    Workload::flow("one-lock", 600_000, &["ns per update"]),
    Workload::flow("shards", 600_000, &["ns per update"]),
    Workload::new("pread", 500_000, &["ns per read"])
        .about_io()
        .against(WITH_FLOOR)
        .sampled_once_on(&[Tokio]),
    Workload::new("echo-1", 15_000, PER_REQUEST).under(Load::Echo(1)).against(WITH_FLOOR),
    Workload::new("echo-64", 100_000, PER_REQUEST).under(Load::Echo(64)).against(WITH_FLOOR),
    Workload::new("echo-1000", 100_000, PER_REQUEST).under(Load::Echo(1000)).against(WITH_FLOOR),
    Workload::new("bulk", 15_000, &["server CPU ns per 64 KiB", "µs at p99"]).under(Load::Bulk),
    Workload::new("udp", 100_000, PER_REQUEST).under(Load::Udp),
    Workload::new("churn", 15_000, &["server CPU ns per connection"]).under(Load::Churn),
    Workload::new("http", 1_000, &["server CPU ns per request"]).under(Load::Http),
    Workload::new("web", 2_000, WEB).under(Load::Web).against(&[Go, Tokio]),
    Workload::new("web-h2", 100_000, WEB).under(Load::WebH2).against(&[Go, Tokio]),
    Workload::new("connections", 15_000, &["bytes per idle connection"]).under(Load::Idle),
    // With Go, this would compare compilers.
    Workload::new("compute", 50_000, &["ms"]).against(&[Tokio, May, Threads]),
    Workload::sync("mutex-tight", 2_000_000),
    Workload::sync("mutex-work", 200_000),
    Workload::sync("mutex-yield", 200_000),
    Workload::sync("rwlock-read", 2_000_000),
    Workload::sync("rwlock-write", 2_000_000),
    Workload::sync("rwlock-mixed", 2_000_000),
    Workload::sync("rwlock-yield", 200_000),
    Workload::sync("condvar", 300_000),
    Workload::sync("once", 2_000_000),
    Workload::sync("once-lock", 2_000_000),
    Workload::sync("barrier", 300_000),
    Workload::sync("semaphore", 1_000_000),
    Workload::sync("semaphore-yield", 200_000),
    Workload::sync("wait-group", 2_000_000),
    Workload::sync("wait-group-wait", 300_000),
    Workload::context("with-cancel", 500_000, UNDER_EACH_PARENT),
    Workload::context("with-timeout", 300_000, UNDER_EACH_PARENT),
    Workload::context("with-timeout-watched", 200_000, UNDER_EACH_PARENT),
    Workload::context("is-done", 10_000_000, &["ns with a deadline"]),
    Workload::context("cancel-many", 50_000, &["ns per child", "ns per waiter"]),
];

const UNDER_EACH_PARENT: &[&str] = &["ns from background", "ns from a parent", "ns among 100"];

impl Workload {
    const fn new(name: &'static str, size: u64, units: &'static [&'static str]) -> Self {
        Self {
            name,
            size,
            units,
            peers: &[Go, Tokio, May],
            sampled_once: &[],
            warms_up: true,
            is_crowded: false,
            is_scored: true,
            group: None,
            load: None,
        }
    }

    /// may has neither bounded channels nor room for many coroutines, which these are about.
    const fn flow(name: &'static str, size: u64, units: &'static [&'static str]) -> Self {
        Self::new(name, size, units).against(&[Go, Tokio])
    }

    /// One of the `sync` primitives, timed for each of `CROWDS`.
    const fn sync(name: &'static str, size: u64) -> Self {
        let units = &["ns alone", "ns among 2", "ns among 100", "ns among 10,000"];
        Self { group: Some("sync"), ..Self::new(name, size, units).against(&[Go]) }
    }

    const fn context(name: &'static str, size: u64, units: &'static [&'static str]) -> Self {
        Self {
            group: Some("context"),
            is_scored: false,
            ..Self::new(name, size, units).against(&[Go])
        }
    }

    const fn against(self, peers: &'static [Runtime]) -> Self {
        Self { peers, ..self }
    }

    const fn under(self, load: Load) -> Self {
        Self { load: Some(load), group: Some("servers"), ..self.about_io() }
    }

    const fn about_io(self) -> Self {
        Self { is_scored: false, ..self }
    }

    const fn also_crowded(self) -> Self {
        Self { is_crowded: true, ..self }
    }

    const fn sampled_once_on(self, sampled_once: &'static [Runtime]) -> Self {
        Self { sampled_once, ..self }
    }

    /// Skips the in-process warm-up, whose leftover memory would be reused and not counted.
    const fn cold(self) -> Self {
        Self { warms_up: false, ..self }
    }

    pub fn runs_on(&self, runtime: Runtime) -> bool {
        runtime.is_goro() || self.peers.contains(&runtime)
    }

    pub fn is_sampled_once_on(&self, runtime: Runtime) -> bool {
        self.sampled_once.contains(&runtime)
    }

    pub fn size(&self, scale: f64) -> u64 {
        ((self.size as f64 * scale).round() as u64).max(1)
    }

    pub fn warm_up_size(&self, scale: f64) -> Option<u64> {
        self.warms_up.then(|| self.size(scale / 10.0))
    }
}
