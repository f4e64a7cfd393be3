//! An HTTP/1.1 and HTTP/2 server on hyper, whose handlers are plain blocking code.
//!
//!     cargo service http
//!     curl --http2-prior-knowledge http://127.0.0.1:8080/count/5

use std::io::{self, Write};
use std::time::Duration;

use goro::context::Context;
use goro::hyper::header::{CONTENT_TYPE, HeaderValue};
use goro::hyper::{Request, ResponseWriter, Server, StatusCode};
use services::Arguments;

const LARGEST_BODY: u64 = 8 << 20;
const TICK: Duration = Duration::from_millis(100);

fn main() -> io::Result<()> {
    let running = services::until_terminated()?;
    let listener = Arguments::new("http [--listen ADDRESS]").listen("127.0.0.1:8080");
    Server::new().max_body_size(LARGEST_BODY).serve(&running, listener, handle)
}

fn handle(request: Request, response: &mut ResponseWriter) -> io::Result<()> {
    let (head, mut body) = request.into_parts();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    match (head.method.as_str(), head.uri.path()) {
        ("GET" | "HEAD", "/") => response.write_all(b"Hello, World!"),
        // Both bodies stream: the first bytes go back before the last have come.
        ("POST", "/echo") => io::copy(&mut body, response).map(drop),
        ("GET", "/panic") => panic!("this harms no other request"),
        ("GET", path) if path.starts_with("/count/") => count(&path["/count/".len()..], response),
        _ => response.refuse(StatusCode::NOT_FOUND, "try GET /, GET /count/N or POST /echo"),
    }
}

/// Sends a line every tick. Its sleep blocks no other request, not even on the same connection.
fn count(last: &str, response: &mut ResponseWriter) -> io::Result<()> {
    let Ok(last) = last.parse::<u8>() else {
        return response.refuse(StatusCode::BAD_REQUEST, "count to a number from 0 to 255");
    };
    for number in 1..=last {
        // This context ends if the client leaves.
        Context::current().sleep(TICK)?;
        writeln!(response, "{number}")?;
        response.flush()?;
    }
    Ok(())
}
