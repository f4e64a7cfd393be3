//! The workloads on tokio, with kanal for the rendezvous and many-receiver channels it lacks.

mod channels;
mod locks;
mod scheduling;
mod spawning;
mod waiting;

use compare::child;
use compare::figure::Figures;
use tokio::runtime::Builder;

fn main() {
    let runtime = Builder::new_multi_thread()
        .worker_threads(child::procs())
        .enable_time()
        .build()
        .expect("the runtime starts");
    // Spawned, since `block_on` alone would run the workload on a thread beside the workers.
    child::main(|name, size| {
        runtime
            .block_on(runtime.spawn(run_workload(name, size)))
            .unwrap()
    });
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
        "pipeline" => channels::pipeline(size).await,
        "workers" => channels::workers(size).await,
        "mutex" => locks::mutex(size).await,
        "yield" => scheduling::yields(size).await,
        "hog" => scheduling::hog(size).await,
        "blocking" => scheduling::blocking(size).await,
        "blocking-announced" => scheduling::blocking_announced(size).await,
        "compute" => scheduling::compute(size).await,
        _ => child::unknown_workload(&name),
    }
}
