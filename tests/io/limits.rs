//! Many descriptors, and too many.

use std::io::Write;
use std::iter;

use goro::net::{TcpListener, TcpStream, UnixStream};
use goro::{go, runtime};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::fixtures::*;

fn use_up_descriptors() -> Vec<std::fs::File> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, 100, hard).unwrap();
    // The monitor has one open now and then.
    let open = || {
        (0..100).find_map(|_| {
            std::fs::File::open("/dev/null").inspect_err(|_| std::thread::yield_now()).ok()
        })
    };
    iter::from_fn(open).collect()
}

#[test]
fn far_more_sockets_than_a_ring_holds_become_ready_together() {
    on_each_backend_with(&[1, 2], || {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
        // Duplicates of one socket, so that one write makes them all ready.
        let count = hard.saturating_sub(100).min(15_000);
        let (near, mut far) = std::os::unix::net::UnixStream::pair().unwrap();
        let start = |_| {
            let stream = UnixStream::from(near.try_clone().unwrap());
            go!(move || read_byte(&stream).unwrap())
        };
        let readers: Vec<_> = (0..count).map(start).collect();
        goro::run(|| goro::sleep(MOMENT));
        runtime::stop_the_world(|| far.write_all(&vec![1; count as usize])).unwrap();
        assert!(readers.into_iter().all(|reader| reader.join().unwrap() == 1));
    });
}

#[test]
fn at_the_descriptor_limit_accept_fails_and_loses_nothing() {
    as_every_caller(|| {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let address = listener.local_addr().unwrap();
        TcpStream::connect(address).unwrap().write_all(&[5]).unwrap();
        listener.wait_readable().unwrap();
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, 0, hard).unwrap();
        assert_eq!(listener.accept().unwrap_err().raw_os_error(), Some(libc::EMFILE));
        assert_eq!(TcpStream::connect(address).unwrap_err().raw_os_error(), Some(libc::EMFILE));
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard).unwrap();
        assert_eq!(read_byte(listener.accept().unwrap().0).unwrap(), 5);
    });
}

#[test]
fn waits_and_closes_work_with_no_descriptor_left_for_the_poller() {
    as_goroutine(|| {
        let (near, mut far) = UnixStream::pair().unwrap();
        let _all = use_up_descriptors();
        let _writer = soon(move || far.write_all(&[1]).map(|()| far));
        assert_eq!(read_byte(&near).unwrap(), 1);
        let clone = near.try_clone().unwrap();
        let closer = soon(move || clone.close().unwrap());
        assert_closed(read_byte(&near));
        closer.join().unwrap();
    });
}
