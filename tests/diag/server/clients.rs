//! Addresses, stopping, and clients that misbehave.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::time::Duration;
use std::{fs, thread};

use goro::diag::{self, profile};

use super::{ask, get, page, receive, send, start};
use crate::support::with_procs;

/// Waits until this many threads are making answers.
fn wait_for_workers(count: usize) {
    let workers = || {
        let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
        let names =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
        names.filter(|name| name == "goro-debug\n").count().saturating_sub(1)
    };
    while workers() != count {
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_bare_port_means_loopback_and_a_bad_address_is_explained() {
    with_procs(&[1], || {
        let servers =
            [diag::serve(0), diag::serve("0"), diag::serve(" :0 "), diag::serve("127.0.0.1:0")];
        for server in servers.map(Result::unwrap) {
            let address = server.local_addr();
            assert_eq!(address.ip(), Ipv4Addr::LOCALHOST);
            assert_eq!(server.url(), format!("http://127.0.0.1:{}/debug/pprof/", address.port()));
            assert_eq!(diag::serve(address).unwrap_err().kind(), ErrorKind::AddrInUse);
        }
        for address in ["", "localhost", "70000", "-1", "127.0.0.1:http"] {
            let error = diag::serve(address).unwrap_err().to_string();
            assert!(error.contains(&format!("{address:?}: expected a port")), "{error}");
        }
        assert_eq!(get(start(), "/debug/pprof/trace").status, 503);
        assert_eq!(goro::runtime::stats().procs, 0, "serving should not start the runtime");
    });
}

#[test]
fn stopping_frees_the_port_and_ends_recordings() {
    with_procs(&[1], || {
        let server = diag::serve(0).unwrap();
        let address = server.local_addr();
        let mut waiting = ask(address, "/debug/pprof/profile?seconds=600&debug=1");
        wait_for_workers(1);
        goro::run(|| server.stop());
        assert_eq!(waiting.read(&mut [0]).unwrap(), 0);
        drop(profile::cpu().unwrap());
        TcpListener::bind(address).unwrap();
    });
}

#[test]
fn bad_requests_are_refused_with_the_reason() {
    with_procs(&[1], || {
        let server = start();
        let with = |headers: &str| format!("GET /metrics HTTP/1.1\r\n{headers}\r\n\r\n");
        let cases = [
            (with("Host: LocalHost:1"), 200),
            (with("Host: [::1]:1"), 200),
            (with("Host: [::1]"), 200),
            ("GET /metrics HTTP/1.0\r\n\r\n".into(), 200),
            (with("Host: example.com"), 403),
            (with("Host: localhost.example.com:6060"), 403),
            (with("Host: 127.0.0.1.example.com"), 403),
            (with("Accept: */*"), 400),
            ("\x16\x03\x01 not HTTP".into(), 400),
            (with("Host: localhost\r\nContent-Length: 99999999999"), 413),
            (with("Host: localhost\r\nTransfer-Encoding: chunked"), 413),
            ("POST /metrics HTTP/1.0\r\n\r\n".into(), 405),
            (with(&"A: b\r\n".repeat(200)), 431),
            (format!("GET /{}", "a".repeat(1 << 20)), 431),
        ];
        for (request, status) in cases {
            let reply = receive(send(server, &request));
            assert_eq!(reply.status, status, "{request:.80}: {}", reply.body);
        }
        let unfinished = send(server, "GET /metrics HT");
        unfinished.shutdown(Shutdown::Write).unwrap();
        assert_eq!(receive(unfinished).status, 400);
        for seconds in ["0", "-1", "601", "1e99", "NaN", "soon"] {
            let reply = get(server, &format!("/debug/pprof/block?debug=1&seconds={seconds}"));
            assert!(reply.status == 400 && reply.body.contains("at most 600"), "{seconds}");
        }
        assert_eq!(get(server, "/debug/pprof/goroutine?debug=yes").status, 400);
        assert_eq!(get(server, "/debug/pprof/heap").status, 404);
    });
}

#[test]
fn slow_clients_hold_up_nobody_and_are_sent_away() {
    with_procs(&[1], || {
        let server = start();
        // More than there is room for.
        let silent: Vec<_> = (0..200).map(|_| send(server, "")).collect();
        let dripping = send(server, "GET /metrics HTTP/1.1\r\nA: ");
        let mut writer = dripping.try_clone().unwrap();
        thread::spawn(move || {
            while writer.write_all(b"a").is_ok() {
                thread::sleep(Duration::from_millis(100));
            }
        });
        let mut in_halves = send(server, "GET /met");
        page(server, "/metrics");
        in_halves.write_all(b"rics HTTP/1.0\r\n\r\n").unwrap();
        // It is late only on a machine that is very busy.
        assert!(matches!(receive(in_halves).status, 200 | 408));
        assert!(fs::read_dir("/proc/self/fd").unwrap().count() < 200 + 128 + 20);
        for client in silent.into_iter().chain([dripping]) {
            assert_eq!(receive(client).status, 408);
        }
    });
}

#[test]
fn recordings_are_limited_and_end_when_their_client_leaves() {
    with_procs(&[1], || {
        let server = start();
        let own = profile::cpu().unwrap();
        let second = get(server, "/debug/pprof/profile?debug=1");
        assert!(second.status == 409 && second.body.contains("already being taken"));
        drop(own);

        let (replies, replied) = std::sync::mpsc::channel();
        let clients = [(); 9].map(|()| ask(server, "/debug/pprof/mutex?seconds=600&debug=1"));
        for client in &clients {
            let (client, replies) = (client.try_clone().unwrap(), replies.clone());
            thread::spawn(move || replies.send(receive(client).status));
        }
        assert_eq!(replied.recv(), Ok(429));
        page(server, "/metrics");
        clients.iter().for_each(|client| _ = client.shutdown(Shutdown::Write));
        assert_eq!(Vec::from_iter(replied.iter().take(8)), [200; 8]);
        wait_for_workers(0);
        assert!(page(server, "/debug/pprof/mutex?debug=1").contains("Recording is off"));
    });
}
