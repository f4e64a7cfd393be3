//! Running one load in this process. `loads.go` does the same in Go.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, process, thread};

use crossbeam_utils::CachePadded;
use goro::runtime::{self, Config};

use crate::case::Load;
use crate::cipher::Cipher;
use crate::measuring::{Result, numbers};
use crate::proxy;

/// Workers or clients. Enough that no number of processors in the sweep runs out of them.
const GOROUTINES_PER_CORE: usize = 32;
/// Then computing takes about as long as the rest of a request.
const BLOCKS_PER_REQUEST: usize = 8;
/// Mostly over before a runtime can hand the processor to another thread.
const BLOCKING_CALL: Duration = Duration::from_micros(20);

/// One block or request, with its check.
pub type Step = Box<dyn FnMut() -> io::Result<()> + Send>;

pub fn run(order: &str) -> Result<()> {
    let (name, rest) = order.split_once(' ').unwrap_or_default();
    let load = Load::named(name).ok_or("no such load")?;
    let [cores, warm_up, millis] = numbers(rest)?;
    Config::new().install()?;
    let counts: Vec<_> =
        steps(load, cores as usize * GOROUTINES_PER_CORE)?.into_iter().map(count).collect();
    let total_after = |millis: f64| {
        thread::sleep(Duration::from_millis(millis as u64));
        (counts.iter().map(|count| count.load(Relaxed)).sum::<u64>(), Instant::now())
    };
    let (before, began) = total_after(warm_up);
    let (after, ended) = total_after(millis);
    println!("{} {}", (after - before) as f64 / (ended - began).as_secs_f64(), runtime::procs());
    Ok(())
}

fn steps(load: Load, goroutines: usize) -> io::Result<Vec<Step>> {
    let proxy = match load {
        Load::Io => proxy::start(0)?,
        Load::Mix => proxy::start(BLOCKS_PER_REQUEST)?,
        Load::Cpu | Load::Blocking => return Ok((0..goroutines).map(|_| worker(load)).collect()),
    };
    (0..goroutines).map(|_| proxy::client(proxy)).collect()
}

fn worker(load: Load) -> Step {
    let mut cipher = Cipher::new();
    Box::new(move || {
        if load == Load::Blocking {
            // Stands for waiting for the next job.
            goro::yield_now();
            // As a library would, it tells the runtime nothing.
            thread::sleep(BLOCKING_CALL);
        }
        cipher.do_block()
    })
}

/// Repeats the step in a goroutine, and returns how often it has been done so far.
fn count(mut step: Step) -> &'static AtomicU64 {
    let count: &CachePadded<AtomicU64> = Box::leak(Box::default());
    keep_doing(move || step().map(|()| _ = count.fetch_add(1, Relaxed)));
    count
}

/// Repeats the step in a goroutine until the process ends, which it does on an error.
pub fn keep_doing(mut step: impl FnMut() -> io::Result<()> + Send + 'static) {
    goro::go!(move || {
        loop {
            if let Err(error) = step() {
                eprintln!("{error}");
                process::exit(1);
            }
        }
    });
}
