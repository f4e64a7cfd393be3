//! Scenarios about sockets and files: every byte arrives, though timeouts race with it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use goro::context::Context;
use goro::fs::File;
use goro::net::{TcpListener, TcpStream, UnixStream};
use goro::{go, scope, sleep};
use nix::libc::EMFILE;
use rand::{Rng, RngExt};

use crate::lanes::{Dice, fork, moment};

/// Descriptors run out now and then, which is the one error that is allowed.
fn eventually<T>(mut open: impl FnMut() -> io::Result<T>) -> T {
    loop {
        match open() {
            Err(error) if error.raw_os_error() == Some(EMFILE) => sleep(Duration::from_micros(200)),
            result => return result.unwrap(),
        }
    }
}

fn bytes(dice: &mut Dice, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; dice.random_range(1..most)];
    dice.fill_bytes(&mut bytes);
    bytes
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

/// Reads to the end, each time with a timeout that may or may not come first.
fn read_impatiently(mut stream: &TcpStream, dice: &mut Dice) -> Vec<u8> {
    let (mut all, mut buffer) = (Vec::new(), vec![0; dice.random_range(500..20_000)]);
    loop {
        stream.set_read_timeout(Some(moment(dice) + Duration::from_micros(1))).unwrap();
        match stream.read(&mut buffer) {
            Ok(0) => return all,
            Ok(count) => all.extend(&buffer[..count]),
            Err(error) => assert!(is_timeout(&error), "{error}"),
        }
    }
}

pub fn echo(dice: &mut Dice) {
    let listener = eventually(|| TcpListener::bind("127.0.0.1:0"));
    let (address, sent) = (listener.local_addr().unwrap(), bytes(dice, 200_000));
    let mut patience = fork(dice);
    let server = go!(move || {
        let (stream, _) = loop {
            let context = Context::background().with_timeout(moment(&mut patience));
            let accept = || context.run(|| listener.accept()).map(Some);
            let accept =
                || accept().or_else(|error| if is_timeout(&error) { Ok(None) } else { Err(error) });
            if let Some(accepted) = eventually(accept) {
                break accepted;
            }
        };
        io::copy(&mut &stream, &mut &stream).unwrap()
    });
    let (client, chunk) =
        (eventually(|| TcpStream::connect(address)), dice.random_range(500..50_000));
    client.set_nodelay(true).unwrap();
    let echoed = scope(|scope| {
        go!(scope, || {
            sent.chunks(chunk).for_each(|chunk| (&client).write_all(chunk).unwrap());
            client.shutdown(Shutdown::Write).unwrap();
        });
        read_impatiently(&client, dice)
    });
    assert_eq!(server.join().unwrap(), sent.len() as u64);
    assert!(echoed == sent, "{} bytes came back for {}", echoed.len(), sent.len());
}

/// A read ends on a close or a cancellation, and a byte that races with the latter is not lost.
pub fn interrupted_reads(dice: &mut Dice) {
    let (near, far) = eventually(UnixStream::pair);
    let (context, cancel) = Context::background().with_cancel();
    let waits = [(); 3].map(|()| moment(dice));
    scope(|scope| {
        go!(scope, || (sleep(waits[0]), cancel.cancel()));
        go!(scope, || (sleep(waits[1]), (&far).write_all(b"x").unwrap()));
        let mut byte = [0];
        if context.run(|| (&near).read_exact(&mut byte)).is_err() {
            (&near).read_exact(&mut byte).unwrap();
        }
        assert_eq!(&byte, b"x");
        go!(scope, || (sleep(waits[2]), near.close()));
        assert!((&near).read_exact(&mut byte).is_err());
        assert_eq!((&far).read(&mut byte).unwrap(), 0);
    });
}

pub fn files(dice: &mut Dice) {
    const BLOCK: usize = 4096;
    let (file, content) = (File::from(eventually(tempfile::tempfile)), bytes(dice, 20 * BLOCK));
    scope(|scope| {
        for (offset, block) in (0..).step_by(BLOCK).zip(content.chunks(BLOCK)) {
            let file = &file;
            go!(scope, move || {
                file.write_all_at(block, offset).unwrap();
                let mut copy = vec![0; block.len()];
                file.read_exact_at(&mut copy, offset).unwrap();
                assert!(copy == block);
            });
        }
    });
    let mut whole = Vec::new();
    (&file).read_to_end(&mut whole).unwrap();
    assert!(whole == content);
}
