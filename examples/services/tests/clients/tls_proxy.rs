use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;

use tempfile::TempDir;

use crate::support::{Service, assert_has, client, output_of, python, read_line};

struct Proxy {
    service: Service,
    cert: String,
    _directory: TempDir,
}

impl Proxy {
    fn start(backend: &str, deadline_ms: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let [cert, key] = ["cert", "key"].map(|it| format!("{}/{it}", directory.path().display()));
        let mut openssl = client(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
                 -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        );
        output_of(openssl.args(["-out", &cert, "-keyout", &key]));
        let arguments =
            ["--cert", &cert, "--key", &key, "--backend", backend, "--deadline-ms", deadline_ms];
        let service = Service::start(env!("CARGO_BIN_EXE_tls-proxy"), &arguments);
        Self { service, cert, _directory: directory }
    }

    /// With a backend that has `serve` deal with one connection.
    fn before(serve: fn(&TcpStream), deadline_ms: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self::start(&listener.local_addr().unwrap().to_string(), deadline_ms);
        thread::spawn(move || serve(&listener.accept().unwrap().0));
        proxy
    }

    fn python(&self, scenario: &str) -> Command {
        python("tls_proxy.py", &[scenario, self.service.port(), &self.cert])
    }

    /// Shuts it down, and returns its log.
    fn finish(&mut self) -> String {
        self.service.terminate();
        assert!(self.service.exit_status().success());
        self.service.log()
    }
}

fn echo(stream: &TcpStream) {
    _ = io::copy(&mut &*stream, &mut &*stream);
}

#[test]
fn curl_gets_through_and_each_event_is_in_its_own_span() {
    let backend = crate::http::start();
    let mut proxy = Proxy::start(&backend.address, "100000");
    let url = format!("https://{}", proxy.service.address);
    let curl =
        |rest: &str| output_of(client(&format!("curl -sS {rest}")).args(["--cacert", &proxy.cert]));
    assert_eq!(curl(&format!("--tls-max 1.2 {url}/")), "Hello, World!");
    let twenty = format!("{url}/count/2 ").repeat(20);
    let at_once = "--parallel --parallel-immediate --http1.0 -w <%{local_port}>";
    let output = curl(&format!("{at_once} {twenty}"));
    // An alert record.
    assert!(proxy.service.answer_to(b"GET / HTTP/1.1\r\n\r\n").starts_with("\x15\x03"));
    assert!(proxy.service.answer_to(b"\x16\x03\x01\xff\xff too long").starts_with("\x15\x03"));

    let log = proxy.finish();
    let ports: Vec<_> = output.split('<').filter_map(|it| Some(it.split_once('>')?.0)).collect();
    assert_eq!((ports.len(), output.matches("2\n").count()), (20, 20), "{output}");
    for port in ports {
        let event = format!(" request{{peer=127.0.0.1:{port}}}: the backend has finished");
        assert_eq!(log.matches(&event).count(), 1, "{event}");
    }
    assert_has(&log, "failed error=received corrupt message");
}

/// The client reads nothing until it has written everything, and each sends more than sockets hold.
#[test]
fn a_blocked_direction_does_not_hold_up_the_other() {
    let backend = |mut stream: &TcpStream| {
        thread::scope(|scope| {
            scope.spawn(move || stream.write_all(&vec![b'd'; 16 << 20]).unwrap());
            let mut upload = vec![0; 16 << 20];
            stream.read_exact(&mut upload).unwrap();
            assert!(upload == vec![b'u'; 16 << 20]);
        });
        stream.write_all(b"!").and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    };
    let mut proxy = Proxy::before(backend, "100000");
    output_of(&mut proxy.python("write_then_read"));
    assert_has(&proxy.finish(), "the client has finished bytes=16777216");
}

#[test]
fn the_deadline_ends_a_silent_handshake_and_a_silent_backend() {
    let mut proxy = Proxy::before(echo, "300");
    assert_eq!(proxy.service.answer_to(b""), "");
    output_of(&mut proxy.python("cut_off"));
    assert_eq!(proxy.finish().matches("deadline has passed").count(), 2);
}

#[test]
fn sigterm_refuses_new_requests_and_lets_others_finish() {
    let mut proxy = Proxy::before(echo, "100000");
    let mut python = proxy.python("two_echoes");
    let mut python = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(read_line(python.stdout.as_mut().unwrap()), "one");
    proxy.service.terminate();
    while !proxy.service.log().contains("shutting down") {
        thread::yield_now();
    }
    assert!(TcpStream::connect(&proxy.service.address).is_err());
    let output = python.wait_with_output().unwrap();
    assert_eq!((output.status.success(), &output.stdout[..]), (true, &b"two\n"[..]));
    assert!(proxy.service.exit_status().success());
}
