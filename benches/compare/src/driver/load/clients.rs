//! The clients, which check every reply.

use std::io::Read;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use compare::io::ANY_PORT;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use socket2::Socket;

const PATIENCE_MILLIS: u16 = 10_000;
/// How many connections are opened before any is used.
const AT_ONCE: usize = 16;

pub fn streams(address: SocketAddr, count: usize) -> Result<Vec<Socket>> {
    let connect = |_| {
        let socket = Socket::from(TcpStream::connect(address)?);
        socket.set_tcp_nodelay(true)?;
        Ok(socket)
    };
    (0..count).map(connect).collect()
}

pub fn datagram_sockets(address: SocketAddr, count: usize) -> Result<Vec<Socket>> {
    let connect = |_| {
        let socket = UdpSocket::bind(ANY_PORT)?;
        socket.connect(address)?;
        Ok(socket.into())
    };
    (0..count).map(connect).collect()
}

/// Keeps one message under way on each socket, until there have been `count` or one for each.
/// Returns how long each took to come back.
pub fn round_trips(sockets: &[Socket], length: usize, count: u64) -> Result<Vec<Duration>> {
    let message: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
    // Returns when it was sent, and how much of it has come back.
    let send = |socket: &Socket| {
        let sent_at = Instant::now();
        ensure!(socket.send(&message)? == length, "a send fell short");
        Ok((sent_at, 0))
    };
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    for (token, socket) in (0..).zip(sockets) {
        epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, token))?;
    }
    let mut pending = sockets.iter().map(send).collect::<Result<Vec<_>>>()?;
    let total = sockets.len().max(count as usize);
    let mut latencies = Vec::with_capacity(total);
    let (mut events, mut buffer) = ([EpollEvent::empty(); 128], vec![0; length]);
    while latencies.len() < total {
        let ready = epoll.wait(&mut events, PATIENCE_MILLIS)?;
        ensure!(ready > 0, "the server stopped answering");
        for index in events[..ready].iter().map(|event| event.data() as usize) {
            let (sent_at, received) = &mut pending[index];
            let count = (&sockets[index]).read(&mut buffer)?;
            let is_right = count > 0 && message[*received..].starts_with(&buffer[..count]);
            ensure!(is_right, "wrong reply");
            *received += count;
            if *received == length {
                latencies.push(sent_at.elapsed());
                if latencies.len() + sockets.len() <= total {
                    pending[index] = send(&sockets[index])?;
                }
            }
        }
    }
    Ok(latencies)
}

/// Opens at least `count` connections for one request each, and returns how many.
pub fn churn(address: SocketAddr, length: usize, count: u64) -> Result<u64> {
    let batches = count.div_ceil(AT_ONCE as u64);
    for _ in 0..batches {
        reset_on_drop(&used_streams(address, length, AT_ONCE)?)?;
    }
    Ok(batches * AT_ONCE as u64)
}

pub fn idle_streams(address: SocketAddr, length: usize, count: u64) -> Result<Vec<Socket>> {
    let mut all = Vec::new();
    while let missing @ 1.. = count as usize - all.len() {
        all.extend(used_streams(address, length, missing.min(AT_ONCE))?);
    }
    reset_on_drop(&all).map(|()| all)
}

fn used_streams(address: SocketAddr, length: usize, count: usize) -> Result<Vec<Socket>> {
    let sockets = streams(address, count)?;
    round_trips(&sockets, length, 0).map(|_| sockets)
}

/// An orderly close would keep each port for a minute, and they would run out.
fn reset_on_drop(sockets: &[Socket]) -> Result<()> {
    let reset = |socket: &Socket| socket.set_linger(Some(Duration::ZERO));
    Ok(sockets.iter().try_for_each(reset)?)
}

/// Returns how many requests were answered.
pub fn wrk(address: SocketAddr, millis: u64) -> Result<u64> {
    let duration = format!("-d{}s", millis.div_ceil(1000));
    let output = Command::new("wrk")
        .args(["-t1", "-c64", &duration, &format!("http://{address}/")])
        .output()
        .context("could not run wrk")?;
    let report = String::from_utf8_lossy(&output.stdout);
    let has_errors = report.contains("Socket errors") || report.contains("Non-2xx");
    let line = report.lines().find(|line| line.contains(" requests in "));
    let count = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    count
        .filter(|&count| count > 0 && !has_errors)
        .with_context(|| format!("wrk reported: {report}"))
}
