//! Servers, and reading a file.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use compare::figure::{Figure, Figures};
use compare::io::{
    ANY_PORT, HTTP_BUFFER, PAGE, READERS, Responder, announce, numbered_pages, read_page,
};
use compare::shape::split;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};

pub async fn serve_echo(buffer_size: u64) -> Figures {
    serve(move |mut stream| async move {
        let mut buffer = vec![0; buffer_size as usize];
        while let count @ 1.. = stream.read(&mut buffer).await? {
            stream.write_all(&buffer[..count]).await?;
        }
        Ok(())
    })
    .await
}

pub async fn serve_http() -> Figures {
    serve(|mut stream| async move {
        let (mut buffer, mut responder) = (vec![0; HTTP_BUFFER], Responder::default());
        while let count @ 1.. = stream.read(&mut buffer).await? {
            let response = responder.respond(&buffer[..count]);
            stream.write_all(response).await?;
        }
        Ok(())
    })
    .await
}

pub async fn serve<F>(handle: impl Fn(TcpStream) -> F) -> Figures
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(ANY_PORT.parse().unwrap()).unwrap();
    // The longest backlog, as Go and goro have.
    let listener = socket.listen(i32::MAX as u32).unwrap();
    announce(listener.local_addr().unwrap());
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        _ = stream.set_nodelay(true);
        tokio::spawn(handle(stream));
    }
}

pub async fn serve_udp(buffer_size: u64) -> Figures {
    let socket = UdpSocket::bind(ANY_PORT).await.unwrap();
    announce(socket.local_addr().unwrap());
    let mut buffer = vec![0; buffer_size as usize];
    loop {
        let (count, peer) = socket.recv_from(&mut buffer).await.unwrap();
        socket.send_to(&buffer[..count], peer).await.unwrap();
    }
}

/// Each read goes to the blocking pool, as those of `tokio::fs` do.
pub async fn pread(count: u64) -> Figures {
    let file = Arc::new(numbered_pages());
    let start = Instant::now();
    let read_share = |share| {
        let file = Arc::clone(&file);
        tokio::spawn(async move {
            let mut lent = (file, vec![0; PAGE]);
            for index in share {
                let (file, mut page) = lent;
                let read = move || {
                    read_page(index, &mut page, |page, at| file.read_at(page, at).unwrap());
                    (file, page)
                };
                lent = tokio::task::spawn_blocking(read).await.unwrap();
            }
        })
    };
    for reader in split(0..count, READERS).map(read_share).collect::<Vec<_>>() {
        reader.await.unwrap();
    }
    vec![Figure::nanos_each(start.elapsed(), count)]
}
