//! Unix domain sockets. This mirrors [`std::os::unix::net`].

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net as standard;
#[doc(no_inline)]
pub use std::os::unix::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use socket2::{Domain, SockAddr, SockRef};

use super::listener::listener;
use super::socket::{self, forward, open, socket};
use super::stream::stream;
use crate::io::{Bounds, Source, timeout_methods};
use crate::poll::Direction;
use crate::sys::descriptor;

/// A connection between processes on one machine.
///
/// ```
/// use std::io::Write;
///
/// let (mut near, far) = goro::net::UnixStream::pair()?;
/// goro::go!(move || near.write_all(b"hello"));
/// assert_eq!(std::io::read_to_string(far)?, "hello");
/// # std::io::Result::Ok(())
/// ```
pub struct UnixStream(Arc<Source<standard::UnixStream>>);

/// A socket that accepts [`UnixStream`]s.
///
/// ```
/// use goro::net::{UnixListener, UnixStream};
///
/// let directory = tempfile::tempdir()?;
/// let path = directory.path().join("socket");
/// let listener = UnixListener::bind(&path)?;
/// let _client = UnixStream::connect(&path)?;
/// let (stream, _) = listener.accept()?;
/// assert_eq!(stream.local_addr()?.as_pathname(), Some(&*path));
/// # std::io::Result::Ok(())
/// ```
pub struct UnixListener(Arc<Source<standard::UnixListener>>);

/// A Unix socket for datagrams, which are never lost: a sender waits for room.
///
/// ```
/// let (near, far) = goro::net::UnixDatagram::pair()?;
/// near.send(b"one")?;
/// assert_eq!(far.recv(&mut [0; 16])?, 3);
/// # std::io::Result::Ok(())
/// ```
pub struct UnixDatagram(Arc<Source<standard::UnixDatagram>>);

/// The connections to a listener, without end. See [`UnixListener::incoming`].
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is used"]
pub struct Incoming<'a>(&'a UnixListener);

socket!(UnixStream, std::os::unix::net::UnixStream, holds_address: false);
socket!(UnixListener, std::os::unix::net::UnixListener, holds_address: true);
socket!(UnixDatagram, std::os::unix::net::UnixDatagram, holds_address: true);
stream!(UnixStream);
listener!(UnixListener, UnixStream, SocketAddr);

impl UnixStream {
    /// Connects to the listener at `path`, and waits if its backlog is full.
    #[track_caller]
    pub fn connect<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`connect`](Self::connect), for an address that may be abstract.
    #[track_caller]
    pub fn connect_addr(address: &SocketAddr) -> io::Result<Self> {
        let address = match (address.as_pathname(), address.as_abstract_name()) {
            (Some(path), _) => SockAddr::unix(path)?,
            (_, Some(name)) => SockAddr::unix(OsStr::from_bytes(&[&[0], name].concat()))?,
            _ => return Err(ErrorKind::InvalidInput.into()),
        };
        let source = socket::new_stream(Domain::UNIX)?;
        source.perform_blindly(|stream| SockRef::from(stream).connect(&address))?;
        Ok(Self(Arc::new(source)))
    }

    /// Makes two streams that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        standard::UnixStream::pair().map(|(near, far)| (near.into(), far.into()))
    }

    timeout_methods!();
    forward!(std::os::unix::net::UnixStream {
        local_addr() -> SocketAddr;
        peer_addr() -> SocketAddr;
        shutdown(how: Shutdown) -> ();
    });
}

impl UnixListener {
    /// Makes a socket at `path`, and listens on it.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        open(|| standard::UnixListener::bind(path))
    }

    /// As [`bind`](Self::bind), for an address that may be abstract.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        open(|| standard::UnixListener::bind_addr(address))
    }

    /// Waits for a connection, and returns it with the peer's address.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        let (stream, peer) = self.0.perform(Direction::Read, standard::UnixListener::accept)?;
        stream.set_nonblocking(true)?;
        Ok((UnixStream(Arc::new(Source::new(stream, false))), peer))
    }

    /// Calls [`accept`](Self::accept) again and again.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming(self)
    }

    forward!(std::os::unix::net::UnixListener { local_addr() -> SocketAddr; });
}

impl<'a> IntoIterator for &'a UnixListener {
    type Item = io::Result<UnixStream>;
    type IntoIter = Incoming<'a>;

    fn into_iter(self) -> Incoming<'a> {
        self.incoming()
    }
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<UnixStream>;

    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.accept().map(|(stream, _)| stream))
    }
}

impl UnixDatagram {
    /// Makes a socket at `path`.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        open(|| standard::UnixDatagram::bind(path))
    }

    /// As [`bind`](Self::bind), for an address that may be abstract.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        open(|| standard::UnixDatagram::bind_addr(address))
    }

    /// Makes a socket without an address.
    pub fn unbound() -> io::Result<Self> {
        standard::UnixDatagram::unbound().map(Self::from)
    }

    /// Makes two sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        standard::UnixDatagram::pair().map(|(near, far)| (near.into(), far.into()))
    }

    /// Sets where [`send`](Self::send) sends to, and the only socket to receive from.
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`connect`](Self::connect), for an address that may be abstract.
    pub fn connect_addr(&self, address: &SocketAddr) -> io::Result<()> {
        Bounds::begin(None)?;
        self.0.control(|socket| socket.connect_addr(address))
    }

    /// Sends a datagram to the connected socket.
    #[track_caller]
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.perform(Direction::Write, |socket| descriptor::send(socket.as_fd(), bytes))
    }

    /// Sends a datagram to the socket at `path`. If that is full, this tries again at intervals of
    /// up to 20 ms; a connected socket is told when there is room.
    #[track_caller]
    pub fn send_to<P: AsRef<Path>>(&self, bytes: &[u8], path: P) -> io::Result<usize> {
        self.send_to_addr(bytes, &SocketAddr::from_pathname(path)?)
    }

    /// As [`send_to`](Self::send_to), for an address that may be abstract.
    #[track_caller]
    pub fn send_to_addr(&self, bytes: &[u8], address: &SocketAddr) -> io::Result<usize> {
        self.0.perform_blindly(|socket| socket.send_to_addr(bytes, address))
    }

    /// Waits for a datagram, and returns its length and its sender. What does not fit is lost.
    #[track_caller]
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let nothing = || Ok((0, SocketAddr::from_pathname("")?));
        self.0.receive_datagram(|socket| socket.recv_from(buffer), nothing)
    }

    /// As [`recv_from`](Self::recv_from), without the sender.
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.receive_datagram(|socket| socket.recv(buffer), || Ok(0))
    }

    timeout_methods!();
    forward!(std::os::unix::net::UnixDatagram {
        local_addr() -> SocketAddr;
        peer_addr() -> SocketAddr;
        shutdown(how: Shutdown) -> ();
    });
}
