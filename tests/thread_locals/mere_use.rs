//! Using a thread-local between waits ties no goroutine. Also run under other allocators.

use std::collections::HashMap;
use std::hint::black_box;
use std::io;
use std::sync::LazyLock;

use regex::Regex;

use crate::fixtures::Mover;
use crate::support::on_each_procs;

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }
    fn log(&self, record: &log::Record<'_>) {
        eprintln!("{}", record.args());
    }
    fn flush(&self) {}
}

#[test]
fn goroutines_that_merely_use_thread_locals_move() {
    static DIGITS: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").unwrap());
    let uses: [(&str, fn()); 7] = [
        ("allocation", || drop(black_box(vec![0u8; 100]))),
        ("println", || println!("{}", black_box(1))),
        ("HashMap", || drop(black_box(HashMap::from([(1, 2)])))),
        ("regex", || assert!(DIGITS.is_match("goro 1"))),
        ("log", || log::info!("{}", black_box(1))),
        ("tracing", || tracing::info_span!("span").in_scope(|| tracing::info!("event"))),
        ("rand::random", || _ = black_box(rand::random::<u64>())),
    ];
    on_each_procs(|| {
        log::set_logger(&Logger).unwrap();
        log::set_max_level(log::LevelFilter::Info);
        let subscriber = tracing_subscriber::fmt().with_writer(io::sink).finish();
        tracing::subscriber::set_global_default(subscriber).unwrap();
        for (name, step) in uses {
            let user = move || Mover::new().assert_moves(5, black_box(step));
            goro::Builder::new().name(name).spawn(user).unwrap().join().unwrap();
        }
    });
}
