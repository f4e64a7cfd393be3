//! A full-duplex proxy that takes TLS off connections and passes them on to a plain backend.
//!
//! Each connection is one request, with a deadline and a `tracing` span. SIGTERM stops new ones,
//! and lets the others finish.
//!
//!     cargo service tls-proxy -- --cert cert.pem --key key.pem --backend 127.0.0.1:8080

use std::error::Error;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use goro::context::Context;
use goro::net::{Shutdown, TcpStream};
use goro::sync::{ErrGroup, Mutex, WaitGroup};
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection};
use services::Arguments;
use tracing::{Span, info, info_span, warn};

const USAGE: &str =
    "tls-proxy --cert PEM --key PEM --backend ADDRESS [--deadline-ms 30000] [--listen ADDRESS]";
/// What one TLS record holds.
const BUFFER: usize = 16 << 10;

fn main() -> io::Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let running = services::until_terminated()?;
    let mut arguments = Arguments::new(USAGE);
    let [cert, key, backend] = ["--cert", "--key", "--backend"].map(|it| arguments.take(it, None));
    let deadline = Duration::from_millis(arguments.take("--deadline-ms", Some("30000")));
    let config = load(&cert, &key).unwrap_or_else(|error| arguments.refuse(error));
    let listener = arguments.listen("127.0.0.1:8443");

    let requests = WaitGroup::new();
    while let Ok((client, peer)) = running.run(|| listener.accept_retrying()) {
        let (config, backend) = (Arc::clone(&config), backend.clone());
        requests.go(move || {
            // A span follows its goroutine from thread to thread.
            let _span = info_span!("request", %peer).entered();
            // Every read, write and connect inside fails at the deadline, rustls's too.
            let context = Context::background().with_timeout(deadline);
            match context.run(|| proxy(&client, config, &backend)) {
                Ok(()) => info!("done"),
                Err(error) => warn!(%error, "failed"),
            }
            _ = client.shutdown_and_drain(Duration::from_millis(500));
        });
    }
    listener.close()?;
    info!("shutting down");
    requests.wait();
    Ok(())
}

fn load(cert: &String, key: &String) -> Result<Arc<ServerConfig>, Box<dyn Error>> {
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
    let chain = chain.map_err(|error| format!("--cert {cert}: {error}"))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("--key {key}: {error}"))?;
    #[allow(deprecated, reason = "aws-lc-rs adds post-quantum key exchange, but is slow to build")]
    let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?
        .into())
}

fn proxy(mut client: &TcpStream, config: Arc<ServerConfig>, backend: &str) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut tls = ServerConnection::new(config).map_err(io::Error::other)?;
    // On bad input, this sends an alert before it fails.
    while tls.is_handshaking() {
        tls.complete_io(&mut client)?;
    }
    let backend = TcpStream::connect(backend)?;
    backend.set_nodelay(true)?;

    // The lock is never held while a socket waits, so neither direction holds up the other. If one
    // fails, the group cancels the other's I/O.
    let (tls, span) = (Mutex::new(tls), Span::current());
    ErrGroup::new().run(|group| {
        group.go(|| span.in_scope(|| encrypt(&backend, &tls, client)));
        decrypt(client, &tls, &backend)
    })
}

fn decrypt(
    mut client: &TcpStream,
    tls: &Mutex<ServerConnection>,
    mut backend: &TcpStream,
) -> io::Result<()> {
    let (mut buffer, mut plain, mut bytes) = (vec![0; BUFFER], Vec::new(), 0);
    // Empty at first, for what has come along with the handshake.
    let mut unread: &[u8] = &[];
    loop {
        let ending = tls.lock().reader().read_to_end(&mut plain);
        backend.write_all(&plain)?;
        bytes += plain.drain(..).len();
        match ending {
            Ok(_) => break,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Most clients leave without `close_notify`. The backend's protocol has to notice a cut.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(error),
        }
        if unread.is_empty() {
            let count = client.read(&mut buffer)?;
            unread = &buffer[..count];
        }
        let mut tls = tls.lock();
        tls.read_tls(&mut unread)?;
        tls.process_new_packets().map_err(io::Error::other)?;
    }
    info!(bytes, "the client has finished");
    backend.shutdown(Shutdown::Write)
}

/// The only writer to the client, so that records stay in order.
fn encrypt(
    mut backend: &TcpStream,
    tls: &Mutex<ServerConnection>,
    mut client: &TcpStream,
) -> io::Result<()> {
    let (mut buffer, mut records, mut bytes) = (vec![0; BUFFER], Vec::new(), 0);
    loop {
        let count = backend.read(&mut buffer)?;
        let mut tls = tls.lock();
        match count {
            0 => tls.send_close_notify(),
            _ => tls.writer().write_all(&buffer[..count])?,
        }
        while tls.wants_write() {
            tls.write_tls(&mut records)?;
        }
        drop(tls);
        client.write_all(&records)?;
        records.clear();
        bytes += count;
        if count == 0 {
            info!(bytes, "the backend has finished");
            return Ok(());
        }
    }
}
