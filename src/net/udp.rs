//! UDP.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::lookup;
use super::socket::{forward, socket};
use crate::io::{Source, timeout_methods};
use crate::poll::Direction;

/// A UDP socket.
///
/// ```
/// use goro::net::UdpSocket;
///
/// let (here, there) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
/// here.send_to(b"ping", there.local_addr()?)?;
/// let received = goro::run(move || there.recv_from(&mut [0; 16]))?;
/// assert_eq!(received, (4, here.local_addr()?));
/// # std::io::Result::Ok(())
/// ```
pub struct UdpSocket(Arc<Source<std::net::UdpSocket>>);

socket!(UdpSocket, std::net::UdpSocket, holds_address: true);

impl UdpSocket {
    /// Binds to the first of the host's addresses that can be bound. Port 0 picks a free port.
    #[track_caller]
    pub fn bind<A: ToSocketAddrs>(host: A) -> io::Result<Self> {
        lookup::try_each(host, |address| std::net::UdpSocket::bind(address).map(Self::from))
    }

    /// Sets where [`send`](Self::send) sends to, and the only address to receive from.
    #[track_caller]
    pub fn connect<A: ToSocketAddrs>(&self, host: A) -> io::Result<()> {
        lookup::try_each(host, |address| self.0.control(|socket| socket.connect(address)))
    }

    /// Sends a datagram to the first of the host's addresses.
    #[track_caller]
    pub fn send_to<A: ToSocketAddrs>(&self, bytes: &[u8], host: A) -> io::Result<usize> {
        let address = lookup::first(host)?;
        self.0.perform(Direction::Write, |socket| socket.send_to(bytes, address))
    }

    /// Sends a datagram to the connected address.
    #[track_caller]
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.perform(Direction::Write, |socket| socket.send(bytes))
    }

    /// Waits for a datagram, and returns its length and its sender. What does not fit is lost.
    #[track_caller]
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.perform(Direction::Read, |socket| socket.recv_from(buffer))
    }

    /// As [`recv_from`](Self::recv_from), without the sender.
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Direction::Read, |socket| socket.recv(buffer))
    }

    /// As [`recv_from`](Self::recv_from), but leaves the datagram to be received again.
    #[track_caller]
    pub fn peek_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.0.perform(Direction::Read, |socket| socket.peek_from(buffer))
    }

    /// As [`peek_from`](Self::peek_from), without the sender.
    #[track_caller]
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Direction::Read, |socket| socket.peek(buffer))
    }

    timeout_methods!();
    forward!(std::net::UdpSocket {
        local_addr() -> SocketAddr;
        peer_addr() -> SocketAddr;
        set_broadcast(broadcast: bool) -> ();
        broadcast() -> bool;
        set_ttl(ttl: u32) -> ();
        ttl() -> u32;
        set_multicast_loop_v4(looped: bool) -> ();
        multicast_loop_v4() -> bool;
        set_multicast_ttl_v4(ttl: u32) -> ();
        multicast_ttl_v4() -> u32;
        set_multicast_loop_v6(looped: bool) -> ();
        multicast_loop_v6() -> bool;
        join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    });
}
