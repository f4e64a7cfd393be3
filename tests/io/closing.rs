//! Closing and dropping.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use goro::go;
use goro::net::{Shutdown, TcpListener, UdpSocket};

use crate::fixtures::*;

#[test]
fn a_close_wakes_every_caller_on_every_clone() {
    as_every_caller(|| {
        let (near, mut far) = connection();
        let [reading, writing] = [(); 2].map(|()| Arc::new(near.try_clone().unwrap()));
        let readers = start_every_caller(move || read_byte(&*reading));
        let writers = start_every_caller(move || flood(&*writing));
        goro::sleep(MOMENT);
        near.close().unwrap();
        readers().into_iter().for_each(assert_closed);
        writers().into_iter().for_each(|error| assert_closed::<()>(Err(error)));
        // The handle is still there, and yet the peer sees the end.
        far.read_to_end(&mut Vec::new()).unwrap();
        near.close().unwrap();
        assert_closed(near.local_addr());
        assert_closed(near.try_clone());
        assert_closed(near.wait_readable());
    });
}

#[test]
fn a_closed_socket_keeps_its_number_from_others() {
    as_every_caller(|| {
        let (mut near, _far) = connection();
        near.close().unwrap();
        let others = connection();
        assert!(![others.0.as_raw_fd(), others.1.as_raw_fd()].contains(&near.as_raw_fd()));
        assert_closed(near.write(b"stray"));
    });
}

#[test]
fn a_shutdown_ends_a_waiting_read() {
    as_every_caller(|| {
        let (mut near, _far) = connection();
        let clone = near.try_clone().unwrap();
        soon(move || clone.shutdown(Shutdown::Read).unwrap());
        assert_eq!(near.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn the_peer_sees_a_drop_after_a_timeout() {
    as_every_caller(|| {
        let (near, mut far) = connection();
        near.set_read_timeout(Some(MOMENT)).unwrap();
        assert_eq!(kind(read_byte(&near)), ErrorKind::WouldBlock);
        drop(near);
        assert_eq!(far.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn an_address_is_free_as_soon_as_its_socket_is_closed_or_dropped() {
    as_every_caller(|| {
        // An address of this process's own, so that no other test takes the port meanwhile.
        let [_, high, middle, low] = (std::process::id() | 1 << 23).to_be_bytes();
        let mut address = std::net::SocketAddr::from(([127, high, middle, low], 0));
        for _ in 0..30 {
            let listener = TcpListener::bind(address).unwrap();
            address = listener.local_addr().unwrap();
            let clone = listener.try_clone().unwrap();
            let acceptor = go!(move || clone.accept());
            goro::sleep(MOMENT / 20);
            listener.close().unwrap();
            drop(TcpListener::bind(address).unwrap());
            assert_closed(acceptor.join().unwrap());

            let socket = UdpSocket::bind(address).unwrap();
            socket.set_read_timeout(Some(MOMENT / 20)).unwrap();
            drop(go!(move || (socket.recv(&mut [0]), socket)).join().unwrap());
        }
    });
}
