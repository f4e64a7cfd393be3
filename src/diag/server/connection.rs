//! One client's socket, from its request to its end. Nothing here blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::http::{MAX_REQUEST, Request, Response, Status};

/// How long a client has for its whole request.
const REQUEST_TIME: Duration = Duration::from_secs(2);
/// How long it may leave its answer unread.
const STALL_TIME: Duration = Duration::from_secs(10);
/// How long it has to close its end, once it has been answered.
const CLOSING_TIME: Duration = Duration::from_secs(1);

pub struct Connection {
    stream: TcpStream,
    stage: Stage,
    pub deadline: Instant,
}

enum Stage {
    Reading(Vec<u8>),
    Writing {
        answer: Vec<u8>,
        sent: usize,
    },
    /// Closing a socket that has unread bytes resets it, and the client may lose its answer.
    Draining,
}

pub enum Progress {
    Waits(Connection),
    Asks(TcpStream, Request),
    Closed,
}

impl Connection {
    pub fn accepted(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self::at(Stage::Reading(Vec::new()), stream, REQUEST_TIME))
    }

    pub fn answering(stream: TcpStream, response: Response, with_body: bool) -> Self {
        Self::at(
            Stage::Writing { answer: response.into_bytes(with_body), sent: 0 },
            stream,
            STALL_TIME,
        )
    }

    fn at(stage: Stage, stream: TcpStream, time: Duration) -> Self {
        Self { stream, stage, deadline: Instant::now() + time }
    }

    /// What [`advance`](Self::advance) is waiting for.
    pub fn interest(&self) -> PollFd<'_> {
        let is_writing = matches!(self.stage, Stage::Writing { .. });
        let events = if is_writing { PollFlags::POLLOUT } else { PollFlags::POLLIN };
        PollFd::new(self.stream.as_fd(), events)
    }

    /// Reads or writes once. See [`Request::parse`] for `is_local`.
    pub fn advance(mut self, is_local: bool) -> Progress {
        let mut buffer = [0; MAX_REQUEST];
        let moved = match &self.stage {
            Stage::Reading(request) => self.stream.read(&mut buffer[..MAX_REQUEST - request.len()]),
            Stage::Writing { answer, sent } => self.stream.write(&answer[*sent..]),
            Stage::Draining => self.stream.read(&mut buffer),
        };
        match (&mut self.stage, moved) {
            (_, Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            (Stage::Reading(_), Ok(0)) => {
                return self.refuse(Status::BadRequest.because("the request is incomplete"));
            }
            (_, Ok(0) | Err(_)) => return Progress::Closed,
            (Stage::Reading(request), Ok(count)) => {
                request.extend(&buffer[..count]);
                match Request::parse(request, is_local) {
                    Ok(None) => {}
                    Ok(Some(request)) => return Progress::Asks(self.stream, request),
                    Err(refusal) => return self.refuse(refusal),
                }
            }
            (Stage::Writing { answer, sent }, Ok(count)) => {
                *sent += count;
                self.deadline = Instant::now() + STALL_TIME;
                if *sent == answer.len() {
                    _ = self.stream.shutdown(Shutdown::Write);
                    self = Self::at(Stage::Draining, self.stream, CLOSING_TIME);
                }
            }
            (Stage::Draining, Ok(_)) => {}
        }
        Progress::Waits(self)
    }

    /// Its time is up, or its place is needed.
    pub fn expire(self) -> Progress {
        match self.stage {
            Stage::Reading(_) => self.refuse(Status::RequestTimeout.because("the request is late")),
            _ => Progress::Closed,
        }
    }

    fn refuse(self, refusal: Response) -> Progress {
        Self::answering(self.stream, refusal, true).advance(false)
    }
}
