//! The way from a handler's goroutine to hyper. It holds one piece of the response at a time.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, io, mem};

use hyper::Response;
use hyper::body::{Body, Bytes, Frame, SizeHint};

use crate::context::Cancel;
use crate::sched::{Driver, Errand};

/// What a handler sends at once. The first has the head.
pub struct Piece {
    pub head: Option<Response<()>>,
    pub data: Bytes,
    pub is_last: bool,
}

/// The lock is std's, since a poll should not park. Nobody waits or wakes under it.
#[derive(Default)]
struct Pipe(Mutex<State>);

#[derive(Default)]
struct State {
    piece: Option<Piece>,
    /// One of the two ends is gone.
    is_broken: bool,
    /// Of the end that waits: hyper's for a piece, or the handler's for room.
    waker: Option<Waker>,
}

/// The handler's end.
pub struct Inlet(Arc<Pipe>);

/// hyper's end. Giving it up before the last piece cancels a context that is the request's own.
struct Outlet {
    pipe: Arc<Pipe>,
    cancel: Option<Cancel>,
}

impl Pipe {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tries `step`. If that succeeds the other end is woken, and else `waker` will be.
    fn poll<T>(&self, waker: &Waker, step: impl FnOnce(&mut State) -> Option<T>) -> Poll<T> {
        let mut state = self.lock();
        let Some(result) = step(&mut state) else {
            state.waker = Some(waker.clone());
            return Poll::Pending;
        };
        let other = state.waker.take();
        drop(state);
        other.into_iter().for_each(Waker::wake);
        Poll::Ready(result)
    }

    fn break_off(&self) {
        _ = self.poll(Waker::noop(), |state| Some(mem::replace(&mut state.is_broken, true)));
    }
}

impl Inlet {
    /// Takes the `piece` once there is room for it.
    pub fn poll_send(&self, waker: &Waker, piece: &mut Option<Piece>) -> Poll<io::Result<()>> {
        self.0.poll(waker, |state| {
            if state.is_broken {
                let reason = "the client no longer wants the response";
                return Some(Err(io::Error::new(io::ErrorKind::BrokenPipe, reason)));
            }
            state.piece.is_none().then(|| state.piece = piece.take()).map(Ok)
        })
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.lock().is_broken
    }

    /// Makes hyper cut the response off, so that the client does not take it for whole.
    pub fn abort(&self) {
        self.0.break_off();
    }
}

impl Outlet {
    /// Returns the next piece, and gives `outlet` up if there will be no other.
    fn poll_next(outlet: &mut Option<Self>, waker: &Waker) -> Poll<Option<Piece>> {
        let Some(Self { pipe, .. }) = outlet else { return Poll::Ready(None) };
        let polled = pipe.poll(waker, |state| {
            (state.piece.is_some() || state.is_broken).then(|| state.piece.take())
        });
        if let Poll::Ready(Some(Piece { is_last: true, .. })) = polled {
            *outlet = None;
        }
        polled
    }

    fn abandon(outlet: &mut Option<Self>) {
        if let Some(Self { pipe, cancel }) = outlet.take() {
            pipe.break_off();
            cancel.iter().for_each(Cancel::cancel);
        }
    }
}

/// The response of a [`Service`](super::Service), which is ready once its handler has flushed or
/// returned.
#[must_use = "dropping it cancels the handler's context"]
pub struct ResponseFuture {
    outlet: Option<Outlet>,
    /// Until the first poll.
    handler: Option<Errand>,
}

impl ResponseFuture {
    /// `prepare` gets the other end, and returns what is to write to it.
    pub(super) fn new(
        cancel: Option<Cancel>,
        prepare: impl FnOnce(Inlet) -> Option<Errand>,
    ) -> Self {
        let pipe = Arc::<Pipe>::default();
        Self { handler: prepare(Inlet(Arc::clone(&pipe))), outlet: Some(Outlet { pipe, cancel }) }
    }
}

impl Future for ResponseFuture {
    type Output = Result<Response<ResponseBody>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = Outlet::poll_next(&mut self.outlet, task.waker());
        if let Some(handler) = self.handler.take() {
            Driver::run_errand(task.waker(), handler);
        }
        polled.map(|first| {
            let Some(Piece { head: Some(head), data, .. }) = first else {
                panic!("a response was polled after it was ready");
            };
            Ok(head.map(|()| ResponseBody { data, rest: self.outlet.take() }))
        })
    }
}

impl Drop for ResponseFuture {
    fn drop(&mut self) {
        Outlet::abandon(&mut self.outlet);
    }
}

/// What a handler writes to its [`ResponseWriter`](super::ResponseWriter), as hyper sees it.
pub struct ResponseBody {
    data: Bytes,
    rest: Option<Outlet>,
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        while self.data.is_empty() && self.rest.is_some() {
            let piece = std::task::ready!(Outlet::poll_next(&mut self.rest, task.waker()));
            self.data = piece.ok_or_else(|| io::Error::other("the handler has failed"))?.data;
        }
        let data = Some(mem::take(&mut self.data)).filter(|data| !data.is_empty());
        Poll::Ready(data.map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            None => SizeHint::with_exact(self.data.len() as u64),
            Some(_) => SizeHint::default(),
        }
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        Outlet::abandon(&mut self.rest);
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
