//! The workloads on goro.

mod channels;
mod scheduling;
mod spawning;

use compare::child;
use compare::figure::Figures;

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
        "pipeline" => channels::pipeline(size),
        "workers" => channels::workers(size),
        "yield" => scheduling::yields(size),
        "hog" => scheduling::hog(size),
        "blocking" => scheduling::blocking(size),
        "blocking-announced" => scheduling::blocking_announced(size),
        "compute" => scheduling::compute(size),
        _ => child::unknown_workload(name),
    }
}
