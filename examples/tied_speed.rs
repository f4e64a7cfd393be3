//! What being tied to a thread, and carrying `tracing` spans, cost a goroutine.
//!
//!     GOMAXPROCS=2 cargo run --release --example tied_speed

use std::hint::black_box;
use std::time::Instant;

use goro::{chan, go};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tracing::{Span, info_span};

const MESSAGES: u32 = 500_000;
const ROUNDS: usize = 5;

fn main() {
    println!("{:40} {:>8} {:>8}", "median ns", "own rng", "rng()");
    compare("message, rendezvous", |rng| produce(rng, 0));
    compare("message, capacity 128", |rng| produce(rng, 128));
    compare("small job, 8 workers with an rng each", |rng| compute(rng, SMALL_JOB));
    compare("large job, 8 workers with an rng each", |rng| compute(rng, 10 * SMALL_JOB));
    compare("small job, 8 workers fed by one rng", feed);

    let time_yields = |label: &str, span: fn() -> Span| {
        println!("{label:40} {:8.1}", median((0..ROUNDS).map(|_| yield_in(span)).collect()));
    };
    time_yields("yield, no subscriber", || info_span!("span"));
    tracing::subscriber::set_global_default(tracing_subscriber::fmt().finish()).unwrap();
    time_yields("yield, subscriber, outside any span", Span::none);
    time_yields("yield, subscriber, inside a span", || info_span!("span"));
}

type MakeRng = fn() -> Box<dyn Rng>;

/// Both generators use the same algorithm. Only the second ties its goroutine.
fn compare(label: &str, workload: fn(MakeRng) -> f64) {
    let round =
        |_| (workload(|| Box::new(StdRng::seed_from_u64(1))), workload(|| Box::new(rand::rng())));
    let (free, tied) = (0..ROUNDS).map(round).unzip();
    println!("{label:40} {:8.1} {:8.1}", median(free), median(tied));
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Runs `lead` in one goroutine and `follow` in `followers` more. Returns nanoseconds per step.
fn time(
    steps: u32,
    lead: impl FnOnce() + Send + 'static,
    followers: usize,
    follow: impl FnOnce() + Clone + Send + 'static,
) -> f64 {
    let began = Instant::now();
    let handles: Vec<_> = (0..followers).map(|_| go!(follow.clone())).chain([go!(lead)]).collect();
    handles.into_iter().for_each(|handle| handle.join().unwrap());
    began.elapsed().as_nanos() as f64 / f64::from(steps)
}

fn send_numbers(sender: chan::Sender<u64>, count: u32, make_rng: MakeRng) {
    let mut rng = make_rng();
    (0..count).for_each(|_| sender.send(rng.next_u64()).unwrap());
}

fn produce(make_rng: MakeRng, capacity: usize) -> f64 {
    let (sender, receiver) = chan::bounded(capacity);
    let consume = move || assert_eq!(receiver.iter().count(), MESSAGES as usize);
    time(MESSAGES, move || send_numbers(sender, MESSAGES, make_rng), 1, consume)
}

const JOBS: u32 = 200;
/// How many random numbers it takes.
const SMALL_JOB: u32 = 20_000;

fn work(jobs: &chan::Receiver<u64>, size: u32, mut rng: Box<dyn Rng>) {
    for job in jobs.iter() {
        black_box((0..size).fold(job, |sum, _| sum ^ rng.next_u64()));
    }
}

fn compute(make_rng: MakeRng, size: u32) -> f64 {
    let (sender, jobs) = chan::bounded(0);
    let deal = move || (0..JOBS).for_each(|job| sender.send(job.into()).unwrap());
    time(JOBS, deal, 8, move || work(&jobs, size, make_rng()))
}

fn feed(make_rng: MakeRng) -> f64 {
    let (sender, jobs) = chan::bounded(0);
    let worker = move || work(&jobs, SMALL_JOB, Box::new(StdRng::seed_from_u64(1)));
    time(JOBS, move || send_numbers(sender, JOBS, make_rng), 8, worker)
}

fn yield_in(span: fn() -> Span) -> f64 {
    const YIELDS: u32 = 2000;
    let yielder = move || span().in_scope(|| (0..YIELDS).for_each(|_| goro::yield_now()));
    time(100 * YIELDS, || (), 100, yielder)
}
