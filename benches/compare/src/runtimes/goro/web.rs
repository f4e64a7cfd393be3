//! hyper on goroutines, with a blocking handler and the default settings.

use std::io::Write;

use compare::io::{ANY_PORT, announce};
use goro::context::Context;
use goro::hyper::Server;
use goro::hyper::header::{CONTENT_TYPE, HeaderValue};
use goro::net::TcpListener;

pub fn serve() -> ! {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    announce(listener.local_addr().unwrap());
    let ending = Server::new().serve(&Context::background(), listener, |_, response| {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response.write_all(b"Hello, World!")
    });
    panic!("the server has ended: {ending:?}")
}
