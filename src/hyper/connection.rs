//! One connection of a [`Server`](super::Server), from its first byte to its last handler.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use hyper::Version;
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use socket2::SockRef;

use super::request::Refusal;
use super::response::Terms;
use super::rt::Sleep;
use super::service::{self, Lifetime};
use super::site::{Phase, Site};
use super::{Request, ResponseFuture, ResponseWriter};
use crate::context::{Cancel, Context};
use crate::net::TcpStream;
use crate::sched::Driver;
use crate::sys::descriptor;

pub const MOST_STREAMS: u32 = 200;
/// Handlers outlive the streams that a client resets, so those need a limit of their own.
const MOST_HANDLERS: usize = 2 * MOST_STREAMS as usize;
/// How long a client gets to notice that its connection is ending.
const LINGER: Duration = Duration::from_millis(500);

/// What a connection shares with its handlers, which are counted by their references to it. The
/// flags are Relaxed: the connection's future sets all but `was_active`, which only steers timeouts.
struct Client<F> {
    site: Arc<Site<F>>,
    peer: SocketAddr,
    /// Ends with the connection.
    context: Arc<Context>,
    /// Shared by the pieces of HTTP/2 responses that hyper has yet to write.
    receipt: Arc<()>,
    /// hyper's own timeout covers the time between its requests.
    speaks_http1: AtomicBool,
    /// In HTTP/1.0, a response may end where the connection does.
    speaks_http10: AtomicBool,
    /// A handler has ended since the last look.
    was_active: AtomicBool,
    /// The rest of a body, or HTTP/2's own frames.
    may_be_sending: AtomicBool,
}

enum Ending {
    Orderly,
    /// hyper has refused a request.
    Malformed,
    CutOff,
}

pub fn start<F>(site: &Arc<Site<F>>, stream: TcpStream, peer: SocketAddr)
where
    F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
{
    site.clients.add(1);
    let (context, cancel) = site.values.with_cancel();
    let client = Arc::new(Client {
        site: Arc::clone(site),
        peer,
        context: Arc::new(context),
        receipt: Arc::default(),
        speaks_http1: AtomicBool::new(false),
        speaks_http10: AtomicBool::new(false),
        was_active: AtomicBool::new(false),
        may_be_sending: AtomicBool::new(false),
    });
    Driver::spawn(async move { _ = client.serve(stream, cancel).await });
}

impl<F> Client<F>
where
    F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
{
    async fn serve(self: Arc<Self>, stream: TcpStream, cancel: Cancel) -> io::Result<()> {
        let cancel = cancel.into_guard();
        stream.set_nodelay(true)?;
        // For the end of a response, which no handler waits for. Some sandboxes lack the option.
        let stall_timeout = self.site.server.limits.stall_timeout;
        _ = SockRef::from(&stream).set_tcp_user_timeout(Some(stall_timeout));
        let ending = self.converse(stream.try_clone()?).await;
        drop(cancel);
        match ending {
            // Only a reset tells the client that the response is not whole.
            Ending::CutOff if self.speaks_http10.load(Relaxed) => {
                SockRef::from(&stream).set_linger(Some(Duration::ZERO))
            }
            Ending::Orderly | Ending::CutOff if !self.may_be_sending.load(Relaxed) => Ok(()),
            _ => self.linger(&stream),
        }
    }

    async fn converse(self: &Arc<Self>, stream: TcpStream) -> Ending {
        let client = Arc::clone(self);
        let service = service_fn(move |request| client.respond(request));
        let mut connection = pin!(self.site.protocols.serve_connection(stream, service));
        // A driver's waker never changes.
        let waker = poll_fn(|task| Poll::Ready(task.waker().clone())).await;
        let _subscription = self.site.subscribe(&waker);
        let (mut minder, mut is_closing) = (Minder::new(self), false);
        let result = loop {
            if !self.speaks_http1.load(Relaxed) && self.handlers() > 0 {
                // Responses that are nearly ready can then share a write.
                crate::yield_now();
            }
            let phase = minder.poll(&waker);
            if phase == Phase::Stopped {
                return Ending::CutOff;
            }
            // First, so that a request which has already arrived is still taken.
            let polled = connection.as_mut().poll(&mut task::Context::from_waker(&waker));
            match polled {
                Poll::Ready(result) => break result,
                Poll::Pending if phase == Phase::Draining && !is_closing => {
                    is_closing = true;
                    connection.as_mut().graceful_shutdown();
                }
                Poll::Pending => next_wake_up().await,
            }
        };
        match result.as_ref().map_err(|error| error.downcast_ref::<hyper::Error>()) {
            Ok(()) => Ending::Orderly,
            Err(Some(error)) if error.is_parse() => Ending::Malformed,
            Err(Some(error)) if error.is_timeout() => Ending::Orderly,
            Err(_) => Ending::CutOff,
        }
    }

    fn respond(self: &Arc<Self>, request: hyper::Request<Incoming>) -> ResponseFuture {
        let is_stream = request.version() == Version::HTTP_2;
        self.speaks_http1.store(!is_stream, Relaxed);
        self.speaks_http10.store(request.version() == Version::HTTP_10, Relaxed);
        if is_stream || !request.body().is_end_stream() {
            self.may_be_sending.store(true, Relaxed);
        }
        let has_room = self.handlers() < MOST_HANDLERS;
        let client = Arc::clone(self);
        let handler = move |request, response: &mut _| {
            let result = (client.site.handler)(request, response);
            client.was_active.store(true, Relaxed);
            result
        };
        let handler = has_room.then_some(handler).ok_or(Refusal::TooManyHandlers);
        let (lifetime, receipt) = match is_stream {
            true => (Lifetime::within(&self.context), Some(Arc::clone(&self.receipt))),
            false => (Lifetime::same_as(&self.context), None),
        };
        let terms = Terms { limits: self.site.server.limits, peer: Some(self.peer), receipt };
        service::start(request, terms, lifetime, handler)
    }
}

