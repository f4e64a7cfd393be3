//! [hyper] on goroutines, with the Cargo feature `hyper`.
//!
//! A [`Server`] speaks HTTP/1.1 and HTTP/2 on one port. For each request, a plain function reads
//! the request's body and writes the response's. It may block, and holds up nothing else.
//!
//! ```
//! use std::io::{self, Write};
//!
//! use goro::context::Context;
//! use goro::hyper::Server;
//! use goro::net::{TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let mut client = TcpStream::connect(listener.local_addr()?)?;
//! goro::go!(move || {
//!     Server::new().serve(&Context::background(), listener, |request, response| {
//!         write!(response, "you asked for {}", request.uri().path())
//!     })
//! });
//! client.write_all(b"GET /tea HTTP/1.0\r\n\r\n")?;
//! assert!(io::read_to_string(client)?.ends_with("you asked for /tea"));
//! # io::Result::Ok(())
//! ```
//!
//! The parts also work with hyper's own builders, for servers and clients. [`TcpStream`] and
//! [`UnixStream`] have its I/O traits, and there are an [`Executor`], a [`Timer`] and a [`Service`].
//! Run a connection with [`block_on`](crate::block_on).
//!
//! [`TcpStream`]: crate::net::TcpStream
//! [`UnixStream`]: crate::net::UnixStream

mod connection;
mod pipe;
mod request;
mod response;
mod rt;
mod server;
mod service;
mod site;

#[doc(no_inline)]
pub use hyper::{HeaderMap, Method, StatusCode, Uri, Version, header};
pub use pipe::{ResponseBody, ResponseFuture};
pub use request::{Request, RequestBody};
pub use response::ResponseWriter;
pub use rt::{Executor, Timer};
pub use server::Server;
pub use service::Service;
