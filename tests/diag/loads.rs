//! Goroutines that put the scheduler in a known state.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, thread};

use goro::runtime::{self, Stats};
use goro::{Builder, JoinHandle};

/// Far beyond any need. It only gives a hang a better message.
const PATIENCE: Duration = Duration::from_secs(60);

/// For plain threads. Returns the snapshot that met `condition`.
#[track_caller]
pub fn stats_when(mut condition: impl FnMut(&Stats) -> bool) -> Stats {
    let began = Instant::now();
    loop {
        let stats = runtime::stats();
        if condition(&stats) {
            return stats;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting at {stats:?}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Goroutines named "hog" that compute, and never call the runtime, until this is dropped.
pub struct Hogs {
    are_done: Arc<AtomicBool>,
    handles: Vec<JoinHandle<()>>,
}

impl Hogs {
    pub fn start(count: usize) -> Self {
        let are_done = Arc::new(AtomicBool::new(false));
        let start = |_| {
            let is_done = Arc::clone(&are_done);
            Builder::new().name("hog").spawn(move || spin_until(&is_done)).unwrap()
        };
        Self { handles: (0..count).map(start).collect(), are_done }
    }
}

impl Drop for Hogs {
    fn drop(&mut self) {
        self.are_done.store(true, Relaxed);
        self.handles.drain(..).for_each(|hog| hog.join().unwrap());
    }
}

pub fn spin_until(flag: &AtomicBool) {
    while !flag.load(Relaxed) {
        hint::spin_loop();
    }
}

/// With two processors and a long slice, makes one steal a goroutine from the other.
pub fn force_steal() {
    let steals = runtime::stats().steals;
    // A parent that is descheduled may be taken for a blocked one, and lose its whole queue.
    while runtime::stats().steals == steals {
        goro::run(|| {
            let has_run = AtomicBool::new(false);
            goro::scope(|scope| {
                scope.spawn(|| has_run.store(true, Relaxed));
                spin_until(&has_run);
            });
        });
    }
}
