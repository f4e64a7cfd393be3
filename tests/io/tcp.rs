//! TCP behaves as std's does.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::time::{Duration, Instant};

use goro::go;
use goro::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs, lookup_host};
use socket2::{Domain, SockRef, Socket, Type};

use crate::fixtures::*;

/// A listener whose backlog is full, so that connecting to it waits.
pub fn saturated_listener() -> (SocketAddr, impl Sized) {
    let listener = std::net::TcpListener::bind(ANY_PORT).unwrap();
    SockRef::from(&listener).listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let queued = std::net::TcpStream::connect(address).unwrap();
    let listener = TcpListener::from(listener);
    listener.wait_readable().unwrap();
    (address, (listener, queued))
}

#[test]
fn many_clients_get_their_own_echo() {
    as_every_caller(|| {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let address = listener.local_addr().unwrap();
        let client = move || round_trips(&TcpStream::connect(address).unwrap(), 20);
        let clients: Vec<_> = (0..30).map(|_| go!(client)).collect();
        listener.incoming().take(30).for_each(|stream| _ = spawn_echo(stream.unwrap()));
        clients.into_iter().for_each(|client| client.join().unwrap());
    });
}

#[test]
fn two_clones_read_and_write_in_bulk_at_once() {
    as_every_caller(|| {
        let (mut near, far) = connection();
        SockRef::from(&near).set_send_buffer_size(64 << 10).unwrap();
        spawn_echo(far);
        let (mut clone, sent) = (near.try_clone().unwrap(), pattern(4 << 20));
        let reader = go!(move || {
            let mut received = Vec::new();
            clone.read_to_end(&mut received).map(|_| received)
        });
        assert_eq!(near.write(&sent).unwrap(), sent.len(), "one write takes it all, as std's does");
        near.shutdown(Shutdown::Write).unwrap();
        assert!(reader.join().unwrap().unwrap() == sent);
    });
}

#[test]
fn both_ends_agree_on_addresses_in_each_family() {
    as_every_caller(|| {
        let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
        for host in [ANY_PORT].into_iter().chain(has_ipv6.then_some("[::1]:0")) {
            let listener = TcpListener::bind(host).unwrap();
            let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (far, peer) = listener.accept().unwrap();
            assert_eq!(peer, near.local_addr().unwrap());
            assert_eq!(far.local_addr().unwrap(), near.peer_addr().unwrap());
            near.set_nodelay(true).unwrap();
            assert!(near.try_clone().unwrap().nodelay().unwrap());
        }
    });
}

#[test]
fn vectored_calls_and_peeks_keep_the_order() {
    as_every_caller(|| {
        let (mut near, mut far) = connection();
        soon(move || far.write_vectored(&[b"ab", b"cd", b"ef"].map(|part| IoSlice::new(part))));
        let (mut first, mut second) = ([0; 2], [0; 8]);
        assert_eq!((near.peek(&mut first).unwrap(), &first), (2, b"ab"));
        let buffers = &mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)];
        assert_eq!(near.read_vectored(buffers).unwrap(), 6);
        assert_eq!((&first, &second[..4]), (b"ab", &b"cdef"[..]));
    });
}

#[test]
fn what_follows_a_short_read_is_not_missed() {
    as_every_caller(|| {
        // The end of the stream, which has arrived along with the last bytes.
        let (mut near, mut far) = connection();
        soon(move || far.write_all(b"last"));
        near.wait_readable().unwrap();
        goro::sleep(MOMENT);
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 4);
        assert_eq!(near.read(&mut [0; 64]).unwrap(), 0);

        // Bytes behind an urgent mark, where a read stops.
        let (mut near, mut far) = connection();
        let sender = soon(move || {
            far.write_all(b"ab").unwrap();
            SockRef::from(&far).send_out_of_band(b"!").unwrap();
            far.write_all(b"cd").map(|()| far)
        });
        near.wait_readable().unwrap();
        let _far = sender.join().unwrap().unwrap();
        goro::sleep(MOMENT);
        let mut count = 0;
        while count < 4 {
            count += near.read(&mut [0; 64]).unwrap();
        }
    });
}

#[test]
fn timeouts_are_reported_as_by_std_and_never_early() {
    as_every_caller(|| {
        let (mut near, mut far) = connection();
        assert_eq!(kind(near.set_read_timeout(Some(Duration::ZERO))), ErrorKind::InvalidInput);
        near.set_read_timeout(Some(MOMENT)).unwrap();
        near.set_write_timeout(Some(MOMENT)).unwrap();
        assert_eq!(near.try_clone().unwrap().read_timeout().unwrap(), Some(MOMENT));
        let began = Instant::now();
        assert_eq!(near.read(&mut [0]).unwrap_err().raw_os_error(), Some(nix::libc::EAGAIN));
        assert_eq!(kind(near.wait_readable()), ErrorKind::WouldBlock);
        assert!(began.elapsed() >= 2 * MOMENT);
        assert_eq!(flood(&near).kind(), ErrorKind::WouldBlock);

        near.set_read_timeout(Some(Duration::MAX)).unwrap();
        let _writer = soon(move || far.write_all(&[7]).map(|()| far));
        assert_eq!(read_byte(&near).unwrap(), 7);
    });
}

