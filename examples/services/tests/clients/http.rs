use std::io;
use std::process::Stdio;

use crate::support::{Service, assert_has, client, file_of, numbered_lines, read_line, run};

/// curl's option for each protocol, and how it reports that.
const PROTOCOLS: [(&str, &str); 2] = [("--http1.1", "1.1"), ("--http2-prior-knowledge", "2")];

pub fn start() -> Service {
    Service::start(env!("CARGO_BIN_EXE_http"), &[])
}

#[test]
fn curl_is_answered_or_refused_in_both_protocols() {
    let server = start();
    let text = numbered_lines(30_000);
    let (upload, too_large) = (file_of(&text), file_of(vec![0; (8 << 20) + 1]));
    for (option, version) in PROTOCOLS {
        let curl = |rest: &str| {
            let address = &server.address;
            run(&format!("curl -sS {option} -w |%{{http_code}}|%{{http_version}} {address}{rest}"))
        };
        assert_eq!(curl("/panic"), format!("internal server error\n|500|{version}"));
        assert_eq!(curl("/"), format!("Hello, World!|200|{version}"));
        assert_has(&curl("/ --head"), "content-length: 13\r\n");
        assert_eq!(curl("/count/2"), format!("1\n2\n|200|{version}"));
        let echoed = curl(&format!("/echo --data-binary @{}", upload.path().display()));
        assert!(echoed == format!("{text}|200|{version}"), "{option} garbled the echo");
        assert_has(&curl("/count/many"), "from 0 to 255\n|400|");
        assert_has(&curl("/nowhere"), "|404|");
    }
    let upload = format!("{}/echo --data-binary @{}", server.address, too_large.path().display());
    assert_has(&run(&format!("curl -sSi {upload}")), "larger than 8388608 bytes");
    assert_has(&server.answer_to(b"\x16\x03\x01 is not HTTP\r\n\r\n"), "HTTP/1.1 400 ");
    let long_head = format!("GET / HTTP/1.1\r\nlong: {}\r\n\r\n", "x".repeat(200_000));
    assert_has(&server.answer_to(long_head.as_bytes()), "HTTP/1.1 431 ");
}

#[test]
fn wrk_and_h2load_see_no_errors() {
    let server = start();
    let url = format!("http://{}", server.address);
    let report = run(&format!("wrk -t1 -c32 -d1s --timeout 100s {url}/"));
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    assert!(report.contains(" requests in ") && !report.contains(" 0 requests in "), "{report}");

    let report = run(&format!("h2load -n2000 -c4 -m50 {url}/"));
    assert_has(&report, "2000 succeeded, 0 failed");
    assert_has(&report, "(26000) data");
    assert_has(&run(&format!("h2load --h1 -n1000 -c4 -m8 {url}/")), "1000 succeeded, 0 failed");
    // One after another these would take 160 seconds, and meet the watchdog.
    let report = run(&format!("h2load -n400 -c1 -m200 {url}/count/4"));
    assert_has(&report, "400 succeeded, 0 failed");
    let report = run(&format!("h2load -n40 -c1 -m40 {url}/ {url}/panic"));
    assert_has(&report, "20 2xx, 0 3xx, 0 4xx, 20 5xx");
}

#[test]
fn sigterm_lets_responses_finish() {
    for (option, _) in PROTOCOLS {
        let mut server = start();
        let mut curl = client(&format!("curl -sSN {option} {}/count/4", server.address));
        let mut curl = curl.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = curl.stdout.take().unwrap();
        assert_eq!(read_line(&mut lines), "1");
        server.terminate();
        assert_eq!(io::read_to_string(lines).unwrap(), "2\n3\n4\n");
        assert!(curl.wait().unwrap().success() && server.exit_status().success());
    }
}

#[test]
fn a_bad_command_line_is_explained() {
    for (arguments, reason) in [
        (&["--listen", "127.0.0.1"][..], "--listen 127.0.0.1: invalid socket address"),
        (&["--listen"], "--listen needs a value"),
        (&["--port"], "unexpected argument --port"),
    ] {
        let output = client("").arg(env!("CARGO_BIN_EXE_http")).args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_has(&String::from_utf8_lossy(&output.stderr), reason);
    }
}
