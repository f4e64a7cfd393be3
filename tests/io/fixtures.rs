//! What the I/O tests share.

use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;
use std::{fs, thread};

use goro::net::{TcpListener, TcpStream};
use goro::{JoinHandle, go};

use crate::support::{Child, PROCS, affordable};

pub const ANY_PORT: &str = "127.0.0.1:0";
pub const MOMENT: Duration = Duration::from_millis(2);

/// Runs `body` on a plain thread, in a fresh process for each back end and number of processors.
pub fn on_each_backend_with(procs: &[usize], body: impl FnOnce()) {
    let child = Child::running(body);
    let chosen = affordable(procs).iter().flat_map(|&procs| [("uring", procs), ("epoll", procs)]);
    // The default is made of parts of both.
    for (backend, procs) in chosen.chain([("", 2)]) {
        child.run(&[("GORO_IO", backend), ("GOMAXPROCS", &procs.to_string())]).assert_passed();
    }
}

pub fn as_goroutine(body: fn()) {
    on_each_backend_with(&PROCS, || goro::run(body));
}

/// As a goroutine, as one that is locked to its thread, and as a plain thread.
pub fn as_every_caller(body: fn()) {
    on_each_backend_with(&PROCS, || {
        goro::run(body);
        goro::run(move || (goro::lock_os_thread(), body()).1);
        body();
    });
}

pub fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near, listener.accept().unwrap().0)
}

/// Runs `action` once the caller has most likely begun to wait. Tests hold in either order.
pub fn soon<T: Send + 'static>(action: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    go!(move || {
        goro::sleep(MOMENT);
        action()
    })
}

/// Starts a goroutine, a locked one and a plain thread. The result joins them.
pub fn start_every_caller<T: Send + 'static>(
    body: impl Fn() -> T + Clone + Send + 'static,
) -> impl FnOnce() -> [T; 3] {
    let (second, third) = (body.clone(), body.clone());
    let goroutines = [go!(body), go!(move || (goro::lock_os_thread(), second()).1)];
    let thread = thread::spawn(third);
    move || {
        let [first, second] = goroutines.map(|goroutine| goroutine.join().unwrap());
        [first, second, goro::blocking(|| thread.join()).unwrap()]
    }
}

/// Bytes in which a gap, a repeat or a swap shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(length / period.len() + 1);
    bytes.truncate(length);
    bytes
}

pub fn read_byte(mut source: impl Read) -> io::Result<u8> {
    let mut byte = [0];
    source.read_exact(&mut byte).map(|()| byte[0])
}

/// Writes until that fails.
pub fn flood(mut sink: impl Write) -> io::Error {
    let chunk = vec![0; 1 << 20];
    loop {
        if let Err(error) = sink.write(&chunk) {
            return error;
        }
    }
}

pub fn spawn_echo(stream: TcpStream) -> JoinHandle<()> {
    go!(move || _ = io::copy(&mut &stream, &mut &stream))
}

pub fn round_trips(mut stream: &TcpStream, count: usize) {
    for byte in (0..=u8::MAX).cycle().take(count) {
        stream.write_all(&[byte]).unwrap();
        assert_eq!(read_byte(stream).unwrap(), byte);
    }
}

#[track_caller]
pub fn kind<T: Debug>(result: io::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[track_caller]
pub fn assert_closed<T: Debug>(result: io::Result<T>) {
    result.unwrap_err().downcast::<goro::io::Closed>().unwrap();
}

/// How many are open on something whose name contains `kind`.
pub fn descriptors_of(kind: &str) -> usize {
    let links = fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fd?.path().read_link());
    links.filter(|link| link.to_string_lossy().contains(kind)).count()
}
