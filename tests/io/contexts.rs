//! Every call ends with the caller's context.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use goro::context::{self, Context};
use goro::fs::{self, File, Route};
use goro::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixStream, lookup_host};
use nix::sys::stat::Mode;

use crate::fixtures::*;
use crate::tcp::saturated_listener;

/// `call` would wait for ever. A deadline ends it, and so does a cancellation.
#[track_caller]
fn assert_ends<T: std::fmt::Debug>(mut call: impl FnMut() -> io::Result<T>) {
    let error = Context::background().with_timeout(MOMENT).run(&mut call).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_eq!(error.downcast::<context::Error>().unwrap(), context::Error::DeadlineExceeded);

    let (context, cancel) = Context::background().with_cancel();
    soon(move || cancel.cancel());
    assert_cancelled(context.run(call));
}

#[track_caller]
fn assert_cancelled<T: std::fmt::Debug>(result: io::Result<T>) {
    let error = result.unwrap_err();
    assert_ne!(error.kind(), ErrorKind::Interrupted);
    assert_eq!(error.downcast::<context::Error>().unwrap(), context::Error::Canceled);
}

#[test]
fn waits_on_sockets_end() {
    as_every_caller(|| {
        let (near, _far) = connection();
        assert_ends(|| io::read_to_string(&near));
        assert_ends(|| near.wait_readable());
        assert_ends(|| Err::<(), _>(flood(&near)));
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        assert_ends(|| listener.accept());
        let (address, _held) = saturated_listener();
        assert_ends(|| TcpStream::connect(address));
        let socket = UdpSocket::bind(ANY_PORT).unwrap();
        assert_ends(|| socket.recv(&mut [0]));

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("full");
        let (_full, sender) =
            (UnixDatagram::bind(&path).unwrap(), UnixDatagram::unbound().unwrap());
        assert_ends(|| (0..).try_for_each(|_| sender.send_to(b"more", &path).map(drop)));
    });
}

#[test]
fn waits_on_pipes_end_however_they_were_opened() {
    as_every_caller(|| {
        let (reader, _writer) = goro::io::pipe().unwrap();
        assert_ends(|| read_byte(&reader));

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("fifo");
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        let fifo = File::options().read(true).write(true).open(&path).unwrap();
        assert_ends(|| read_byte(&fifo));
        assert_ends(|| Err::<(), _>(flood(&fifo)));
    });
}

#[test]
fn calls_that_need_not_wait_fail_too_and_take_nothing() {
    as_every_caller(|| {
        let (mut near, mut far) = connection();
        far.write_all(&[9]).unwrap();
        near.wait_readable().unwrap();
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        let mut file = File::create_new(&path).unwrap();
        file.write_all(b"cached").unwrap();

        let (context, cancel) = Context::background().with_cancel();
        cancel.cancel();
        context.run(|| {
            assert_cancelled(near.read(&mut [0]));
            assert_cancelled(near.write(&[0]));
            assert_cancelled(lookup_host("localhost:80"));
            assert_cancelled(TcpStream::connect(near.peer_addr().unwrap()));
            assert_cancelled(TcpListener::bind(ANY_PORT));
            assert_cancelled(UnixStream::connect(&path));
            assert_cancelled(goro::io::stdin().read(&mut [0]));
            assert_cancelled(fs::read(&path));
            assert_cancelled(fs::write(&path, "lost"));
            for route in [Route::Auto, Route::HandOff, Route::Ring] {
                file.set_route(route);
                assert_cancelled(file.read_at(&mut [0], 0));
                assert_cancelled(file.write(b"lost"));
                assert_cancelled(file.sync_all());
            }
            assert_eq!(context::shield(|| fs::read(&path)).unwrap(), b"cached");
        });
        assert_eq!(read_byte(&near).unwrap(), 9);
    });
}

#[test]
fn the_earlier_of_a_timeout_and_a_deadline_applies() {
    const LONG: Duration = Duration::from_secs(600);
    as_every_caller(|| {
        let (near, _far) = connection();
        for (timeout, deadline, expected) in
            [(MOMENT, LONG, ErrorKind::WouldBlock), (LONG, MOMENT, ErrorKind::TimedOut)]
        {
            near.set_read_timeout(Some(timeout)).unwrap();
            let context = Context::background().with_timeout(deadline);
            assert_eq!(kind(context.run(|| read_byte(&near))), expected);
        }
    });
}

#[test]
fn a_lookup_that_races_with_a_deadline_gives_one_or_the_other() {
    as_every_caller(|| {
        let expected = lookup_host("localhost:80").unwrap();
        for micros in (0..200).step_by(10) {
            let context = Context::background().with_timeout(Duration::from_micros(micros));
            match context.run(|| lookup_host("localhost:80")) {
                Ok(addresses) => assert_eq!(addresses, expected),
                Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
            }
        }
    });
}
