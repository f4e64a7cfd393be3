//! Workloads in which the runtime is a server, and the driver its client.
//!
//! The client limits the rate, so the main figure is the server's CPU time. The client keeps to the
//! last core, and the server to the others unless it has a P for every core.

mod clients;
mod h2load;
mod server;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::sample::Sample;
use server::Server;

const SMALL: usize = 64;
const BLOCK: usize = 64 << 10;
/// Longer than a small request, as a real server's buffer is.
const BUFFER: usize = 1024;

#[derive(Clone, Copy)]
pub enum Load {
    /// This many connections, each with one small request under way.
    Echo(usize),
    /// Four connections that have 64 KiB blocks echoed.
    Bulk,
    /// 64 sockets, each with one small datagram under way.
    Udp,
    /// One request for each connection.
    Churn,
    /// `wrk` with 64 connections. The size is its running time in milliseconds.
    Http,
    /// The same, on a full HTTP server: hyper, or Go's net/http.
    Web,
    /// `h2load` on that server. The size is the number of requests.
    WebH2,
    /// Connections that have had one request, and stay open.
    Idle,
}

impl Load {
    pub fn take(self, binary: &Path, procs: usize, size: u64) -> Result<Sample> {
        // A thread of its own, so that the driver's affinity stays as it is.
        let run = || self.run(binary, procs, size);
        thread::scope(|scope| scope.spawn(run).join()).expect("the client does not panic")
    }

    fn run(self, binary: &Path, procs: usize, size: u64) -> Result<Sample> {
        let (name, buffer) = match self {
            Self::Echo(_) | Self::Churn | Self::Idle => ("serve-echo", BUFFER),
            Self::Bulk => ("serve-echo", BLOCK),
            Self::Udp => ("serve-udp", BUFFER),
            Self::Http => ("serve-http", BUFFER),
            Self::Web | Self::WebH2 => ("serve-web", BUFFER),
        };
        let server = Server::start(binary, name, buffer, procs)?;
        let address = server.address;
        let round_trips = |sockets: Vec<_>, length| -> Result<Sample> {
            clients::round_trips(&sockets, length, size / 10)?;
            let (mut latencies, cpu) =
                server.time(|| clients::round_trips(&sockets, length, size))?;
            latencies.sort_unstable();
            let p99 = latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e6;
            Ok(vec![nanos_each(cpu, latencies.len() as u64), p99])
        };
        match self {
            Self::Echo(count) => round_trips(clients::streams(address, count)?, SMALL),
            Self::Bulk => round_trips(clients::streams(address, 4)?, BLOCK),
            Self::Udp => round_trips(clients::datagram_sockets(address, 64)?, SMALL),
            Self::Churn => {
                clients::churn(address, SMALL, size / 10)?;
                let (count, cpu) = server.time(|| clients::churn(address, SMALL, size))?;
                Ok(vec![nanos_each(cpu, count)])
            }
            Self::Http => {
                let (requests, cpu) = server.time(|| clients::wrk(address, size))?;
                Ok(vec![nanos_each(cpu, requests)])
            }
            Self::Web | Self::WebH2 => {
                let client = if let Self::Web = self { clients::wrk } else { h2load::request };
                let start = Instant::now();
                let (requests, cpu) = server.time(|| client(address, size))?;
                Ok(vec![nanos_each(cpu, requests), nanos_each(start.elapsed(), requests)])
            }
            Self::Idle => {
                // What a server takes for its first connection is not counted.
                clients::churn(address, SMALL, 1)?;
                let before = server.resident_bytes();
                let _open = clients::idle_streams(address, SMALL, size)?;
                let grown = server.resident_bytes().saturating_sub(before);
                Ok(vec![grown as f64 / size as f64])
            }
        }
    }
}

fn nanos_each(total: Duration, count: u64) -> f64 {
    total.as_secs_f64() * 1e9 / count as f64
}
