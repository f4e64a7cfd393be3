//! The workloads on goro.

mod channels;
mod contexts;
mod events;
mod flows;
#[path = "../blocking_io.rs"]
mod io;
mod locks;
mod scheduling;
mod spawning;
mod web;

use compare::child;
use compare::figure::Figures;
use compare::flows::{PIPELINE, SHARDS, SHORT_PIPELINE, SHORT_STEPS, UNBUFFERED_PIPELINE};
use compare::shape::JOB_STEPS;
use goro::fs::File;
use goro::{go, net};

fn main() {
    child::main(|name, size| goro::run(move || run_workload(&name, size)));
}

fn run_workload(name: &str, size: u64) -> Figures {
    match name {
        "spawn" => spawning::spawn(size),
        "skynet" => spawning::skynet(size),
        "join" => spawning::join(size),
        "million" => spawning::million(size),
        "ping-pong" => channels::ping_pong(size),
        "thread-ping-pong" => channels::thread_ping_pong(size),
        "timeout" => channels::timeout(size),
        "mpmc" => channels::mpmc(size),
        "select" => events::selects(size),
        "timers" => events::timers(size),
        "mutex" => locks::mutex(size),
        "mutex-tight" => locks::in_crowds(size, locks::mutex_tight),
        "mutex-work" => locks::in_crowds(size, locks::mutex_work),
        "mutex-yield" => locks::in_crowds(size, locks::mutex_yield),
        "rwlock-read" => locks::in_crowds(size, locks::rwlock_read),
        "rwlock-write" => locks::in_crowds(size, locks::rwlock_write),
        "rwlock-mixed" => locks::in_crowds(size, locks::rwlock_mixed),
        "rwlock-yield" => locks::in_crowds(size, locks::rwlock_yield),
        "condvar" => locks::in_crowds(size, locks::condvar),
        "once" => locks::in_crowds(size, locks::once),
        "once-lock" => locks::in_crowds(size, locks::once_lock),
        "barrier" => locks::in_crowds(size, locks::barrier),
        "semaphore" => locks::in_crowds(size, locks::semaphore),
        "semaphore-yield" => locks::in_crowds(size, locks::semaphore_yield),
        "wait-group" => locks::in_crowds(size, locks::wait_group),
        "wait-group-wait" => locks::in_crowds(size, locks::wait_group_wait),
        "pipeline" => flows::pipeline(size, PIPELINE),
        "pipeline-short" => flows::pipeline(size, SHORT_PIPELINE),
        "pipeline-unbuffered" => flows::pipeline(size, UNBUFFERED_PIPELINE),
        "fan" => flows::fan(size),
        "scatter" => flows::scatter(size),
        "workers" => flows::workers(size, JOB_STEPS),
        "workers-short" => flows::workers(size, SHORT_STEPS),
        "per-item" => flows::per_item(size, JOB_STEPS),
        "per-item-short" => flows::per_item(size, SHORT_STEPS),
        "fork-join" => flows::fork_join(size),
        "bursts" => flows::bursts(size),
        "broadcast" => flows::broadcast(size),
        "requests" => channels::requests(size),
        "large" => channels::large(size),
        "from-thread" => channels::from_thread(size),
        "to-future" => channels::to_future(size),
        "one-lock" => locks::table::<1>(size),
        "shards" => locks::table::<SHARDS>(size),
        "with-cancel" => contexts::with_cancel(size),
        "with-timeout" => contexts::with_timeout(size),
        "with-timeout-watched" => contexts::with_timeout_watched(size),
        "is-done" => contexts::is_done(size),
        "cancel-many" => contexts::cancel_many(size),
        "yield" => scheduling::yields(size),
        "hog" => scheduling::hog(size),
        "blocking" => scheduling::blocking(size),
        "blocking-announced" => scheduling::blocking_announced(size),
        "compute" => scheduling::compute(size),
        "serve-echo" => io::serve_echo(size),
        "serve-http" => io::serve_http(),
        "serve-udp" => io::serve_udp(size),
        "serve-web" => web::serve(),
        "pread" => io::pread(size),
        _ => child::unknown_workload(name),
    }
}
