//! A bounded pool of workers that counts the log lines on stdin by level.
//!
//!     printf 'INFO up\nERROR disk full\nINFO down\n' | cargo run --example log_pool
//!
//! However long the input is, only a few lines are in memory. A line without a level stops
//! everything, also a read that is waiting for input, and so does Ctrl-C.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;

use goro::chan::{self, Receiver};
use goro::context::Context;
use goro::signal::{self, Signal};
use goro::sync::{ErrGroup, Mutex};

const WORKERS: usize = 4;
/// How many lines the reader may be ahead of the workers.
const BACKLOG: usize = 64;
const LEVELS: [&str; 5] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR"];

type Counts = BTreeMap<&'static str, u64>;
type Failure = Box<dyn Error + Send + Sync>;

fn main() -> ExitCode {
    match goro::run(count_levels) {
        Ok(counts) => {
            counts.iter().for_each(|(level, count)| println!("{level:<5} {count}"));
            ExitCode::SUCCESS
        }
        Err(failure) => {
            eprintln!("log_pool: {failure}");
            ExitCode::FAILURE
        }
    }
}

fn count_levels() -> Result<Counts, Failure> {
    let ctx = signal::notify_context(&Context::background(), &[Signal::SIGINT])?;
    let counts = Mutex::new(Counts::new());
    let (sender, lines) = chan::bounded(BACKLOG);
    let result = ErrGroup::with_context(&ctx).run(|group| {
        for _ in 0..WORKERS {
            group.go(|| work(&lines, &counts));
        }
        for (line, number) in goro::io::stdin().lines().zip(1..) {
            group.context().send(&sender, (number, line?))?;
        }
        // The workers end when the sender is gone, however this closure is left.
        drop(sender);
        Ok(())
    });
    result.map_err(|failure| ctx.cause().map_or(failure, Into::into))?;
    Ok(counts.into_inner())
}

fn work(lines: &Receiver<(u64, String)>, counts: &Mutex<Counts>) -> Result<(), Failure> {
    for (number, line) in lines.iter().filter(|(_, line)| !line.trim().is_empty()) {
        let level =
            level_of(&line).ok_or_else(|| format!("line {number} has no level: {line:?}"))?;
        *counts.lock().entry(level).or_default() += 1;
    }
    Ok(())
}

fn level_of(line: &str) -> Option<&'static str> {
    let mut words = line.split(|letter: char| !letter.is_ascii_alphabetic());
    words.find_map(|word| LEVELS.into_iter().find(|&level| level == word))
}
