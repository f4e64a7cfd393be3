//! A million goroutines, all alive at once, pass a message down a chain.
//!
//!     cargo run --release --example million -- [COUNT] [--pack]
//!
//! Each takes about 5 KB, so a million need 5 GB. With `--pack`, which is implied above two million,
//! waiting goroutines are packed into about 1.2 KB each, and ten million need 13 GB.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs};

use goro::chan::{self, Receiver, Sender};
use goro::runtime::{self, Config};
use goro::sync::WaitGroup;

/// How many goroutines make one step of progress.
const BATCH: usize = 10_000;
const MOST_UNPACKED: usize = 2_000_000;
/// With less memory than this left, it gives up before the system does.
const RESERVE: usize = 256 << 20;

/// The message. Each goroutine signs it with an address on its own stack.
type Signatures = Vec<usize>;

fn main() -> ExitCode {
    match parse(env::args_os().skip(1).collect()) {
        Ok((count, packs)) => {
            if packs {
                // SAFETY: no goroutine here lends its stack. Their signatures are only numbers.
                let config = unsafe { Config::new().pack_when_idle() };
                config.install().unwrap_or_else(|error| give_up(&error.to_string()));
            }
            goro::run(|| demonstrate(count));
            ExitCode::SUCCESS
        }
        Err(problem) => {
            eprintln!("million: {problem}\nusage: million [COUNT] [--pack]");
            ExitCode::from(2)
        }
    }
}

fn give_up(reason: &str) -> ! {
    eprintln!("million: {reason}");
    process::exit(1)
}

fn demonstrate(count: usize) {
    let memory_before = memory_in_use();
    let began = Instant::now();
    let (first, last) = start_chain(count);
    let time_to_start = began.elapsed();

    // All have run, and none can get past its `recv` before the message is sent. Add one for us.
    assert_eq!(runtime::num_goroutines(), count + 1, "all should be alive");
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
            if bytes_in("/proc/meminfo", &["MemAvailable:"]) < RESERVE {
                give_up(&format!("memory is running out after {position} goroutines"));
            }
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
    bytes_in("/proc/self/status", &["VmRSS:", "VmPTE:"])
}

/// The sum of these fields of a file that gives them in KiB.
fn bytes_in(path: &str, fields: &[&str]) -> usize {
    let text = fs::read_to_string(path).expect("/proc should be mounted");
    let kib = |line: &str| {
        let value = fields.iter().find_map(|field| line.strip_prefix(field))?;
        value.trim_end_matches("kB").trim().parse::<usize>().ok()
    };
    text.lines().filter_map(kib).sum::<usize>() * 1024
}

/// Returns the count, and whether to pack.
fn parse(arguments: Vec<OsString>) -> Result<(usize, bool), String> {
    let (flags, rest): (Vec<_>, Vec<_>) = arguments.into_iter().partition(|it| it == "--pack");
    let count = match &rest[..] {
        [] => 1_000_000,
        [text] => (text.to_string_lossy().parse().map(NonZeroUsize::get))
            .map_err(|_| format!("COUNT is {text:?}, but must be a whole number above 0"))?,
        _ => return Err("too many arguments".to_owned()),
    };
    Ok((count, !flags.is_empty() || count > MOST_UNPACKED))
}