#[test]
fn connecting_fails_as_with_std() {
    as_every_caller(|| {
        let (address, _held) = saturated_listener();
        assert_eq!(kind(TcpStream::connect_timeout(&address, MOMENT)), ErrorKind::TimedOut);
        assert_eq!(
            kind(TcpStream::connect_timeout(&address, Duration::ZERO)),
            ErrorKind::InvalidInput
        );
        assert_eq!(kind(TcpListener::bind(address)), ErrorKind::AddrInUse);

        let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        deaf.bind(&ANY_PORT.parse::<SocketAddr>().unwrap().into()).unwrap();
        let deaf = deaf.local_addr().unwrap().as_socket().unwrap();
        assert_eq!(kind(TcpStream::connect(deaf)), ErrorKind::ConnectionRefused);
        assert_eq!(kind(TcpStream::connect(&[][..] as &[SocketAddr])), ErrorKind::InvalidInput);
        assert_eq!(kind(TcpStream::connect("127.0.0.1")), ErrorKind::InvalidInput);

        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let live = listener.local_addr().unwrap();
        assert_eq!(TcpStream::connect(&[deaf, live][..]).unwrap().peer_addr().unwrap(), live);
    });
}

#[test]
fn every_form_of_address_resolves_as_with_std() {
    fn check(host: impl ToSocketAddrs) {
        let expected: Vec<_> = host.to_socket_addrs().unwrap().collect();
        assert_eq!(lookup_host(&host).unwrap(), expected);
        let (context, _cancel) = goro::context::Context::background().with_cancel();
        assert_eq!(context.run(|| lookup_host(host)).unwrap(), expected);
    }
    as_every_caller(|| {
        for name in ["localhost", "127.0.0.1"] {
            check((name, 80));
            check((name.to_owned(), 80));
            check(format!("{name}:80"));
            check(format!("{name}:80").as_str());
        }
        check(("::1", 80));
        check((std::net::Ipv4Addr::LOCALHOST, 80));
        check(SocketAddr::from(([127, 0, 0, 1], 80)));
    });
}

#[test]
fn non_blocking_calls_do_not_wait() {
    as_every_caller(|| {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(kind(listener.accept()), ErrorKind::WouldBlock);
        let (mut near, mut far) = connection();
        far.write_all(b"a").unwrap();
        assert_eq!(near.read(&mut [0; 8]).unwrap(), 1);
        near.set_nonblocking(true).unwrap();
        assert_eq!(kind(near.read(&mut [0; 8])), ErrorKind::WouldBlock);
        assert_eq!(flood(&near).kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn a_socket_passes_to_std_and_back_with_its_settings() {
    const LONG: Option<Duration> = Some(Duration::from_secs(600));
    as_every_caller(|| {
        let (near, far) = connection();
        near.set_read_timeout(Some(MOMENT)).unwrap();
        assert_eq!(kind(read_byte(&near)), ErrorKind::WouldBlock);
        near.set_read_timeout(LONG).unwrap();
        let near = near.into_std().unwrap();
        assert_eq!(near.read_timeout().unwrap(), LONG);
        let far = soon(move || (&far).write_all(&[1]).map(|()| far));
        assert_eq!(read_byte(&near).unwrap(), 1, "it blocks again");

        let near = TcpStream::from(near);
        assert_eq!(near.read_timeout().unwrap(), LONG);
        spawn_echo(far.join().unwrap().unwrap());
        round_trips(&near, 10);
    });
}

#[test]
fn a_reset_reaches_a_waiting_reader() {
    as_every_caller(|| {
        let (near, far) = connection();
        SockRef::from(&far).set_linger(Some(Duration::ZERO)).unwrap();
        soon(move || drop(far));
        assert_eq!(kind(io::read_to_string(&near)), ErrorKind::ConnectionReset);
        assert_eq!(flood(&near).kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_reset_that_cuts_a_write_short_is_reported_next() {
    as_every_caller(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (peer, _) = listener.accept().unwrap();
        // Closing with unread data resets the connection.
        goro::go!(move || peer.wait_readable().unwrap());
        let error = stream.write_all(&vec![0; 64 << 20]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
}
