//! How often the thread-local guard ties goroutines of a server that holds nothing of a thread's.
//!
//!     cargo run --release --example false_alarms >/dev/null
//!
//! The server's log goes to stdout, and the figures to stderr. `tests/allocators` builds it with
//! mimalloc and jemalloc.

use std::collections::HashMap;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{io, thread};

use goro::chan::{self, Sender};
use goro::{go, runtime};
use regex::Regex;

const CONNECTIONS: usize = 200;
const BACK_ENDS: usize = 4;
const DURATION: Duration = Duration::from_millis(700);

static ROUTE: LazyLock<Regex> = LazyLock::new(|| Regex::new("^GET /([a-z]+)/([0-9]+)").unwrap());
static SERVED: AtomicU64 = AtomicU64::new(0);
static IS_OPEN: AtomicBool = AtomicBool::new(false);

type Query = (String, Sender<usize>);

/// Measures with a goroutine per request, and with one per connection.
pub fn main() {
    log::set_logger(&Logger).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let subscriber = tracing_subscriber::fmt().with_writer(io::sink).finish();
    tracing::subscriber::set_global_default(subscriber).unwrap();

    measure("per request", |back_end| {
        let back_end = back_end.clone();
        go!(move || handle(&back_end)).join().unwrap();
    });
    measure("per connection", handle);
}

fn measure(shape: &str, serve: fn(&Sender<Query>)) {
    let (back_end, queries) = chan::bounded::<Query>(64);
    let back_ends = [(); BACK_ENDS].map(|()| {
        let queries = queries.clone();
        go!(move || queries.iter().for_each(|(text, reply)| reply.send(text.len()).unwrap()))
    });
    IS_OPEN.store(true, Relaxed);
    let connections = [(); CONNECTIONS].map(|()| {
        let back_end = back_end.clone();
        go!(move || {
            while IS_OPEN.load(Relaxed) {
                serve(&back_end);
            }
        })
    });

    let (began, served_before) = (Instant::now(), SERVED.load(Relaxed));
    let mut samples = Vec::new();
    while began.elapsed() < DURATION {
        thread::sleep(Duration::from_millis(2));
        samples.push(runtime::stats());
    }
    let rate = (SERVED.load(Relaxed) - served_before) as f64 / began.elapsed().as_secs_f64();
    IS_OPEN.store(false, Relaxed);
    drop(back_end);
    connections.into_iter().chain(back_ends).for_each(|handle| handle.join().unwrap());

    let tied: usize = samples.iter().map(|stats| stats.tied_goroutines).sum();
    eprintln!(
        "a goroutine {shape:14} {:5.1} tied of {CONNECTIONS} requests, {:3} threads, {rate:7.0} requests/s",
        tied as f64 / samples.len() as f64,
        samples.iter().map(|stats| stats.threads).max().unwrap_or(0),
    );
}

/// Uses thread-locals between its waits, and holds none across them.
#[tracing::instrument(skip_all)]
fn handle(back_end: &Sender<Query>) {
    let id = rand::random::<u32>();
    let request = format!("GET /users/{id} HTTP/1.1\nHost: localhost\nAccept: */*");
    let route = ROUTE.captures(&request).unwrap();
    let user = query(back_end, format!("select {} from {}", &route[2], &route[1]));

    let headers: HashMap<_, _> = request.lines().filter_map(|line| line.split_once(": ")).collect();
    tracing::info!(user, host = headers["Host"], "found");
    let length = read_body(back_end);

    log::info!("{id} read {length} bytes");
    let stored = query(back_end, format!("insert {}", rand::random::<u64>()));
    println!("{id} 200 {stored}");
    SERVED.fetch_add(1, Relaxed);
}

/// Waits with a buffer that still holds whatever earlier calls left on the stack.
#[inline(never)]
fn read_body(back_end: &Sender<Query>) -> usize {
    let mut buffer = [MaybeUninit::<u8>::uninit(); 2048];
    black_box(&mut buffer);
    let length = query(back_end, "read".to_owned());
    black_box(&mut buffer)[..length].fill(MaybeUninit::new(0));
    length
}

fn query(back_end: &Sender<Query>, text: String) -> usize {
    let (reply, replies) = chan::bounded(1);
    back_end.send((text, reply)).unwrap();
    replies.recv().unwrap()
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        println!("{} {}", record.level(), record.args());
    }

    fn flush(&self) {}
}
