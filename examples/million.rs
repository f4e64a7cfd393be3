//! A million goroutines, all alive at once, pass a message down a chain.
//!
//!     cargo run --release --example million [COUNT]
//!
//! Each takes about 5 KB, so a million need 5 GB.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use goro::chan::{self, Receiver, Sender};
use goro::sync::WaitGroup;

/// How many goroutines make one step of progress.
const BATCH: usize = 10_000;

/// The message. Each goroutine signs it with an address on its own stack.
type Signatures = Vec<usize>;

fn main() -> ExitCode {
    match parse_count(&env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(count) => {
            goro::run(|| demonstrate(count));
            ExitCode::SUCCESS
        }
        Err(problem) => {
            eprintln!("million: {problem}\nusage: million [COUNT]");
            ExitCode::from(2)
        }
    }
}

fn demonstrate(count: usize) {
    let memory_before = memory_in_use();
    let began = Instant::now();
    let (first, last) = start_chain(count);
    let time_to_start = began.elapsed();

    // All have run, and none can get past its `recv` before the message is sent. Add one for us.
    assert_eq!(goro::runtime::num_goroutines(), count + 1, "all should be alive");
    let memory = memory_in_use().saturating_sub(memory_before);

    let began = Instant::now();
    first.send(Signatures::with_capacity(count)).unwrap();
    let mut signatures = last.recv().unwrap();
    let time_to_relay = began.elapsed();

    signatures.sort_unstable();
    signatures.dedup();
    assert_eq!(signatures.len(), count, "each should have signed from a stack of its own");

    println!("{count} goroutines were alive at once, each on its own stack, and all relayed.");
    print_time("start", time_to_start, count);
    print_time("relay", time_to_relay, count);
    println!("memory {:8.1} MB {:7} bytes per goroutine", memory as f64 / 1e6, memory / count);
}

/// Returns the two ends of a chain of `count` goroutines, once all of them have run.
fn start_chain(count: usize) -> (Sender<Signatures>, Receiver<Signatures>) {
    let started = WaitGroup::new();
    let (first, mut last) = chan::bounded::<Signatures>(0);
    for position in 1..=count {
        let (right, next) = chan::bounded(0);
        let left = std::mem::replace(&mut last, next);
        let arrival = started.clone();
        started.add(1);
        goro::go!(move || {
            arrival.done();
            let mut signatures = left.recv().unwrap();
            let on_my_stack = 0u8;
            signatures.push((&raw const on_my_stack).addr());
            if ends_batch(position, count) {
                show_progress("relaying", position, count);
            }
            right.send(signatures).unwrap();
        });
        if ends_batch(position, count) {
            started.wait();
            show_progress("starting", position, count);
        }
    }
    (first, last)
}

fn ends_batch(position: usize, count: usize) -> bool {
    position.is_multiple_of(BATCH) || position == count
}

fn show_progress(phase: &str, done: usize, count: usize) {
    const CLEAR_LINE: &str = "\r\x1b[K";
    if io::stderr().is_terminal() {
        eprint!("{CLEAR_LINE}");
        if done < count {
            eprint!("{phase}: {done} of {count}");
        }
    }
}

fn print_time(phase: &str, time: Duration, count: usize) {
    let each = time.as_nanos() / count as u128;
    println!("{phase:6} {:8.1} ms {each:7} ns per goroutine", time.as_secs_f64() * 1e3);
}

/// Resident memory and page tables, in bytes.
fn memory_in_use() -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("/proc should be mounted");
    let kib = |line: &str| {
        let value = line.strip_prefix("VmRSS:").or(line.strip_prefix("VmPTE:"))?;
        value.trim_end_matches("kB").trim().parse::<usize>().ok()
    };
    status.lines().filter_map(kib).sum::<usize>() * 1024
}

fn parse_count(arguments: &[std::ffi::OsString]) -> Result<usize, String> {
    match arguments {
        [] => Ok(1_000_000),
        [text] => (text.to_string_lossy().parse().map(NonZeroUsize::get))
            .map_err(|_| format!("COUNT is {text:?}, but must be a whole number above 0")),
        _ => Err("too many arguments".to_owned()),
    }
}
