//! What the process holds, and waiting for it to be given back.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, fs, thread};

use goro::runtime;

use crate::lanes::{LANES, MOST_PROCS};
use crate::process::memory_in_use;

/// For what is bounded but not made at once: symbols, and the records of threads.
const HEAP_ALLOWANCE: usize = 16 << 20;
/// The same, and what the allocator keeps.
const RESIDENT_ALLOWANCE: usize = 50 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

static HEAP: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Debug)]
pub struct Resources {
    goroutines: usize,
    /// Those that run goroutines.
    machines: usize,
    other_threads: usize,
    /// Less the next two, which are opened when first needed and kept for reuse.
    descriptors: usize,
    /// One for each processor.
    rings: usize,
    /// One for each plain thread that waits for I/O at the same time, and two of the runtime's.
    bells: usize,
    heap: usize,
    resident: usize,
}

impl Resources {
    fn now() -> Self {
        let list = |directory| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        let targets: Vec<_> = list("/proc/self/fd").flat_map(fs::read_link).collect();
        let count = |kind| targets.iter().filter(|it| it.to_string_lossy().contains(kind)).count();
        let (rings, bells) = (count("io_uring"), count("eventfd"));
        let names = list("/proc/self/task").flat_map(|task| fs::read_to_string(task.join("comm")));
        let is_other =
            |name: &String| !name.starts_with("goro-machine") && !name.starts_with("iou-");
        Self {
            goroutines: runtime::num_goroutines(),
            machines: runtime::stats().threads,
            other_threads: names.filter(is_other).count(),
            descriptors: targets.len() - rings - bells,
            rings,
            bells,
            heap: HEAP.load(Relaxed),
            resident: memory_in_use(),
        }
    }

    pub fn at_rest() -> Self {
        Self::once(|now| now.goroutines == 0, "no goroutines")
    }

    pub fn assert_regained(&self) {
        runtime::set_procs(1);
        // A sanitizer keeps freed memory, to catch later uses.
        let is_sanitized = env::var_os("ASAN_OPTIONS").is_some();
        let is_regained = |now: &Self| {
            now.goroutines == 0
                && now.machines <= crate::THREADS / 2
                && now.other_threads <= self.other_threads
                && now.descriptors <= self.descriptors
                && now.rings <= MOST_PROCS
                && now.bells <= LANES + 2
                && now.heap <= self.heap + HEAP_ALLOWANCE
                && (now.resident <= self.resident + RESIDENT_ALLOWANCE || is_sanitized)
        };
        println!("from {self:?}\nto {:?}", Self::once(is_regained, &format!("{self:?}")));
    }

    fn once(condition: impl Fn(&Self) -> bool, expected: &str) -> Self {
        for _ in 0..PATIENCE.as_millis() / POLL.as_millis() {
            match Self::now() {
                now if condition(&now) => return now,
                _ => thread::sleep(POLL),
            }
        }
        panic!("expected {expected}, but there is still {:?}", Self::now());
    }
}
