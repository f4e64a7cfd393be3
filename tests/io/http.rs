//! The adapters for hyper. HTTP/2 is spoken by hand here, and by real clients in examples/services.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use goro::context::{Cancel, Context};
use goro::hyper::header::CONTENT_LENGTH;
use goro::hyper::{Request, ResponseWriter, Server, Timer};
use goro::net::{TcpListener, TcpStream};
use goro::{JoinHandle, chan, go};
use hyper::rt::Timer as _;

use crate::fixtures::{ANY_PORT, MOMENT, kind, on_each_backend_with, read_byte};

const BRIEF: Duration = Duration::from_millis(20);
const HOUR: Duration = Duration::from_secs(3600);
// HTTP/2's frame types.
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GO_AWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

fn in_each_setting(body: impl FnOnce()) {
    on_each_backend_with(&[1], body);
}

/// No timeout ends anything, unless a test sets one.
fn patient() -> Server {
    Server::new().header_timeout(HOUR).stall_timeout(HOUR).shutdown_timeout(HOUR)
}

struct Running {
    address: SocketAddr,
    stop: Cancel,
    ending: JoinHandle<io::Result<()>>,
}

impl Running {
    fn start(
        server: Server,
        handler: impl Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let (address, (context, stop)) =
            (listener.local_addr().unwrap(), Context::background().with_cancel());
        Self {
            address,
            stop,
            ending: go!(move || server.serve(&context.with_value("ours"), listener, handler)),
        }
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    /// `rest` follows the first header.
    fn answer(&self, request: &str, rest: &str) -> String {
        let stream = self.send(&format!("{request} HTTP/1.1\r\nconnection: close\r\n{rest}"));
        io::read_to_string(stream).unwrap()
    }

    fn connect_h2(&self) -> TcpStream {
        let stream = self.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        send_frame(&stream, SETTINGS, 0, 0, &[]);
        stream
    }
}

fn send_frame(mut to: &TcpStream, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    let head = [0, 0, payload.len() as u8, kind, flags];
    to.write_all(&[&head[..], &stream.to_be_bytes(), payload].concat()).unwrap();
}

/// A whole `GET http:///`, from HPACK's static table.
fn get_h2(to: &TcpStream, stream: u32) {
    send_frame(to, HEADERS, 0b101, stream, &[0x82, 0x86, 0x84]);
}

/// The stream and the payload of the next frame of this kind.
fn next_frame(mut from: &TcpStream, kind: u8) -> (u32, Vec<u8>) {
    loop {
        let mut head = [0; 9];
        from.read_exact(&mut head).unwrap();
        let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
        from.read_exact(&mut payload).unwrap();
        if head[3] == kind {
            return (u32::from_be_bytes(head[5..].try_into().unwrap()), payload);
        }
    }
}

fn read_through(stream: &TcpStream, end: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(end.as_bytes()) {
        seen.push(read_byte(stream).unwrap());
    }
    String::from_utf8(seen).unwrap()
}

#[track_caller]
fn assert_answer(answer: String, status: u16, end: &str) {
    assert!(
        answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.ends_with(end),
        "{answer}"
    );
}

#[test]
fn both_bodies_stream_at_once() {
    in_each_setting(|| {
        let server = Running::start(patient(), |mut request, response| {
            while let Ok(byte) = read_byte(request.body_mut()) {
                response.write_all(&[byte.to_ascii_uppercase()])?;
                response.flush()?;
            }
            write!(response, "{}", response.peer_addr().unwrap())
        });
        let mut client = server.send("POST / HTTP/1.1\r\ncontent-length: 3\r\n\r\n");
        for (sent, chunk) in [(b"x", "1\r\nX\r\n"), (b"y", "1\r\nY\r\n"), (b"z", "1\r\nZ\r\n")] {
            client.write_all(sent).unwrap();
            read_through(&client, chunk);
        }
        read_through(&client, &format!("{}\r\n0\r\n\r\n", client.local_addr().unwrap()));
    });
}

#[test]
fn a_request_has_the_servers_values_and_goroutine_locals_of_its_own() {
    goro::goroutine_local! {
        static USER: Cell<Option<chan::Sender<()>>> = Cell::new(None);
    }
    in_each_setting(|| {
        let (report, reports) = chan::unbounded();
        let server = Running::start(patient(), move |_, response| {
            let (user, presence) = chan::bounded(0);
            report.send(presence).unwrap();
            let (earlier, context) = (USER.replace(Some(user)), Context::current());
            write!(response, "{} {:?}!", earlier.is_some(), context.value::<&str>())
        });
        let mut client = server.send("");
        for _ in 0..5 {
            client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
            assert_answer(read_through(&client, "!"), 200, "false Some(\"ours\")!");
            assert_eq!(reports.recv().unwrap().try_recv(), Err(chan::TryRecvError::Disconnected));
        }
    });
}

#[test]
fn a_failure_is_a_500_or_a_response_that_is_visibly_cut_off() {
    in_each_setting(|| {
        let server = Running::start(patient(), |request, response| {
            response.write_all(b"secret")?;
            match request.uri().path() {
                "/panic" => panic!("on purpose"),
                "/fail" => Err(io::Error::other("on purpose")),
                "/late" => response.flush().map(|()| panic!("on purpose")),
                length => {
                    Ok(_ =
                        response.headers_mut().insert(CONTENT_LENGTH, length[1..].parse().unwrap()))
                }
            }
        });
        for path in ["/panic", "/fail", "/5", "/7"] {
            assert_answer(
                server.answer(&format!("GET {path}"), "\r\n"),
                500,
                "\ninternal server error\n",
            );
        }
        assert!(!server.answer("GET /late", "\r\n").ends_with("0\r\n\r\n"));
        let unchunked = io::read_to_string(server.send("GET /late HTTP/1.0\r\n\r\n"));
        assert_eq!(kind(unchunked), ErrorKind::ConnectionReset);
        assert_answer(server.answer("GET /6", "\r\n"), 200, "\r\n\r\nsecret");
        assert_answer(server.answer("HEAD /7", "\r\n"), 200, "\r\n\r\n");
    });
}

#[test]
fn a_body_that_is_too_large_malformed_or_stalled_is_refused() {
    in_each_setting(|| {
        let echo = |request: Request, response: &mut ResponseWriter| {
            response.write_all(io::read_to_string(request.into_body())?.as_bytes())
        };
        let server = Running::start(patient().max_body_size(4), echo);
        let chunked =
            |body| server.answer("POST /", &format!("transfer-encoding: chunked\r\n\r\n{body}"));
        assert_answer(chunked("2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n"), 200, "abcd");
        assert_answer(chunked("2\r\nab\r\n3\r\ncde\r\n0\r\n\r\n"), 413, "larger than 4 bytes\n");
        assert_answer(chunked("no size\r\n"), 400, "malformed or cut short\n");
        assert_answer(server.answer("POST /", "content-length: 5\r\n\r\n"), 413, "4 bytes\n");

        let server = Running::start(patient().stall_timeout(10 * BRIEF), echo);
        assert_answer(server.answer("POST /", "content-length: 2\r\n\r\na"), 408, "stalled\n");
    });
}

#[test]
fn connections_that_bring_no_request_are_closed() {
    in_each_setting(|| {
        let server = Running::start(patient().header_timeout(BRIEF), |_, _| Ok(()));
        for start in ["", "GET / HTTP/1.1\r\n", "PRI * HT", "GET / HTTP/1.1\r\n\r\n"] {
            // Under load it may close before it has read, which is a reset.
            _ = io::read_to_string(server.send(start));
        }
        let server =
            Running::start(patient().header_timeout(BRIEF).stall_timeout(BRIEF), |_, _| Ok(()));
        _ = io::copy(&mut server.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), &mut io::sink());

        let server = Running::start(patient().header_timeout(Duration::ZERO), |_, _| Ok(()));
        assert_eq!(kind(server.ending.join().unwrap()), ErrorKind::InvalidInput);
    });
}

