//! The debug server, as its clients see it.

mod clients;
mod pages;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn start() -> SocketAddr {
    // The handle is dropped here, which must leave the server running.
    goro::diag::serve(0).unwrap().local_addr()
}

pub fn send(server: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(server).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

pub fn ask(server: SocketAddr, target: &str) -> TcpStream {
    send(server, format!("GET {target} HTTP/1.1\r\nHost: {server}\r\n\r\n"))
}

pub fn receive(mut stream: TcpStream) -> Reply {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

pub fn get(server: SocketAddr, target: &str) -> Reply {
    receive(ask(server, target))
}

/// The body of a page that must be there.
#[track_caller]
pub fn page(server: SocketAddr, target: &str) -> String {
    let reply = get(server, target);
    assert_eq!(reply.status, 200, "{target}: {}", reply.body);
    reply.body
}
