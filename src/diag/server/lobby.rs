//! The thread that attends to all connections, and starts one more for each request.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::{Duration, Instant};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::connection::{Connection, Progress};
use super::http::{Request, Status};
use super::{lock, routes};
use crate::sys::thread;

/// How many connections may be reading or writing. One more displaces the one nearest its end.
const MAX_CONNECTIONS: usize = 128;
/// How many answers may be in the making.
const MAX_WORKERS: usize = 32;
/// How long the listener rests when the process is out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// What the lobby shares with its workers. It goes when the last of those threads ends.
struct Shared {
    /// Readable for good, once the server is to stop.
    stop: EventFd,
    answered: Mutex<Vec<Connection>>,
    /// Readable when `answered` has grown.
    doorbell: EventFd,
    /// Never sent on. It comes last, so that it is dropped after the connections.
    _alive: mpsc::Sender<()>,
}

/// Stops a server.
pub struct Remote {
    shared: Weak<Shared>,
    ended: Mutex<mpsc::Receiver<()>>,
}

impl Remote {
    pub fn stop(self) {
        if let Some(shared) = self.shared.upgrade() {
            _ = shared.stop.write(1);
        }
        _ = lock(&self.ended).recv();
    }
}

/// Whoever waits for an answer.
pub struct Client<'a> {
    stream: &'a TcpStream,
    shared: &'a Shared,
}

impl Client<'_> {
    /// Sleeps until `time`, or returns `false` as soon as the client hangs up or the server stops.
    pub fn waits_until(&self, time: Instant) -> bool {
        let hang_up = PollFlags::from_bits_retain(libc::POLLRDHUP);
        let mut ends = [readable(&self.shared.stop), PollFd::new(self.stream.as_fd(), hang_up)];
        wait_for(&mut ends, Some(time));
        ends.iter().all(|end| end.any() == Some(false))
    }
}

pub fn start(listener: TcpListener) -> io::Result<Remote> {
    listener.set_nonblocking(true)?;
    let event = || EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
    let (_alive, ended) = mpsc::channel();
    let shared = Shared { stop: event()?, answered: Mutex::default(), doorbell: event()?, _alive };
    let lobby = Lobby {
        is_local: listener.local_addr()?.ip().is_loopback(),
        listener,
        rests_until: None,
        connections: Vec::new(),
        shared: Arc::new(shared),
    };
    let remote = Remote { shared: Arc::downgrade(&lobby.shared), ended: Mutex::new(ended) };
    thread::spawn(c"goro-debug", move || lobby.run())?;
    Ok(remote)
}

struct Lobby {
    listener: TcpListener,
    is_local: bool,
    rests_until: Option<Instant>,
    connections: Vec<Connection>,
    /// Last, so that the port is closed by the time that [`Remote::stop`] returns.
    shared: Arc<Shared>,
}

impl Lobby {
    fn run(mut self) {
        while let Some(readiness) = self.wait() {
            let now = Instant::now();
            for (connection, is_ready) in
                mem::take(&mut self.connections).into_iter().zip(readiness)
            {
                let progress = if is_ready {
                    connection.advance(self.is_local)
                } else {
                    Progress::Waits(connection)
                };
                self.follow(match progress {
                    Progress::Waits(late) if late.deadline <= now => late.expire(),
                    progress => progress,
                });
            }
            _ = self.shared.doorbell.read();
            self.connections.append(&mut lock(&self.shared.answered));
            self.accept_one();
            self.make_room();
        }
    }

    /// Returns which connections are ready, or `None` if the server is to stop.
    fn wait(&self) -> Option<Vec<bool>> {
        let mut awaited = vec![readable(&self.shared.stop)];
        awaited.extend(self.connections.iter().map(Connection::interest));
        awaited.push(readable(&self.shared.doorbell));
        awaited.extend(self.rests_until.is_none().then(|| readable(&self.listener)));
        let deadlines = self.connections.iter().map(|connection| connection.deadline);
        wait_for(&mut awaited, deadlines.chain(self.rests_until).min());
        let mut readiness = awaited.iter().map(|polled| polled.any().unwrap_or(true));
        (readiness.next() == Some(false)).then(|| readiness.collect())
    }

    fn follow(&mut self, progress: Progress) {
        match progress {
            Progress::Waits(connection) => self.connections.push(connection),
            Progress::Asks(stream, request) => self.start_worker(stream, request),
            Progress::Closed => {}
        }
    }

    /// One a round, so that in a flood each has been read long before it is displaced.
    fn accept_one(&mut self) {
        self.rests_until = None;
        match self.listener.accept() {
            Ok((stream, _)) => self.connections.extend(Connection::accepted(stream)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => self.rests_until = Some(Instant::now() + ACCEPT_RETRY),
        }
    }

    fn make_room(&mut self) {
        if self.connections.len() > MAX_CONNECTIONS {
            self.connections.sort_by_key(|connection| connection.deadline);
            let surplus = self.connections.len() - MAX_CONNECTIONS;
            self.connections.drain(..surplus).for_each(|displaced| drop(displaced.expire()));
        }
    }

    fn start_worker(&mut self, stream: TcpStream, request: Request) {
        let with_body = request.wants_body;
        let refusal = if Arc::strong_count(&self.shared) > MAX_WORKERS {
            Status::TooManyRequests.because(format!("{MAX_WORKERS} requests are being served"))
        } else {
            let shared = Arc::clone(&self.shared);
            let started = stream.try_clone().and_then(|stream| {
                thread::spawn(c"goro-debug", move || work(stream, &request, &shared))
            });
            let Err(error) = started else { return };
            Status::Unavailable.because(error)
        };
        self.connections.push(Connection::answering(stream, refusal, with_body));
    }
}

fn work(stream: TcpStream, request: &Request, shared: &Shared) {
    let answer = || routes::answer(request, &Client { stream: &stream, shared });
    let response = panic::catch_unwind(AssertUnwindSafe(answer))
        .unwrap_or_else(|_| Status::InternalError.because("goro panicked: see stderr"));
    let connection = Connection::answering(stream, response, request.wants_body);
    lock(&shared.answered).push(connection);
    _ = shared.doorbell.write(1);
}

fn readable(descriptor: &impl AsFd) -> PollFd<'_> {
    PollFd::new(descriptor.as_fd(), PollFlags::POLLIN)
}

fn wait_for(any: &mut [PollFd<'_>], deadline: Option<Instant>) {
    let timeout = || match deadline.map(|end| end.saturating_duration_since(Instant::now())) {
        Some(left) => left.as_micros().div_ceil(1000).try_into().unwrap_or(PollTimeout::MAX),
        None => PollTimeout::NONE,
    };
    while poll(any, timeout()) == Err(nix::Error::EINTR) {}
}