#[test]
fn a_handler_learns_that_its_client_has_left_or_stalled() {
    in_each_setting(|| {
        let (report, reports) = chan::unbounded();
        let handler = move |request: Request, response: &mut ResponseWriter| {
            response.flush()?;
            let kind = match request.uri().path() {
                "/" => io::Error::from(Context::current().wait()).kind(),
                _ => crate::fixtures::flood(response).kind(),
            };
            report.send(kind).unwrap();
            Ok(())
        };
        let server = Running::start(patient(), handler.clone());
        read_through(&server.send("GET / HTTP/1.1\r\n\r\n"), "\r\n\r\n");
        assert_eq!(reports.recv(), Ok(ErrorKind::Other));
        let h2 = server.connect_h2();
        get_h2(&h2, 1);
        next_frame(&h2, HEADERS);
        send_frame(&h2, RESET, 0, 1, &[0, 0, 0, 8]);
        assert_eq!(reports.recv(), Ok(ErrorKind::Other));
        // Its response is whole, and so only the connection's end can tell it.
        server.answer("HEAD /", "\r\n");
        assert_eq!(reports.recv(), Ok(ErrorKind::Other));
        server.answer("HEAD /flood", "\r\n");
        assert_eq!(reports.recv(), Ok(ErrorKind::BrokenPipe));

        let server = Running::start(patient().stall_timeout(BRIEF), handler);
        let _unread = server.send("GET /flood HTTP/1.1\r\n\r\n");
        reports.recv().unwrap();
    });
}

