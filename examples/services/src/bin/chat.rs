//! A WebSocket chat room on tungstenite, which evicts those who do not keep up.
//!
//! Each member has a goroutine that reads, and one that writes what is in the member's outbox.
//!
//!     cargo service chat
//!     python3 -m websockets ws://127.0.0.1:9001

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use goro::chan::{self, Receiver, Sender};
use goro::context::Context;
use goro::go;
use goro::net::TcpStream;
use goro::sync::Mutex;
use services::Arguments;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Bytes, Error, Message, WebSocket};

const LARGEST_MESSAGE: usize = 64 << 10;
const OUTBOX: usize = 64;
/// How long a member whose outbox has filled up gets to empty it.
const PATIENCE: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const NOT_A_HANDSHAKE: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nexpected a WebSocket handshake\n";

fn main() -> io::Result<()> {
    let listener = Arguments::new("chat [--listen ADDRESS]").listen("127.0.0.1:9001");
    let room = Arc::new(Room::default());
    for id in 1.. {
        let (room, (stream, _)) = (Arc::clone(&room), listener.accept_retrying()?);
        go!(move || serve(&room, id, &stream).and_then(|()| stream.shutdown_and_drain(PATIENCE)));
    }
    Ok(())
}

#[derive(Default)]
struct Room(Mutex<HashMap<u64, Member>>);

struct Member {
    outbox: Sender<Bytes>,
    stream: TcpStream,
    /// When it is evicted, unless it has caught up.
    deadline: Option<Instant>,
}

impl Room {
    /// The lock gives every member the same order, and slows speakers down to the room's pace.
    fn say(&self, text: String) {
        let mut members = self.0.lock();
        let mut unsaid = vec![text];
        while let Some(text) = unsaid.pop() {
            let mut frame = Vec::new();
            _ = Frame::message(text, OpCode::Data(Data::Text), true).format(&mut frame);
            let frame = Bytes::from(frame);
            for (id, slow) in members.extract_if(|_, member| !member.offer(&frame)) {
                // This fails the calls that its two goroutines are blocked in.
                _ = slow.stream.close();
                unsaid.push(format!("* guest{id} was evicted for being slow"));
            }
        }
    }
}

impl Member {
    /// Returns `false` if the member is too slow.
    fn offer(&mut self, frame: &Bytes) -> bool {
        if self.outbox.is_empty() {
            self.deadline = None;
        } else if self.outbox.is_full() {
            self.deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        }
        let deadline = self.deadline.unwrap_or_else(|| Instant::now() + PATIENCE);
        !self.outbox.send_deadline(frame.clone(), deadline).is_err_and(|error| error.is_timeout())
    }
}

fn serve(room: &Room, id: u64, mut stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let handshake = Context::background().with_timeout(HANDSHAKE_TIMEOUT);
    if handshake.run(|| tungstenite::accept(stream).is_err()) {
        return stream.write_all(NOT_A_HANDSHAKE);
    }
    let (outbox, to_write) = chan::bounded(OUTBOX);
    let member = Member { outbox: outbox.clone(), stream: stream.try_clone()?, deadline: None };
    let (writing, stop_writing) = Context::background().with_cancel();
    goro::scope(|scope| {
        go!(scope, || writing.run(|| write_out(to_write, stream)));
        room.0.lock().insert(id, member);
        room.say(format!("* guest{id} has joined"));
        listen(room, id, Link { stream, outbox });
        if room.0.lock().remove(&id).is_some() {
            room.say(format!("* guest{id} has left"));
        }
        goro::time::after_func(PATIENCE, move || stop_writing.cancel());
    });
    Ok(())
}

fn write_out(frames: Receiver<Bytes>, mut stream: &TcpStream) -> io::Result<()> {
    frames.iter().try_for_each(|frame| stream.write_all(&frame))
}

fn listen(room: &Room, id: u64, link: Link<'_>) {
    let limit = Some(LARGEST_MESSAGE);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let mut socket =
        WebSocket::from_raw_socket(link, Role::Server, Some(config.read_buffer_size(4096)));
    let (code, reason) = loop {
        match socket.read() {
            Ok(Message::Text(text)) => room.say(format!("guest{id}: {text}")),
            Ok(Message::Binary(_)) => break (CloseCode::Unsupported, "only text is accepted"),
            // tungstenite answers pings and closes by itself.
            Ok(_) => {}
            Err(Error::Capacity(_)) => break (CloseCode::Size, "a message may have 64 KiB"),
            Err(Error::Utf8(_)) => break (CloseCode::Invalid, "text must be UTF-8"),
            Err(Error::Protocol(_)) => break (CloseCode::Protocol, "malformed frame"),
            Err(_) => return,
        }
    };
    _ = socket.close(Some(CloseFrame { code, reason: reason.into() }));
}

/// The socket as tungstenite sees it. Its replies go through the outbox, so that they never land in
/// the middle of another frame.
struct Link<'a> {
    stream: &'a TcpStream,
    outbox: Sender<Bytes>,
}

impl Read for Link<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

impl Write for Link<'_> {
    fn write(&mut self, frames: &[u8]) -> io::Result<usize> {
        let sent = self.outbox.send_timeout(Bytes::copy_from_slice(frames), PATIENCE);
        sent.map(|()| frames.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
