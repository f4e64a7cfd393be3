//! What a million idle goroutines take, and leave behind. Run in release builds, with `--nocapture`
//! for the figures.

use std::io::Read;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use goro::context::Context;
use goro::net::UnixStream;
use goro::runtime::{Config, num_goroutines, stack_usage};
use goro::{chan, go, select};

use super::packing::pack_all;
use crate::fixtures::{AN_HOUR, group_of, wait_until};
use crate::process::memory_in_use;
use crate::support::Child;

const MILLION: usize = 1_000_000;
const HALF_OF_GO: usize = 1377;
const LEFT_BEHIND: usize = 50_000_000;

/// Has a million goroutines `wait`, and returns the bytes that each takes after `idle` seconds.
/// Then it has `release` end them, and checks what is left after ten.
fn bytes_each(idle: u64, wait: impl Fn() + Send + Sync + 'static, release: impl FnOnce()) -> usize {
    go!(|| ()).join().unwrap();
    let (before, arrived, wait) = (memory_in_use(), group_of(MILLION), Arc::new(wait));
    let spawn = |_| {
        let (arrived, wait) = (arrived.clone(), Arc::clone(&wait));
        go!(move || {
            arrived.done();
            wait();
        });
    };
    goro::run(|| (0..MILLION).for_each(spawn));
    arrived.wait();
    thread::sleep(Duration::from_secs(idle));
    let each = (memory_in_use() - before) / MILLION;
    let copy = stack_usage().packed / MILLION;
    release();
    wait_until("all have ended", || num_goroutines() == 0);
    thread::sleep(Duration::from_secs(10));
    let left = memory_in_use().saturating_sub(before);
    println!("{each} bytes each, {copy} in its copy; {:.1} MB left", left as f64 / 1e6);
    assert!(left <= LEFT_BEHIND);
    each
}

fn measure(wait: &str, idle: u64) -> usize {
    let ((sender, receiver), never) = (chan::bounded::<u64>(0), chan::never::<u64>());
    let (context, cancel) = Context::background().with_cancel();
    let (near, far) = UnixStream::pair().unwrap();
    let choose = |receiver: &chan::Receiver<u64>, never: &chan::Receiver<u64>| {
        select! { recv(receiver) -> _ => (), recv(never) -> _ => () }
    };
    match wait {
        "recv" => bytes_each(idle, move || _ = receiver.recv(), || drop(sender)),
        "select" => bytes_each(idle, move || choose(&receiver, &never), || drop(sender)),
        "timer" => bytes_each(idle, move || _ = context.sleep(AN_HOUR), || cancel.cancel()),
        "socket" => bytes_each(idle, move || _ = (&far).read(&mut [0; 64]), || drop(near)),
        _ => panic!("no such wait: {wait}"),
    }
}

fn report(child: &Child, wait: &str) {
    let outcome = child.run(&[("WAIT", wait)]);
    let figures = outcome.assert_passed().stdout.lines().find(|line| line.contains("bytes each"));
    println!("{wait}: {}", figures.unwrap());
}

#[test]
#[ignore = "takes 2 GB and 90 s, and judges time; run with --release on a quiet machine"]
fn a_million_packed_goroutines_take_half_of_gos_bytes() {
    let child = Child::running(|| {
        pack_all(Config::new());
        assert!(measure(&std::env::var("WAIT").unwrap(), 5) <= HALF_OF_GO);
    });
    ["recv", "select", "timer", "socket"].into_iter().for_each(|wait| report(&child, wait));
}

#[test]
#[ignore = "takes 5 GB, and judges time; run with --release on a quiet machine"]
fn a_million_goroutines_leave_little_behind() {
    let child = Child::running(|| _ = measure(&std::env::var("WAIT").unwrap(), 0));
    ["recv", "timer"].into_iter().for_each(|wait| report(&child, wait));
}
