//! What every server needs: an accept that rides out shortages, and a way to hang up.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use goro::context::Context;
use goro::go;
use goro::net::{TcpListener, TcpStream};
use nix::sys::resource::{Resource, setrlimit};

use crate::fixtures::{
    ANY_PORT, MOMENT, assert_closed, connection, flood, kind, on_each_backend_with, soon,
};

#[test]
fn accept_retrying_outlasts_a_lack_of_descriptors_but_not_its_context_or_a_close() {
    on_each_backend_with(&[], || {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        _ = goro::runtime::io_backend();
        setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
        let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        assert_eq!(listener.accept().unwrap_err().raw_os_error(), Some(nix::libc::EMFILE));
        let brief = Context::background().with_timeout(MOMENT);
        assert_eq!(kind(brief.run(|| listener.accept_retrying())), ErrorKind::TimedOut);

        soon(move || drop(hoard));
        assert_eq!(listener.accept_retrying().unwrap().1, client.local_addr().unwrap());
        listener.close().unwrap();
        assert_closed(listener.accept_retrying());
    });
}

#[test]
fn draining_lets_the_peer_finish_but_not_go_on_for_ever() {
    on_each_backend_with(&[], || {
        let (mut near, mut far) = connection();
        let server = go!(move || near.write_all(b"no").and(near.shutdown_and_drain(Duration::MAX)));
        far.write_all(&vec![0; 16 << 20]).unwrap();
        assert_eq!(io::read_to_string(far).unwrap(), "no");
        server.join().unwrap().unwrap();

        let (near, far) = connection();
        go!(move || flood(far));
        assert_eq!(kind(near.shutdown_and_drain(MOMENT)), ErrorKind::TimedOut);
    });
}
