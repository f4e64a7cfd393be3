//! Whether goroutines that wait for descriptors are as blocked as those that wait for channels.
//!
//! They are if the other end belongs to the test too, and nothing is on its way from there.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use nix::libc;
use nix::sys::stat::{SFlag, fstat};
use socket2::{SockRef, Type};

use crate::poll::{self, Direction};
use crate::sched::bubble::{Bubble, SocketWait};

/// In order of how much there may be to come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Traffic {
    Settled,
    /// Somebody waits for a peer outside the test.
    Outside,
    /// Somebody is about to be woken.
    InFlight,
}

/// What a descriptor is an end of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    /// Of TCP or UDP, from the first address to the second.
    Connection(SocketAddr, SocketAddr),
    /// A port that listens, or takes datagrams from anybody.
    Port(u16),
    /// These often have no address, so one stands for any other.
    UnixSocket,
    Pipe(libc::ino_t),
}

/// The answer holds only if the waits last until it is given.
pub fn traffic(bubble: &Bubble, waits: &[SocketWait]) -> Traffic {
    if waits.is_empty() {
        return Traffic::Settled;
    }
    let notes = bubble.notes();
    let mut ends = HashMap::<End, Vec<RawFd>>::new();
    for &fd in &notes.descriptors {
        end_of(borrow(fd)).into_iter().for_each(|end| ends.entry(end).or_default().push(fd));
    }
    let judge = |wait: &SocketWait| {
        let traffic = expectation(wait, &ends);
        // Last, so that data which was in flight a moment ago is seen here.
        if poll::is_ready(borrow(wait.fd), wait.direction) { Traffic::InFlight } else { traffic }
    };
    waits.iter().map(judge).max().unwrap_or(Traffic::Settled)
}

fn borrow<'a>(fd: RawFd) -> BorrowedFd<'a> {
    // SAFETY: a listed descriptor stays open while the notes are locked, and any other as long as
    // the wait for it. After that, our calls do no harm to whatever has its number.
    unsafe { BorrowedFd::borrow_raw(fd) }
}

fn expectation(wait: &SocketWait, ends: &HashMap<End, Vec<RawFd>>) -> Traffic {
    let fd = borrow(wait.fd);
    let other = |end| ends.get(&end)?.iter().copied().find(|&other| other != wait.fd);
    let is_inside = match end_of(fd) {
        Some(End::Connection(own, peer)) => match other(End::Connection(peer, own)) {
            Some(peer) if wait.direction == Direction::Read => return flush(borrow(peer), fd),
            Some(peer) => return flush(fd, borrow(peer)),
            None => is_local(own, peer) && other(End::Port(peer.port())).is_some(),
        },
        Some(End::Port(_)) => is_server(fd),
        Some(End::UnixSocket) => is_server(fd) || other(End::UnixSocket).is_some(),
        Some(pipe @ End::Pipe(_)) => other(pipe).is_some(),
        None => false,
    };
    if is_inside { Traffic::Settled } else { Traffic::Outside }
}

fn end_of(fd: BorrowedFd<'_>) -> Option<End> {
    let socket = SockRef::from(&fd);
    let Ok(own) = socket.local_addr() else {
        let status = fstat(fd).ok()?;
        let is_pipe = status.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFIFO.bits();
        return is_pipe.then_some(End::Pipe(status.st_ino));
    };
    if own.is_unix() {
        return Some(End::UnixSocket);
    }
    // A listener for both families sees an IPv4 peer under an IPv6 address.
    let canonical = |it: SocketAddr| SocketAddr::new(it.ip().to_canonical(), it.port());
    let own = canonical(own.as_socket()?);
    match socket.peer_addr().ok().and_then(|peer| peer.as_socket()) {
        Some(peer) => Some(End::Connection(own, canonical(peer))),
        None => Some(End::Port(own.port())),
    }
}

fn is_local(own: SocketAddr, peer: SocketAddr) -> bool {
    peer.ip().is_loopback() || peer.ip() == own.ip()
}

/// Whether it waits for whoever may call, and not for a reply: it listens, or takes datagrams at an
/// address that only this machine can reach.
fn is_server(fd: BorrowedFd<'_>) -> bool {
    let socket = SockRef::from(&fd);
    let is_private = socket
        .local_addr()
        .is_ok_and(|own| own.as_socket().map_or(own.is_unix(), |own| own.ip().is_loopback()));
    let is_datagram = socket.r#type().is_ok_and(|kind| kind == Type::DGRAM);
    socket.is_listener().unwrap_or(false)
        || (is_datagram && is_private && socket.peer_addr().is_err())
}

/// TCP holds small writes back until earlier ones are acknowledged, and delays acknowledgements.
fn flush(sender: BorrowedFd<'_>, receiver: BorrowedFd<'_>) -> Traffic {
    // While the receiver has something to read, more would wake nobody.
    if unacknowledged(sender) == 0 || poll::is_ready(receiver, Direction::Read) {
        return Traffic::Settled;
    }
    _ = SockRef::from(&receiver).set_tcp_quickack(true);
    if unacknowledged(sender) == 0 { Traffic::Settled } else { Traffic::InFlight }
}

fn unacknowledged(socket: BorrowedFd<'_>) -> libc::c_int {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the request writes one integer.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes
}