#[test]
fn streams_block_independently_and_resets_do_not_pile_up_handlers() {
    in_each_setting(|| {
        let (arrive, arrivals) = chan::unbounded();
        let server = Running::start(patient(), move |_, response| {
            let (answer, answered) = chan::bounded::<&str>(0);
            arrive.send(answer).unwrap();
            response.write_all(answered.recv().unwrap_or_default().as_bytes())
        });
        let h2 = server.connect_h2();
        h2.set_nodelay(true).unwrap();
        let start = |stream| (get_h2(&h2, stream), arrivals.recv().unwrap()).1;
        for (stream, answer) in [(1, start(1)), (3, start(3))].into_iter().rev() {
            answer.send("done").unwrap();
            assert_eq!(next_frame(&h2, DATA), (stream, b"done".to_vec()));
        }

        let h2 = server.connect_h2();
        h2.set_nodelay(true).unwrap();
        let reset = |stream| {
            get_h2(&h2, stream);
            (arrivals.recv().unwrap(), send_frame(&h2, RESET, 0, stream, &[0, 0, 0, 8]))
        };
        let _blocked: Vec<_> = (1..).step_by(2).take(400).map(reset).collect();
        get_h2(&h2, 801);
        assert!(next_frame(&h2, DATA).1.starts_with(b"too many"));
    });
}

#[test]
fn a_shutdown_closes_idle_connections_and_waits_for_requests() {
    in_each_setting(|| {
        let (release, released) = chan::bounded::<()>(0);
        let server = Running::start(patient(), move |request, response| {
            if request.uri() == "/" {
                response.flush()?;
                _ = released.recv();
            }
            response.write_all(b"done")
        });
        let [idle, busy] =
            ["/idle", "/"].map(|path| server.send(&format!("GET {path} HTTP/1.1\r\n\r\n")));
        let h2 = server.connect_h2();
        get_h2(&h2, 1);
        next_frame(&h2, HEADERS);
        read_through(&idle, "done");
        read_through(&busy, "\r\n\r\n");

        server.stop.cancel();
        assert_eq!(io::read_to_string(idle).unwrap(), "");
        next_frame(&h2, GO_AWAY);
        assert_eq!(kind(TcpStream::connect(server.address)), ErrorKind::ConnectionRefused);
        assert!(!server.ending.is_finished());
        drop(release);
        assert_eq!(io::read_to_string(busy).unwrap(), "4\r\ndone\r\n0\r\n\r\n");
        assert_eq!(next_frame(&h2, DATA).1, b"done");
        drop(h2);
        server.ending.join().unwrap().unwrap();
    });
}

#[test]
fn a_shutdown_gives_up_on_an_idle_client_that_ignores_it_but_not_on_a_slow_one() {
    crate::support::with_procs(&[2], || {
        let server = Running::start(patient(), |_, response| response.write_all(b"done"));
        let [slow, idle] = [(); 2].map(|()| server.connect_h2());
        // Each stream's window starts at one byte.
        send_frame(&slow, SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 1]);
        for (client, data) in [(&slow, "d"), (&idle, "done")] {
            get_h2(client, 1);
            assert_eq!(next_frame(client, DATA).1, data.as_bytes());
        }
        server.stop.cancel();
        io::copy(&mut &idle, &mut io::sink()).unwrap();
        goro::sleep(BRIEF);
        send_frame(&slow, WINDOW_UPDATE, 0, 1, &[0, 0, 0, 3]);
        assert_eq!(next_frame(&slow, DATA).1, b"one");
        drop(slow);
        server.ending.join().unwrap().unwrap();
    });
}

#[test]
fn a_shutdown_cancels_requests_that_outlast_it() {
    in_each_setting(|| {
        let (report, reports) = chan::unbounded();
        let server = Running::start(patient().shutdown_timeout(MOMENT), move |_, response| {
            response.flush().map(|()| report.send(Context::current().wait()).unwrap())
        });
        let client = server.send("GET / HTTP/1.1\r\n\r\n");
        read_through(&client, "\r\n\r\n");
        server.stop.cancel();
        assert_eq!(kind(server.ending.join().unwrap()), ErrorKind::TimedOut);
        reports.recv().unwrap();
        assert_eq!(io::read_to_string(client).unwrap(), "");
    });
}

#[test]
fn a_sleep_that_is_moved_either_way_ends_at_its_new_time() {
    crate::support::with_procs(&[2], || {
        for (first, second) in [(HOUR, MOMENT), (MOMENT, BRIEF)] {
            let (mut sleep, deadline) = (Timer.sleep(first), Timer.now() + second);
            let mut is_moved = false;
            goro::block_on(std::future::poll_fn(|task| {
                let polled = sleep.as_mut().poll(task);
                if std::mem::replace(&mut is_moved, true) {
                    return polled;
                }
                Timer.reset(&mut sleep, deadline);
                // Under load the first time may have come already.
                if polled.is_ready() { sleep.as_mut().poll(task) } else { polled }
            }));
            assert!(Timer.now() >= deadline);
        }
    });
}