impl<F> Client<F> {
    fn handlers(self: &Arc<Self>) -> usize {
        // The others are the connection's goroutine and its service.
        Arc::strong_count(self) - 2
    }

    /// Input after a close would reset the connection, and the kernel would discard what it has yet
    /// to deliver. This blocks only the connection's own goroutine.
    fn linger(&self, stream: &TcpStream) -> io::Result<()> {
        let mut patience = self.site.server.limits.stall_timeout;
        while stream.shutdown_and_drain(LINGER).is_err_and(|it| it.kind() == ErrorKind::TimedOut)
            && descriptor::unacknowledged(stream.as_fd())? > 0
            && self.site.phase() != Phase::Stopped
            && patience > LINGER
        {
            patience -= LINGER;
        }
        Ok(())
    }
}

impl<F> Drop for Client<F> {
    fn drop(&mut self) {
        self.site.clients.done();
    }
}

fn next_wake_up() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(
        move |_| if mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending },
    )
}

/// Says when a connection is to end: with the server, or because it is idle. In HTTP/2 hyper has no
/// timeout for that, and would wait for ever for a client that ignores the request to close.
struct Minder<'a, F> {
    client: &'a Arc<Client<F>>,
    next_look: Sleep,
    phase: Phase,
    /// For how long, while it drains, the client has left the ends of responses untaken.
    stalled_for: Duration,
}

impl<'a, F> Minder<'a, F> {
    fn new(client: &'a Arc<Client<F>>) -> Self {
        let next_look = Sleep::new(client.site.server.header_timeout);
        let (phase, stalled_for) = (Phase::Serving, Duration::ZERO);
        Self { client, next_look, phase, stalled_for }
    }

    #[inline]
    fn poll(&mut self, waker: &Waker) -> Phase {
        let (client, site) = (self.client, &self.client.site);
        if site.phase() > self.phase {
            self.enter(site.phase());
        }
        while !client.speaks_http1.load(Relaxed)
            && self.phase != Phase::Stopped
            && Pin::new(&mut self.next_look).poll(&mut task::Context::from_waker(waker)).is_ready()
        {
            let phase = self.look();
            self.enter(phase);
        }
        self.phase
    }

    #[cold]
    fn look(&mut self) -> Phase {
        let client = self.client;
        if client.was_active.swap(false, Relaxed) || client.handlers() > 0 {
            self.stalled_for = Duration::ZERO;
            return self.phase;
        }
        if self.phase == Phase::Serving {
            return Phase::Draining;
        }
        self.stalled_for += LINGER;
        let has_unwritten = Arc::strong_count(&client.receipt) > 1;
        let is_patient = self.stalled_for < client.site.server.limits.stall_timeout;
        if has_unwritten && is_patient { Phase::Draining } else { Phase::Stopped }
    }

    #[cold]
    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        let between_requests = self.client.site.server.header_timeout;
        self.next_look =
            Sleep::new(if phase == Phase::Serving { between_requests } else { LINGER });
    }
}
