//! The workloads on tokio, with kanal for the rendezvous and many-receiver channels it lacks.

mod channels;
mod events;
mod flows;
mod io;
mod locks;
mod scheduling;
mod spawning;
mod waiting;
mod web;

use compare::child;
use compare::figure::Figures;
use compare::flows::{PIPELINE, SHARDS, SHORT_PIPELINE, SHORT_STEPS, UNBUFFERED_PIPELINE};
use compare::shape::JOB_STEPS;
use tokio::runtime::Builder;

fn main() {
    let mut builder = Builder::new_multi_thread();
    // Only servers pay for the I/O driver.
    if std::env::args().any(|argument| argument.starts_with("serve-")) {
        builder.enable_io();
    }
    let runtime =
        builder.worker_threads(child::procs()).enable_time().build().expect("the runtime starts");
    // Spawned, since `block_on` alone would run the workload on a thread beside the workers.
    child::main(|name, size| runtime.block_on(runtime.spawn(run_workload(name, size))).unwrap());
}

async fn run_workload(name: String, size: u64) -> Figures {
    match name.as_str() {
        "spawn" => spawning::spawn(size).await,
        "skynet" => spawning::skynet(size).await,
        "join" => spawning::join(size).await,
        "million" => spawning::million(size).await,
        "ping-pong" => channels::ping_pong(size).await,
        "thread-ping-pong" => channels::thread_ping_pong(size).await,
        "timeout" => channels::timeout(size).await,
        "mpmc" => channels::mpmc(size).await,
        "select" => events::selects(size).await,
        "timers" => events::timers(size).await,
        "pipeline" => flows::pipeline(size, PIPELINE).await,
        "pipeline-short" => flows::pipeline(size, SHORT_PIPELINE).await,
        "pipeline-unbuffered" => flows::pipeline(size, UNBUFFERED_PIPELINE).await,
        "fan" => flows::fan(size).await,
        "scatter" => flows::scatter(size).await,
        "workers" => flows::workers(size, JOB_STEPS).await,
        "workers-short" => flows::workers(size, SHORT_STEPS).await,
        "per-item" => flows::per_item(size, JOB_STEPS).await,
        "per-item-short" => flows::per_item(size, SHORT_STEPS).await,
        "fork-join" => flows::fork_join(size).await,
        "bursts" => flows::bursts(size).await,
        "broadcast" => flows::broadcast(size).await,
        "requests" => channels::requests(size).await,
        "large" => channels::large(size).await,
        "from-thread" => channels::from_thread(size).await,
        "to-future" => channels::to_future(size).await,
        "one-lock" => locks::table::<1>(size).await,
        "shards" => locks::table::<SHARDS>(size).await,
        "mutex" => locks::mutex(size).await,
        "yield" => scheduling::yields(size).await,
        "hog" => scheduling::hog(size).await,
        "blocking" => scheduling::blocking(size).await,
        "blocking-announced" => scheduling::blocking_announced(size).await,
        "compute" => scheduling::compute(size).await,
        "serve-echo" => io::serve_echo(size).await,
        "serve-http" => io::serve_http().await,
        "serve-udp" => io::serve_udp(size).await,
        "serve-web" => web::serve().await,
        "pread" => io::pread(size).await,
        _ => child::unknown_workload(&name),
    }
}
