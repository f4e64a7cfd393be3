//! The debug server.
//!
//! It runs on plain threads and std's sockets, so it needs no processor. The [`lobby`] does all
//! reading and writing without ever blocking on a client, and each well-formed request gets a
//! thread on which [`routes`] makes its answer.

mod connection;
mod http;
mod live;
mod lobby;
mod metrics;
mod routes;
mod trace;

use std::fmt::{self, Display};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Mutex, MutexGuard, PoisonError};

use lobby::Remote;

/// Serves profiles, dumps, traces and a live overview under `/debug/pprof/`, and Prometheus
/// metrics at `/metrics`. [`profile`](super::profile) describes them.
///
/// `address` is a port (`6060`, `"6060"` or `":6060"`), which listens on loopback only, or a host
/// and a port (`"0.0.0.0:6060"`, a [`SocketAddr`]). There is no authentication: whoever can connect
/// can read the program's stacks, and slow it down.
///
/// The server has threads of its own, and answers while every processor is busy. It runs until it
/// is [stopped](Server::stop), whether or not the handle is kept.
///
/// # Errors
///
/// If `address` is not one, or cannot be listened on.
///
/// ```
/// let server = goro::diag::serve(0)?; // Any free port.
/// println!("see {}", server.url());
/// server.stop();
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn serve(address: impl Display) -> io::Result<Server> {
    let address = address.to_string();
    let start = || {
        let listener = bind(address.trim())?;
        Ok(Server { address: listener.local_addr()?, remote: lobby::start(listener)? })
    };
    start().map_err(|error: io::Error| {
        io::Error::new(error.kind(), format!("cannot serve diagnostics on {address:?}: {error}"))
    })
}

fn bind(address: &str) -> io::Result<TcpListener> {
    let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
    let port: u16 = port.parse().map_err(|_| {
        let expected = "expected a port up to 65535, as in \"6060\" or \"0.0.0.0:6060\"";
        io::Error::new(io::ErrorKind::InvalidInput, expected)
    })?;
    match host {
        "" => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        _ => TcpListener::bind(address),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A running debug server, from [`serve`]. Dropping this leaves it running.
pub struct Server {
    address: SocketAddr,
    remote: Remote,
}

impl Server {
    /// Where it listens. This tells the port when 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The address of its index page.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, routes::ROOT)
    }

    /// Closes the port and all connections, and waits until what they were recording has stopped.
    pub fn stop(self) {
        crate::blocking(|| self.remote.stop());
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
