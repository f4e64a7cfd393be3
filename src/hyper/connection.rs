//! One connection of a [`Server`], from its first byte to its last handler.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::server::conn::auto;
use slab::Slab;
use socket2::SockRef;

use super::request::Refusal;
use super::rt::Sleep;
use super::{Executor, Request, ResponseFuture, ResponseWriter, Server, service};
use crate::net::TcpStream;
use crate::sched::Driver;
use crate::sync::{Mutex, WaitGroup};

pub const MOST_STREAMS: u32 = 200;
/// Handlers outlive the streams that a client resets, so those need a limit of their own.
const MOST_HANDLERS: usize = 2 * MOST_STREAMS as usize;
/// How long a client that may still be sending gets to read its last response.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Serving,
    /// No new request is taken.
    Draining,
    Stopped,
}

/// What the connections of one listener share.
pub struct Site<F> {
    server: Server,
    protocols: auto::Builder<Executor>,
    handler: F,
    /// Relaxed: a connection reads it after it has joined `wakers`, and after each wake-up.
    phase: AtomicU8,
    wakers: Mutex<Slab<Waker>>,
    pub clients: WaitGroup,
}

/// What a connection shares with its handlers, which are counted by their references to it. The
/// flags are Relaxed: they only steer timeouts.
struct Client<F> {
    site: Arc<Site<F>>,
    peer: SocketAddr,
    /// hyper's own timeout covers the time between its requests.
    speaks_http1: AtomicBool,
    /// A handler has ended since the last look.
    was_active: AtomicBool,
    has_sent_body: AtomicBool,
}

impl<F> Site<F> {
    pub fn new(server: Server, protocols: auto::Builder<Executor>, handler: F) -> Self {
        let (phase, wakers) = (AtomicU8::new(Phase::Serving as u8), Mutex::default());
        Self { server, protocols, handler, phase, wakers, clients: WaitGroup::new() }
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
        self.wakers.lock().iter().for_each(|(_, waker)| waker.wake_by_ref());
    }

    fn phase(&self) -> Phase {
        [Phase::Serving, Phase::Draining, Phase::Stopped][usize::from(self.phase.load(Relaxed))]
    }
}

pub fn start<F>(site: &Arc<Site<F>>, stream: TcpStream, peer: SocketAddr)
where
    F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
{
    site.clients.add(1);
    let [speaks_http1, was_active, has_sent_body] = Default::default();
    let client = Client { site: Arc::clone(site), peer, speaks_http1, was_active, has_sent_body };
    Driver::spawn(async move { _ = Arc::new(client).serve(stream).await });
}

impl<F> Client<F>
where
    F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
{
    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // For the end of a response, which no handler waits for. Some sandboxes lack the option.
        let stall_timeout = self.site.server.limits.stall_timeout;
        _ = SockRef::from(&stream).set_tcp_user_timeout(Some(stall_timeout));
        let is_malformed = self.converse(stream.try_clone()?).await;
        if is_malformed || self.has_sent_body.load(Relaxed) {
            // This blocks only the connection's own goroutine.
            stream.shutdown_and_drain(LINGER)?;
        }
        Ok(())
    }

    /// Returns whether hyper has refused a request.
    async fn converse(self: &Arc<Self>, stream: TcpStream) -> bool {
        let client = Arc::clone(self);
        let service = service_fn(move |request| client.respond(request));
        let mut connection = pin!(self.site.protocols.serve_connection(stream, service));
        let mut minder = Minder::new(self);
        let mut is_closing = false;
        poll_fn(|task| {
            if !self.speaks_http1.load(Relaxed) && self.handlers() > 0 {
                // Responses that are nearly ready can then share a write.
                crate::yield_now();
            }
            let phase = minder.poll(task);
            if phase == Phase::Stopped {
                return Poll::Ready(false);
            }
            // First, so that a request which has already arrived is still taken.
            let mut polled = connection.as_mut().poll(task);
            if polled.is_pending() && phase == Phase::Draining && !is_closing {
                is_closing = true;
                connection.as_mut().graceful_shutdown();
                polled = connection.as_mut().poll(task);
            }
            polled.map(|result| {
                result.is_err_and(|error| error.downcast_ref().is_some_and(hyper::Error::is_parse))
            })
        })
        .await
    }

    fn respond(self: &Arc<Self>, request: hyper::Request<Incoming>) -> ResponseFuture {
        self.speaks_http1.store(request.version() < hyper::Version::HTTP_2, Relaxed);
        if !request.body().is_end_stream() {
            self.has_sent_body.store(true, Relaxed);
        }
        let has_room = self.handlers() < MOST_HANDLERS;
        let client = Arc::clone(self);
        let handler = move |request, response: &mut _| {
            let result = (client.site.handler)(request, response);
            client.was_active.store(true, Relaxed);
            result
        };
        let handler = has_room.then_some(handler).ok_or(Refusal::TooManyHandlers);
        service::start(request, self.site.server.limits, Some(self.peer), handler)
    }
}

impl<F> Client<F> {
    fn handlers(self: &Arc<Self>) -> usize {
        // The others are the connection's goroutine and its service.
        Arc::strong_count(self) - 2
    }
}

impl<F> Drop for Client<F> {
    fn drop(&mut self) {
        self.site.clients.done();
    }
}

/// Says when a connection is to end: with the server, or because it is idle, for which hyper has
/// no timeout in HTTP/2.
struct Minder<'a, F> {
    client: &'a Arc<Client<F>>,
    /// Among the site's wakers. A driver's never changes.
    key: Option<usize>,
    next_look: Sleep,
    phase: Phase,
}

impl<'a, F> Minder<'a, F> {
    fn new(client: &'a Arc<Client<F>>) -> Self {
        let next_look = Sleep::new(client.site.server.header_timeout);
        Self { client, key: None, next_look, phase: Phase::Serving }
    }

    fn poll(&mut self, task: &mut Context<'_>) -> Phase {
        let (client, site) = (self.client, &self.client.site);
        self.key.get_or_insert_with(|| site.wakers.lock().insert(task.waker().clone()));
        while !client.speaks_http1.load(Relaxed)
            && Pin::new(&mut self.next_look).poll(task).is_ready()
        {
            if !client.was_active.swap(false, Relaxed) && client.handlers() == 0 {
                let is_serving = self.phase == Phase::Serving;
                self.phase = if is_serving { Phase::Draining } else { return Phase::Stopped };
            }
            // One that is draining may have the ends of responses yet to take.
            self.next_look = Sleep::new(match self.phase {
                Phase::Serving => site.server.header_timeout,
                _ => site.server.limits.stall_timeout,
            });
        }
        self.phase.max(site.phase())
    }
}

impl<F> Drop for Minder<'_, F> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.client.site.wakers.lock().remove(key);
        }
    }
}
