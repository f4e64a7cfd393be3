//! A response as a writer.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::{fmt, mem};

use hyper::body::Bytes;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};

use super::pipe::{Inlet, Piece};
use super::request::Refusal;
use super::service::Limits;

/// A write that finds this much in the buffer flushes it first.
const BUFFER: usize = 64 << 10;

/// Where a handler writes its response. The status is 200 unless it sets another.
///
/// Up to 64 KiB are buffered, and a response that fits gets its `Content-Length`. The status and
/// headers go out with the first flush, and later changes to them have no effect. A write waits
/// while the client is behind, and fails once that has left or stalled.
pub struct ResponseWriter {
    head: Response<()>,
    buffer: Vec<u8>,
    stage: Stage,
    inlet: Inlet,
    terms: Terms,
    /// `false` for `HEAD`.
    wants_body: bool,
}

/// What a response takes from its connection.
pub struct Terms {
    pub limits: Limits,
    pub peer: Option<SocketAddr>,
    /// Each piece keeps a clone until hyper has written it.
    pub receipt: Option<Arc<()>>,
}

struct Receipted {
    data: Vec<u8>,
    _receipt: Arc<()>,
}

impl AsRef<[u8]> for Receipted {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Unsent,
    /// With what is left of the `Content-Length`, if the handler has set one.
    Streaming(Option<u64>),
    Complete,
    Aborted,
}

impl ResponseWriter {
    pub(super) fn new(inlet: Inlet, terms: Terms, wants_body: bool) -> Self {
        let (head, buffer, stage) = (Response::default(), Vec::new(), Stage::Unsent);
        Self { head, buffer, stage, inlet, terms, wants_body }
    }

    /// Sets the status.
    pub fn set_status(&mut self, status: StatusCode) {
        *self.head.status_mut() = status;
    }

    /// The headers.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        self.head.headers_mut()
    }

    /// The client's address, if the request has come through a [`Server`](super::Server).
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.terms.peer
    }

    /// Makes the response a line of plain text with this status, in place of all that has been
    /// written and set.
    ///
    /// # Errors
    ///
    /// If the response has been flushed.
    pub fn refuse(&mut self, status: StatusCode, reason: impl fmt::Display) -> io::Result<()> {
        if !matches!(self.stage, Stage::Unsent) {
            return Err(io::Error::other(format!("too late to refuse with {status}: {reason}")));
        }
        self.head = Response::default();
        self.set_status(status);
        let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
        self.headers_mut().insert(CONTENT_TYPE, plain_text);
        self.buffer.clear();
        writeln!(self.buffer, "{reason}")
    }

    /// Ends the response as the handler's `result` calls for. Returns an error that is not the
    /// client's doing.
    pub(super) fn finish(&mut self, result: io::Result<()>) -> io::Result<()> {
        let Err(error) = result.and_then(|()| self.send(true)) else { return Ok(()) };
        let (refusal, has_left) = (Refusal::inside(&error), self.inlet.is_abandoned());
        let is_bodiless = !self.wants_body && matches!(self.stage, Stage::Complete);
        self.fail(refusal);
        if refusal.is_some() || has_left || is_bodiless { Ok(()) } else { Err(error) }
    }

    /// Never waits, since there is room for the first piece.
    fn fail(&mut self, refusal: Option<Refusal>) {
        let refused = match refusal {
            Some(refusal) => self.refuse(refusal.status(), refusal),
            None => self.refuse(StatusCode::INTERNAL_SERVER_ERROR, "internal server error"),
        };
        if refused.and_then(|()| self.send(true)).is_err() {
            self.inlet.abort();
            self.stage = Stage::Aborted;
        }
    }

    /// Hands the buffer to hyper.
    #[track_caller]
    fn send(&mut self, is_last: bool) -> io::Result<()> {
        let length = self.buffer.len() as u64;
        let promised = match self.stage {
            Stage::Unsent => self.content_length(),
            Stage::Streaming(left) => left,
            Stage::Complete if length == 0 || !self.wants_body => return Ok(()),
            Stage::Complete => Some(0),
            Stage::Aborted => return Err(ErrorKind::BrokenPipe.into()),
        };
        let has_body = self.wants_body && self.head.status() != StatusCode::NOT_MODIFIED;
        if has_body && promised.is_some_and(|left| length > left || (is_last && length < left)) {
            let reason = "the response's body does not have its Content-Length";
            return Err(io::Error::new(ErrorKind::InvalidInput, reason));
        }
        if !self.wants_body && is_last && promised.is_none() && length > 0 {
            self.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        let is_last = is_last || !has_body || promised == Some(length);
        let head = matches!(self.stage, Stage::Unsent).then(|| mem::take(&mut self.head));
        let data = match (mem::take(&mut self.buffer), &self.terms.receipt) {
            _ if !has_body => Bytes::new(),
            (data, None) => data.into(),
            (data, Some(it)) => Bytes::from_owner(Receipted { data, _receipt: Arc::clone(it) }),
        };
        // Unless the piece gets through, the body has a gap.
        self.stage = Stage::Aborted;
        self.deliver(Piece { head, data, is_last })?;
        self.stage = match is_last {
            true => Stage::Complete,
            false => Stage::Streaming(promised.map(|left| left - length)),
        };
        Ok(())
    }

    #[track_caller]
    fn deliver(&self, piece: Piece) -> io::Result<()> {
        let mut piece = Some(piece);
        if let Poll::Ready(result) = self.inlet.poll_send(Waker::noop(), &mut piece) {
            return result;
        }
        let sent = poll_fn(|task| self.inlet.poll_send(task.waker(), &mut piece));
        self.terms.limits.wait_for(sent)?.ok_or(Refusal::Stalled)?
    }

    fn content_length(&self) -> Option<u64> {
        self.head.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
    }
}

impl Write for ResponseWriter {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= BUFFER {
            self.flush()?;
        }
        let is_bodiless = !self.wants_body && matches!(self.stage, Stage::Complete);
        if is_bodiless || matches!(self.stage, Stage::Aborted) {
            // Or a handler that streams without end would never notice.
            return Err(io::Error::new(ErrorKind::BrokenPipe, "the response has ended"));
        }
        let count = bytes.len().min(BUFFER - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    #[track_caller]
    fn flush(&mut self) -> io::Result<()> {
        self.send(false)
    }
}

/// A response is unfinished here only if its handler has panicked.
impl Drop for ResponseWriter {
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Complete) {
            self.fail(None);
        }
    }
}

impl fmt::Debug for ResponseWriter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ResponseWriter").field("stage", &self.stage).finish_non_exhaustive()
    }
}
