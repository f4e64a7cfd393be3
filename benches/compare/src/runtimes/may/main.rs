//! The workloads on may.

mod channels;
mod events;
#[path = "../blocking_io.rs"]
mod io;
mod locks;
mod scheduling;
mod spawning;

use std::fs::File;

use compare::child;
use compare::figure::Figures;
use may::{go, net};

fn main() {
    may::config().set_workers(child::procs());
    child::main(|name, size| may::go!(move || run_workload(&name, size)).join().unwrap());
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
        "mutex" => locks::mutex(size),
        "yield" => scheduling::yields(size),
        "hog" => scheduling::hog(size),
        "blocking" => scheduling::blocking(size),
        "compute" => scheduling::compute(size),
        "serve-echo" => io::serve_echo(size),
        "serve-http" => io::serve_http(),
        "serve-udp" => io::serve_udp(size),
        "pread" => io::pread(size),
        _ => child::unknown_workload(name),
    }
}
