//! TCP.

use std::io::{self, ErrorKind};
use std::iter::FusedIterator;
use std::net::{Shutdown, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use socket2::{Domain, SockRef};

use super::listener::listener;
use super::lookup;
use super::socket::{self, forward, socket};
use super::stream::stream;
use crate::io::{Bounds, Source, check_timeout, timeout_methods};
use crate::poll::Direction;

/// A TCP connection. See the [module](super) for an example.
///
/// One goroutine can read while another writes, through a shared reference or a clone.
pub struct TcpStream(Arc<Source<std::net::TcpStream>>);

/// A socket that accepts TCP connections. See the [module](super) for an example.
pub struct TcpListener(Arc<Source<std::net::TcpListener>>);

/// The connections to a listener, without end. See [`TcpListener::incoming`].
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is used"]
pub struct Incoming<'a>(&'a TcpListener);

socket!(TcpStream, std::net::TcpStream, holds_address: false);
socket!(TcpListener, std::net::TcpListener, holds_address: true);
stream!(TcpStream);
listener!(TcpListener, TcpStream, SocketAddr);

impl TcpStream {
    /// Connects to the first of the host's addresses that answers.
    #[track_caller]
    pub fn connect<A: ToSocketAddrs>(host: A) -> io::Result<Self> {
        lookup::try_each(host, |address| Self::connect_within(address, None))
    }

    /// Connects to one address, or fails with `TimedOut`. A timeout of zero is an error.
    #[track_caller]
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        Self::connect_within(*address, Some(check_timeout(timeout)?))
    }

    #[track_caller]
    fn connect_within(address: SocketAddr, timeout: Option<Duration>) -> io::Result<Self> {
        let mut bounds = Bounds::begin(timeout)?;
        let source = socket::new_stream(Domain::for_address(address))?;
        let address = address.into();
        // On Linux, connecting again reports how the first attempt has ended.
        let connected = source.perform_within(&mut bounds, Direction::Write, |stream| {
            SockRef::from(stream).connect(&address).map_err(|error| match error.raw_os_error() {
                Some(libc::EINPROGRESS | libc::EALREADY) => Errno::EAGAIN.into(),
                // Not a reason to wait, for this call.
                Some(libc::EAGAIN) => Errno::EADDRNOTAVAIL.into(),
                _ => error,
            })
        });
        match connected {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Errno::ETIMEDOUT.into()),
            connected => connected.map(|()| Self(Arc::new(source))),
        }
    }

    /// Reads without taking the bytes from the stream.
    #[track_caller]
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Direction::Read, |stream| stream.peek(buffer))
    }

    timeout_methods!();
    forward!(std::net::TcpStream {
        local_addr() -> SocketAddr;
        peer_addr() -> SocketAddr;
        shutdown(how: Shutdown) -> ();
        set_nodelay(nodelay: bool) -> ();
        nodelay() -> bool;
        set_ttl(ttl: u32) -> ();
        ttl() -> u32;
    });
}

impl TcpListener {
    /// Listens on the first of the host's addresses that can be bound, with the longest backlog that
    /// the system allows. Port 0 picks a free port.
    #[track_caller]
    pub fn bind<A: ToSocketAddrs>(host: A) -> io::Result<Self> {
        lookup::try_each(host, |address| {
            let listener = std::net::TcpListener::bind(address)?;
            SockRef::from(&listener).listen(i32::MAX)?;
            Ok(listener.into())
        })
    }

    /// Waits for a connection, and returns it with the peer's address.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = self.0.perform(Direction::Read, |listener| {
            SockRef::from(listener).accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
        })?;
        let peer = peer.as_socket().ok_or(ErrorKind::InvalidInput)?;
        Ok((TcpStream(Arc::new(Source::new(stream.into(), false))), peer))
    }

    /// Calls [`accept`](Self::accept) again and again. After a [`close`](Self::close), or once the
    /// context has ended, every item is an error.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming(self)
    }

    forward!(std::net::TcpListener {
        local_addr() -> SocketAddr;
        set_ttl(ttl: u32) -> ();
        ttl() -> u32;
    });
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.accept().map(|(stream, _)| stream))
    }
}

impl FusedIterator for Incoming<'_> {}
