//! A request's body as a reader.

use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, Read};
use std::pin::Pin;
use std::{error, fmt};

use hyper::StatusCode;
use hyper::body::{Body, Buf, Bytes, Incoming};

use super::service::Limits;

/// What a handler is given.
pub type Request = hyper::Request<RequestBody>;

/// A request's body, which comes from the client as it is read.
///
/// A read fails if the body is too large (`FileTooLarge`), stalls (`TimedOut`), or is malformed or
/// cut short (`InvalidData`). If the handler returns that error, the client gets 413, 408 or 400.
#[derive(Debug)]
pub struct RequestBody {
    incoming: Incoming,
    chunk: Bytes,
    received: u64,
    limits: Limits,
    /// It stays, so that a later read does not take a broken body for one that has ended.
    refusal: Option<Refusal>,
}

/// The client's fault, which it may be told.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    TooLarge(u64),
    Stalled,
    Malformed,
    TooManyHandlers,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, limits: Limits) -> Self {
        Self { incoming, chunk: Bytes::new(), received: 0, limits, refusal: None }
    }

    /// Returns whether there was another frame.
    #[track_caller]
    fn receive(&mut self) -> io::Result<Result<bool, Refusal>> {
        let next = poll_fn(|task| Pin::new(&mut self.incoming).poll_frame(task));
        Ok(match self.limits.wait_for(next)? {
            None => Err(Refusal::Stalled),
            Some(None) => Ok(false),
            Some(Some(Err(_))) => Err(Refusal::Malformed),
            Some(Some(Ok(frame))) => {
                self.chunk = frame.into_data().unwrap_or_default();
                self.received += self.chunk.len() as u64;
                self.limits.check_size(self.received).map(|()| true)
            }
        })
    }
}

impl BufRead for RequestBody {
    #[track_caller]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.refusal.is_none() && self.chunk.is_empty() && !self.incoming.is_end_stream() {
            match self.receive()? {
                Ok(true) => {}
                Ok(false) => break,
                Err(refusal) => self.refusal = Some(refusal),
            }
        }
        self.refusal.map_or(Ok(&self.chunk), |refusal| Err(refusal.into()))
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count.min(self.chunk.len()));
    }
}

impl Read for RequestBody {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Refusal {
    pub fn inside(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }

    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::TooManyHandlers => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::TooLarge(most) => {
                return write!(formatter, "the request's body is larger than {most} bytes");
            }
            Self::Stalled => "the client has stalled",
            Self::Malformed => "the request's body is malformed or cut short",
            Self::TooManyHandlers => "too many of this connection's requests are being handled",
        })
    }
}

impl error::Error for Refusal {}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::TooLarge(_) => ErrorKind::FileTooLarge,
            Refusal::Stalled => ErrorKind::TimedOut,
            Refusal::Malformed => ErrorKind::InvalidData,
            Refusal::TooManyHandlers => ErrorKind::ResourceBusy,
        };
        Self::new(kind, refusal)
    }
}
