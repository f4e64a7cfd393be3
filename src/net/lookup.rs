//! Turning names into addresses.

use std::any::TypeId;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::ptr;

use crate::chan;
use crate::goroutine::{Builder, blocking};
use crate::io::Bounds;

/// Returns the addresses that `host` stands for, while other goroutines go on.
///
/// A name goes to the system's resolver, on a thread that is given up to it. If the caller's context
/// ends first, the call fails at once and the lookup is left to finish by itself. That needs a copy
/// of the name, so it holds for strings and for pairs of a string and a port, and not for your own
/// implementations of [`ToSocketAddrs`].
///
/// ```
/// let addresses = goro::net::lookup_host("localhost:80")?;
/// assert!(addresses.iter().all(|address| address.ip().is_loopback()));
/// # std::io::Result::Ok(())
/// ```
#[track_caller]
pub fn lookup_host<A: ToSocketAddrs>(host: A) -> io::Result<Vec<SocketAddr>> {
    let bounds = Bounds::begin(None)?;
    if let Some(&address) = recognise::<A, SocketAddr>(&host) {
        return Ok(vec![address]);
    }
    let Some(name) = Name::of(&host) else { return blocking(|| collect(host)) };
    match (name.parse(), bounds.context()) {
        (Some(address), _) => Ok(vec![address]),
        (None, None) => name.resolve(),
        (None, Some(_)) => resolve_within(bounds, name.text.to_owned(), name.port),
    }
}

/// Calls `attempt` with each address until it succeeds. Otherwise returns the last error.
#[track_caller]
pub fn try_each<T>(
    host: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut failure = None;
    for address in lookup_host(host)? {
        match attempt(address) {
            Err(error) => failure = Some(error),
            success => return success,
        }
    }
    Err(failure.unwrap_or_else(no_address))
}

#[inline]
#[track_caller]
pub fn first<A: ToSocketAddrs>(host: A) -> io::Result<SocketAddr> {
    match recognise::<A, SocketAddr>(&host) {
        Some(&address) => Ok(address),
        None => lookup_host(host)?.first().copied().ok_or_else(no_address),
    }
}

fn no_address() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "there is no address to use")
}

fn collect(host: impl ToSocketAddrs) -> io::Result<Vec<SocketAddr>> {
    Ok(host.to_socket_addrs()?.collect())
}

#[track_caller]
fn resolve_within(
    mut bounds: Bounds,
    text: String,
    port: Option<u16>,
) -> io::Result<Vec<SocketAddr>> {
    let (sender, receiver) = chan::bounded(1);
    Builder::new().spawn(move || _ = sender.send(Name { text: &text, port }.resolve()))?;
    receiver.recv_limited(bounds.limit()).unwrap_or_else(|_| {
        bounds.check_context().and(Err(io::Error::other("the name lookup has panicked")))
    })
}

/// Without a port, the text includes one.
#[derive(Clone, Copy)]
struct Name<'a> {
    text: &'a str,
    port: Option<u16>,
}

impl<'a> Name<'a> {
    fn of<A>(host: &'a A) -> Option<Self> {
        let whole = |text| Self { text, port: None };
        let parted = |text, port| Self { text, port: Some(port) };
        None.or_else(|| recognise::<A, &str>(host).map(|text| whole(text)))
            .or_else(|| recognise::<A, String>(host).map(|text| whole(text)))
            .or_else(|| recognise::<A, (&str, u16)>(host).map(|(text, port)| parted(text, *port)))
            .or_else(|| recognise::<A, (String, u16)>(host).map(|(text, port)| parted(text, *port)))
    }

    fn parse(self) -> Option<SocketAddr> {
        match self.port {
            Some(port) => Some((self.text.parse::<IpAddr>().ok()?, port).into()),
            None => self.text.parse().ok(),
        }
    }

    fn resolve(self) -> io::Result<Vec<SocketAddr>> {
        blocking(|| self.port.map_or_else(|| collect(self.text), |port| collect((self.text, port))))
    }
}

/// `value` as a `T`, if it is one or a reference to one. Taking std's trait is what lets generic
/// code port, and that trait has no way to tell a name from an address.
///
/// The lifetimes in `T` are not checked, so `T` must be covariant, and borrow for no longer than `'a`.
#[inline]
fn recognise<'a, A, T: 'a>(value: &'a A) -> Option<&'a T> {
    let is = |other: TypeId| typeid::of::<A>() == other;
    let value = ptr::from_ref(value);
    // SAFETY: the types differ at most in lifetimes. Those in `A` outlive `'a`, and our callers keep
    // what they get for no longer than that.
    unsafe {
        if is(typeid::of::<T>()) {
            Some(&*value.cast())
        } else {
            is(typeid::of::<&T>()).then(|| *value.cast::<&T>())
        }
    }
}
