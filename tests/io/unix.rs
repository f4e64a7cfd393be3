//! Unix sockets.

use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;

use goro::go;
use goro::net::unix::SocketAddr;
use goro::net::{UnixDatagram, UnixListener, UnixStream};
use socket2::SockRef;

use crate::fixtures::*;

#[test]
fn a_stream_carries_more_than_its_buffer() {
    as_every_caller(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        go!(move || far.write_all(&pattern(1 << 20)));
        let mut received = Vec::new();
        near.read_to_end(&mut received).unwrap();
        assert!(received == pattern(1 << 20));
    });
}

#[test]
fn clients_wait_for_room_in_the_backlog() {
    as_every_caller(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket");
        assert_eq!(kind(UnixStream::connect(&path)), ErrorKind::NotFound);
        let name = format!("goro-test-{}", std::process::id());
        for address in [SocketAddr::from_pathname(&path), SocketAddr::from_abstract_name(name)] {
            let address = address.unwrap();
            let listener = UnixListener::bind_addr(&address).unwrap();
            SockRef::from(&listener).listen(0).unwrap();
            let clients =
                start_every_caller(move || UnixStream::connect_addr(&address)?.write(b"hi"));
            goro::sleep(MOMENT);
            for stream in listener.incoming().take(3) {
                assert_eq!(io::read_to_string(stream.unwrap()).unwrap(), "hi");
            }
            assert_eq!(clients().map(Result::unwrap), [2; 3]);
        }
    });
}

#[test]
fn datagrams_wait_for_room_whether_connected_or_not() {
    as_every_caller(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket");
        let receiver = UnixDatagram::bind(&path).unwrap();
        let [connected, loose] = [(); 2].map(|()| UnixDatagram::unbound().unwrap());
        connected.connect(&path).unwrap();
        let senders = [
            go!(move || (0..600).for_each(|_| _ = connected.send(b"a").unwrap())),
            go!(move || (0..600).for_each(|_| _ = loose.send_to(b"bb", &path).unwrap())),
        ];
        goro::sleep(MOMENT);
        assert_eq!((0..1200).map(|_| receiver.recv(&mut [0; 4]).unwrap()).sum::<usize>(), 1800);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
    });
}

#[test]
fn a_shutdown_ends_a_wait_for_a_datagram() {
    as_every_caller(|| {
        let (socket, _peer) = UnixDatagram::pair().unwrap();
        let clone = socket.try_clone().unwrap();
        soon(move || clone.shutdown(std::net::Shutdown::Read).unwrap());
        assert_eq!(socket.recv(&mut [0; 8]).unwrap(), 0);
        assert_eq!(socket.recv_from(&mut [0; 8]).unwrap().0, 0);
    });
}
