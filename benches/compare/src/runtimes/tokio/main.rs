//! The workloads on tokio, with kanal for the rendezvous and many-receiver channels it lacks.

mod channels;
mod events;
mod io;
mod locks;
mod scheduling;
mod spawning;
mod waiting;

use compare::child;
use compare::figure::Figures;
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
        "pipeline" => channels::pipeline(size).await,
        "workers" => channels::workers(size).await,
        "mutex" => locks::mutex(size).await,
        "yield" => scheduling::yields(size).await,
        "hog" => scheduling::hog(size).await,
        "blocking" => scheduling::blocking(size).await,
        "blocking-announced" => scheduling::blocking_announced(size).await,
        "compute" => scheduling::compute(size).await,
        "serve-echo" => io::serve_echo(size).await,
        "serve-http" => io::serve_http().await,
        "serve-udp" => io::serve_udp(size).await,
        "pread" => io::pread(size).await,
        _ => child::unknown_workload(&name),
    }
}
