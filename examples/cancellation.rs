//! Asks several replicas at once, takes the first answer, and leaves no goroutine behind.
//!
//!     cargo run --example cancellation

use std::time::{Duration, Instant};

use goro::context::{Context, RecvError};
use goro::{chan, go, runtime};

const PATIENCE: Duration = Duration::from_millis(500);

fn main() {
    let with_a_quick_one = [60_000, 10, 11, 60_000];
    let all_slow = [60_000; 1000];
    for delays in [&with_a_quick_one[..], &all_slow] {
        let start = Instant::now();
        match first_answer(&Context::background().with_timeout(PATIENCE), delays) {
            Ok(replica) => print!("replica {replica} of {} answered first", delays.len()),
            Err(error) => print!("none of {} replicas answered: {error}", delays.len()),
        }
        let left = runtime::num_goroutines();
        println!("; {left} goroutines are left after {:.0?}", start.elapsed());
        assert_eq!(left, 0);
    }
}

/// The number of the first replica to answer. Each takes its delay, in milliseconds.
fn first_answer(ctx: &Context, delays: &[u64]) -> Result<usize, RecvError> {
    let (ctx, cancel) = ctx.with_cancel();
    let (sender, answers) = chan::bounded(0);
    // The scope waits for every goroutine, so one that missed the cancellation could not go unseen.
    goro::scope(|s| {
        let _stop_the_rest = cancel.into_guard();
        for (replica, &delay) in delays.iter().enumerate() {
            let (ctx, sender) = (&ctx, &sender);
            go!(s, move || {
                if ctx.sleep(Duration::from_millis(delay)).is_ok() {
                    // A plain `send` would leave the runner-up waiting for ever.
                    _ = ctx.send(sender, replica);
                }
            });
        }
        ctx.recv(&answers)
    })
}
