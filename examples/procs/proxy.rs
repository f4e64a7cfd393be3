//! An HTTP/1.1 proxy on loopback, with its back end and its clients. Connections are kept alive.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;

use goro::net::{TcpListener, TcpStream};

use crate::cipher::Cipher;
use crate::loads::{Step, keep_doing};

const PAGE: usize = 1024;

/// Starts the back end and the proxy, which does `blocks` for each request. Returns its address.
pub fn start(blocks: usize) -> io::Result<SocketAddr> {
    let back_end = serve(|client| Ok(answer(client)))?;
    serve(move |client| Ok(forward(client, Connection::to(back_end)?, blocks)))
}

/// Asks for a new page each time, and checks it.
pub fn client(proxy: SocketAddr) -> io::Result<Step> {
    let (mut proxy, mut serial) = (Connection::to(proxy)?, 0u64);
    let (mut request, mut response, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    Ok(Box::new(move || {
        serial += 1;
        request.clear();
        write!(request, "GET /{serial} HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        proxy.send(&request)?;
        proxy.receive(&mut response)?;
        respond(&request, &mut expected)?;
        (response == expected)
            .then_some(())
            .ok_or_else(|| io::Error::other("a page came back wrong"))
    }))
}

fn answer(mut client: Connection) -> Step {
    let (mut request, mut response) = (Vec::new(), Vec::new());
    Box::new(move || {
        client.receive(&mut request)?;
        respond(&request, &mut response)?;
        client.send(&response)
    })
}

fn forward(mut client: Connection, mut back_end: Connection, blocks: usize) -> Step {
    let (mut message, mut cipher) = (Vec::new(), Cipher::new());
    Box::new(move || {
        client.receive(&mut message)?;
        back_end.send(&message)?;
        back_end.receive(&mut message)?;
        (0..blocks).try_for_each(|_| cipher.do_block())?;
        client.send(&message)
    })
}

/// The page is the request, padded.
fn respond(request: &[u8], response: &mut Vec<u8>) -> io::Result<()> {
    response.clear();
    write!(response, "HTTP/1.1 200 OK\r\nContent-Length: {PAGE}\r\n\r\n")?;
    let end = response.len() + PAGE;
    response.extend(request);
    response.resize(end, b'.');
    Ok(())
}

/// Gives each connection a goroutine, which repeats the step that `begin` makes for it.
fn serve(
    begin: impl Fn(Connection) -> io::Result<Step> + Send + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    keep_doing(move || begin(Connection::new(listener.accept()?.0)?).map(keep_doing));
    Ok(address)
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    fn to(address: SocketAddr) -> io::Result<Self> {
        Self::new(TcpStream::connect(address)?)
    }

    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(message)
    }

    /// Reads one message, head and body. It knows only as much of HTTP as this file speaks, so that
    /// the Go program can do exactly the same work.
    fn receive(&mut self, message: &mut Vec<u8>) -> io::Result<()> {
        message.clear();
        let mut length = 0;
        while !message.ends_with(b"\r\n\r\n") {
            let start = message.len();
            if self.0.read_until(b'\n', message)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if let Some(digits) = message[start..].strip_prefix(b"Content-Length:") {
                length =
                    String::from_utf8_lossy(digits).trim().parse().map_err(io::Error::other)?;
            }
        }
        let head = message.len();
        message.resize(head + length, 0);
        self.0.read_exact(&mut message[head..])
    }
}
