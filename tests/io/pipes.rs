//! Pipes, other pollable descriptors, and standard input.

use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};

use goro::context::Context;
use goro::go;
use goro::io::{Pollable, pipe, stdin};
use goro::net::UnixStream;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::eventfd::EventFd;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd;

use crate::fixtures::*;

fn is_nonblocking(fd: impl AsFd) -> bool {
    OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL).unwrap()).contains(OFlag::O_NONBLOCK)
}

#[test]
fn a_pipe_carries_more_than_its_buffer_and_ends_on_a_close() {
    as_every_caller(|| {
        let (mut reader, mut writer) = pipe().unwrap();
        let _kept = writer.try_clone().unwrap();
        go!(move || writer.write_all(&pattern(1 << 20)).and_then(|()| writer.close()));
        let mut received = Vec::new();
        reader.read_to_end(&mut received).unwrap();
        assert!(received == pattern(1 << 20));
    });
}

#[test]
fn any_call_can_wait_and_the_descriptor_comes_back_as_it_was() {
    as_every_caller(|| {
        let counter = Pollable::new(OwnedFd::from(EventFd::new().unwrap())).unwrap();
        let clone = counter.try_clone().unwrap();
        let adder =
            soon(move || clone.write_with(|fd| Ok(unistd::write(fd, &5u64.to_ne_bytes())?)));
        let mut value = [0; 8];
        counter.read_with(|fd| Ok(unistd::read(fd, &mut value)?)).unwrap();
        assert_eq!((u64::from_ne_bytes(value), adder.join().unwrap().unwrap()), (5, 8));
        assert!(!is_nonblocking(counter.into_fd().unwrap()));
    });
}

#[test]
fn a_vanished_peer_is_an_error_even_where_sigpipe_kills() {
    as_every_caller(|| {
        // SAFETY: that installs no handler.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
        fn check(mut near: impl Write, far: impl Send + 'static) {
            soon(move || drop(far));
            flood(&mut near);
            assert_eq!(kind(near.write(b"a")), ErrorKind::BrokenPipe);
            assert_eq!(kind(near.write_vectored(&[IoSlice::new(b"a")])), ErrorKind::BrokenPipe);
        }
        let (near, far) = connection();
        check(near, far);
        let (near, far) = UnixStream::pair().unwrap();
        check(near, far);
        let (far, near) = pipe().unwrap();
        check(near, far);
        let (far, near) = io::pipe().unwrap();
        check(goro::fs::File::from(OwnedFd::from(near)), far);
    });
}

fn check_stdin_on(input: impl AsFd, mut feed: impl Write + Send + 'static) {
    unistd::dup2_stdin(input).unwrap();
    let rival = go!(|| stdin().lock().lines().next().unwrap().unwrap());
    let impatient = Context::background().with_timeout(MOMENT);
    assert_eq!(kind(impatient.run(|| stdin().read_line(&mut String::new()))), ErrorKind::TimedOut);
    let _feeder = soon(move || feed.write_all(b"one\ntwo\n").map(|()| feed));
    assert_eq!(rival.join().unwrap(), "one");
    assert_eq!(stdin().lines().next().unwrap().unwrap(), "two");
    assert!(!is_nonblocking(io::stdin()));
}

#[test]
fn stdin_may_be_a_pipe() {
    as_goroutine(|| {
        let (reader, writer) = io::pipe().unwrap();
        check_stdin_on(reader, writer);
    });
}

#[test]
fn stdin_may_be_a_terminal() {
    as_goroutine(|| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        check_stdin_on(terminal.slave, std::fs::File::from(terminal.master));
    });
}

#[test]
fn stdin_may_be_a_file() {
    as_every_caller(|| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"all of it").and_then(|()| file.rewind()).unwrap();
        unistd::dup2_stdin(file).unwrap();
        assert_eq!(io::read_to_string(stdin()).unwrap(), "all of it");
    });
}
