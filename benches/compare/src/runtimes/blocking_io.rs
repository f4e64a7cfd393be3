//! The I/O workloads on goro and on may, whose interfaces are both std's.

use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use compare::figure::{Figure, Figures};
use compare::io::{
    ANY_PORT, HTTP_BUFFER, PAGE, READERS, Responder, announce, numbered_pages, read_page,
};
use compare::shape::split;

use crate::net::{TcpListener, TcpStream, UdpSocket};
use crate::{File, go};

pub fn serve_echo(buffer_size: u64) -> ! {
    serve(move |mut stream| {
        let mut buffer = vec![0; buffer_size as usize];
        while let count @ 1.. = stream.read(&mut buffer)? {
            stream.write_all(&buffer[..count])?;
        }
        Ok(())
    })
}

pub fn serve_http() -> ! {
    serve(|mut stream| {
        let (mut buffer, mut responder) = (vec![0; HTTP_BUFFER], Responder::default());
        while let count @ 1.. = stream.read(&mut buffer)? {
            stream.write_all(responder.respond(&buffer[..count]))?;
        }
        Ok(())
    })
}

fn serve(handle: impl Fn(TcpStream) -> io::Result<()> + Copy + Send + 'static) -> ! {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    announce(listener.local_addr().unwrap());
    loop {
        let (stream, _) = listener.accept().unwrap();
        go!(move || stream.set_nodelay(true).and_then(|()| handle(stream)));
    }
}

pub fn serve_udp(buffer_size: u64) -> ! {
    let socket = UdpSocket::bind(ANY_PORT).unwrap();
    announce(socket.local_addr().unwrap());
    let mut buffer = vec![0; buffer_size as usize];
    loop {
        let (count, peer) = socket.recv_from(&mut buffer).unwrap();
        socket.send_to(&buffer[..count], peer).unwrap();
    }
}

pub fn pread(count: u64) -> Figures {
    #[allow(clippy::useless_conversion, reason = "may uses std's files")]
    let file: Arc<File> = Arc::new(numbered_pages().into());
    let start = Instant::now();
    let readers: Vec<_> = split(0..count, READERS)
        .map(|share| {
            let file = Arc::clone(&file);
            go!(move || {
                let mut page = vec![0; PAGE];
                for index in share {
                    read_page(index, &mut page, |page, at| file.read_at(page, at).unwrap());
                }
            })
        })
        .collect();
    for reader in readers {
        reader.join().unwrap();
    }
    vec![Figure::nanos_each(start.elapsed(), count)]
}
