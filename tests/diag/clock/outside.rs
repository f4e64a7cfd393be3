//! Sockets, blocking calls and other threads.

use std::io::{ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::task::Poll;
use std::time::Duration;
use std::{future, thread};

use goro::net::{TcpListener, TcpStream, UdpSocket, UnixStream};
use goro::{chan, go, time};

use super::{HOUR, assert_has, assert_takes, failure_of, impatient, patient};
use crate::support::{Child, on_each_procs, with_procs};

const MOMENT: Duration = Duration::from_millis(20);

fn on_each_back_end(body: impl FnOnce()) {
    let child = Child::running(body);
    for (procs, back_end) in [("1", "uring"), ("8", "uring"), ("1", "epoll"), ("8", "epoll")] {
        child.run(&[("GOMAXPROCS", procs), ("GORO_IO", back_end)]).assert_passed();
    }
}

/// Runs `body`, and checks that the clock stands still although a timer is set.
#[track_caller]
fn assert_holds_clock<T>(body: impl FnOnce() -> T) -> T {
    let _timer = time::after_func(HOUR, || ());
    assert_takes(Duration::ZERO, body)
}

fn connected_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

#[test]
fn a_loopback_server_runs_on_the_virtual_clock() {
    on_each_back_end(|| {
        patient().run(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let echo_slowly = |mut stream: TcpStream| {
                let mut request = [0; 3];
                while stream.read_exact(&mut request).is_ok() {
                    goro::sleep(HOUR);
                    stream.write_all(&request).unwrap();
                }
            };
            go!(move || listener
                .incoming()
                .take(2)
                .for_each(|it| _ = go!(move || echo_slowly(it.unwrap()))));
            assert_takes(HOUR, || goro::sleep(HOUR));
            for is_locked in [false, true] {
                let _lock = is_locked.then(goro::lock_os_thread);
                let mut client = TcpStream::connect(address).unwrap();
                client.set_read_timeout(Some(2 * HOUR)).unwrap();
                for _ in 0..20 {
                    // Nagle's algorithm holds the later bytes back.
                    (0..3).for_each(|byte| client.write_all(&[byte]).unwrap());
                    assert_takes(HOUR, || client.read_exact(&mut [0; 3]).unwrap());
                }
                let error = assert_takes(2 * HOUR, || client.read(&mut [0]).unwrap_err());
                assert_eq!(error.kind(), ErrorKind::WouldBlock);
            }
        });
    });
}

#[test]
fn the_clock_waits_for_data_on_its_way_but_not_for_a_silent_peer() {
    on_each_back_end(|| {
        patient().run(|| {
            let (mut near, mut far) = connected_pair();
            let data = vec![0; 16 << 20];
            assert_holds_clock(|| {
                goro::scope(|s| {
                    go!(s, || near.write_all(&data).unwrap());
                    far.read_exact(&mut data.clone()).unwrap();
                });
            });
            near.set_write_timeout(Some(HOUR)).unwrap();
            assert!(near.write_all(&data).is_err());

            let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
            udp.set_read_timeout(Some(HOUR)).unwrap();
            assert_takes(HOUR, || udp.recv_from(&mut [0]).unwrap_err());
            let (mut unix, _peer) = UnixStream::pair().unwrap();
            unix.set_read_timeout(Some(HOUR)).unwrap();
            assert_takes(HOUR, || unix.read(&mut [0]).unwrap_err());
        });
    });
}

#[test]
fn the_clock_waits_for_a_future_whose_socket_is_ready() {
    on_each_back_end(|| {
        patient().run(|| {
            let (mut near, far) = connected_pair();
            go!(move || {
                for _ in 0..30 {
                    goro::sleep(HOUR);
                    near.write_all(&[0]).unwrap();
                }
            });
            let read = || {
                future::poll_fn(|context| -> Poll<_> {
                    far.poll_read(context, &mut [MaybeUninit::uninit()])
                })
            };
            (0..30).for_each(|_| _ = assert_takes(HOUR, || goro::block_on(read()).unwrap()));
        });
    });
}

#[test]
fn the_clock_does_not_jump_past_real_work() {
    on_each_back_end(|| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            thread::sleep(MOMENT);
            stream.write_all(&[0]).unwrap();
        });
        patient().run(move || {
            assert_holds_clock(|| TcpStream::connect(address)?.read_exact(&mut [0])).unwrap();
            assert_holds_clock(|| goro::blocking(|| thread::sleep(MOMENT)));
            assert_holds_clock(|| go!(|| thread::sleep(MOMENT)).join().unwrap());
            let file = tempfile::NamedTempFile::new().unwrap();
            assert_holds_clock(|| {
                let mut file = goro::fs::File::create(file.path())?;
                file.write_all(&[0; 4096]).and_then(|()| file.sync_all())
            })
            .unwrap();
        });
    });
}

#[test]
fn a_wait_for_an_outsider_is_no_deadlock() {
    on_each_procs(|| {
        patient().run(|| {
            let (sender, receiver) = chan::bounded(0);
            thread::spawn(move || {
                goro::sleep(MOMENT);
                sender.send(()).unwrap();
            });
            assert_takes(Duration::ZERO, || receiver.recv().unwrap());
        });
    });
}

#[test]
fn patience_does_not_run_out_while_an_outsider_is_known_to_be_awaited() {
    with_procs(&[2], || {
        let slow = go!(|| goro::sleep(Duration::from_millis(600)));
        impatient().run(move || slow.join().unwrap());
    });
}

#[test]
fn a_server_that_is_left_listening_is_a_leak() {
    on_each_procs(|| {
        let message = failure_of(patient(), || {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            go!(move || listener.accept());
        });
        assert_has(&message, &["leaked 1 goroutine", file!()]);
    });
}
