//! TCP, UDP and Unix sockets that block only the goroutine.
//!
//! The types mirror those of [`std::net`] and [`std::os::unix::net`], errors included, so a program
//! ports by changing its imports. They work from plain threads too. Under
//! [`Context::run`](crate::context::Context::run), calls fail once the context has ended.
//!
//! ```
//! use std::io::{self, Write};
//!
//! use goro::go;
//! use goro::net::{Shutdown, TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let mut client = TcpStream::connect(listener.local_addr()?)?;
//! go!(move || {
//!     while let Ok((stream, _)) = listener.accept_retrying() {
//!         go!(move || io::copy(&mut &stream, &mut &stream));
//!     }
//! });
//! client.write_all(b"echo")?;
//! client.shutdown(Shutdown::Write)?;
//! assert_eq!(io::read_to_string(client)?, "echo");
//! # io::Result::Ok(())
//! ```

mod listener;
mod lookup;
mod socket;
mod stream;
mod tcp;
mod udp;
pub mod unix;

#[doc(no_inline)]
pub use std::net::{
    AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6,
    ToSocketAddrs,
};

pub use lookup::lookup_host;
pub use tcp::{Incoming, TcpListener, TcpStream};
pub use udp::UdpSocket;
pub use unix::{UnixDatagram, UnixListener, UnixStream};
