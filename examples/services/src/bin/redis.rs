//! A small in-memory store that speaks Redis's protocol, pipelining included.
//!
//!     cargo service redis
//!     redis-benchmark -p 6380 -t ping,set,get,incr,mset -P 16

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use goro::go;
use goro::net::TcpStream;
use goro::sync::RwLock;
use services::Arguments;

const LONGEST_LINE: u64 = 4096;
const MOST_WORDS: usize = 1024;
/// For all the words of one command.
const LARGEST_COMMAND: usize = 4 << 20;

/// Values are shared, so that a reply is written without the lock.
type Store = RwLock<HashMap<Vec<u8>, Arc<[u8]>>>;

fn main() -> io::Result<()> {
    let listener = Arguments::new("redis [--listen ADDRESS]").listen("127.0.0.1:6380");
    let store = Arc::new(Store::default());
    loop {
        let (store, (stream, _)) = (Arc::clone(&store), listener.accept_retrying()?);
        go!(move || serve(&store, &stream));
    }
}

/// Sends its replies just before it waits for more, so that a pipeline is answered in one write.
struct Client<'a>(BufWriter<&'a TcpStream>);

impl Read for Client<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.flush()?;
        self.0.get_mut().read(buffer)
    }
}

fn serve(store: &Store, stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // For a client that sends without ever reading its replies.
    stream.set_write_timeout(Some(Duration::from_secs(60)))?;
    let mut client = BufReader::new(Client(BufWriter::new(stream)));
    let error = loop {
        match read_command(&mut client) {
            Ok(words) => execute(store, words, &mut client.get_mut().0)?,
            Err(error) if error.kind() == ErrorKind::InvalidData => break error,
            Err(error) => return Err(error),
        }
    };
    let Client(replies) = client.get_mut();
    write!(replies, "-ERR Protocol error: {error}\r\n")?;
    replies.flush()?;
    stream.shutdown_and_drain(Duration::from_secs(1))
}

/// Reads an array of strings, or a line of words as typed into telnet.
fn read_command(client: &mut impl BufRead) -> io::Result<Vec<Vec<u8>>> {
    let line = read_line(client)?;
    if !line.starts_with(b"*") {
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        return Ok(words.map(Vec::from).collect());
    }
    let mut room = LARGEST_COMMAND;
    let read_word = |_| {
        let length = length_in(&read_line(client)?, '$', room)?;
        room -= length;
        // It grows as the bytes come, so that a mere promise of them takes no memory.
        let mut word = Vec::with_capacity(length.min(LONGEST_LINE as usize));
        client.take(length as u64).read_to_end(&mut word)?;
        let is_whole = read_line(client)?.is_empty();
        is_whole.then_some(word).ok_or_else(|| malformed("a string is longer than it says"))
    };
    (0..length_in(&line, '*', MOST_WORDS)?).map(read_word).collect()
}

fn read_line(client: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    let length = client.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    match line.pop() {
        Some(b'\n') => _ = line.pop_if(|last| *last == b'\r'),
        _ if length as u64 == LONGEST_LINE => return Err(malformed("a line is too long")),
        _ => return Err(ErrorKind::UnexpectedEof.into()),
    }
    Ok(line)
}

fn length_in(line: &[u8], mark: char, most: usize) -> io::Result<usize> {
    let length = str::from_utf8(line).ok().and_then(|line| line.strip_prefix(mark)?.parse().ok());
    let refusal = || malformed(&format!("expected '{mark}' and a length of at most {most}"));
    length.filter(|&length| length <= most).ok_or_else(refusal)
}

fn malformed(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason)
}

fn execute(store: &Store, mut words: Vec<Vec<u8>>, reply: &mut impl Write) -> io::Result<()> {
    let Some((name, arguments)) = words.split_first_mut() else { return Ok(()) };
    name.make_ascii_uppercase();
    match (&name[..], &*arguments) {
        (b"PING", []) => reply.write_all(b"+PONG\r\n"),
        (b"PING" | b"ECHO", [text]) => write_string(reply, text),
        (b"GET", [key]) => {
            let value = store.read().get(key).cloned();
            match value {
                Some(value) => write_string(reply, &value),
                None => reply.write_all(b"$-1\r\n"),
            }
        }
        (b"SET", pairs @ [_, _]) | (b"MSET", pairs @ [_, _, ..]) if pairs.len() % 2 == 0 => {
            store.write().extend(pairs.chunks(2).map(|pair| (pair[0].clone(), pair[1][..].into())));
            reply.write_all(b"+OK\r\n")
        }
        (b"DEL", keys @ [_, ..]) => {
            let count = keys.iter().filter_map(|key| store.write().remove(key)).count();
            write!(reply, ":{count}\r\n")
        }
        (b"INCR", [key]) => match increment(store, key) {
            Some(number) => write!(reply, ":{number}\r\n"),
            None => reply.write_all(b"-ERR value is not an integer or out of range\r\n"),
        },
        (name, _) => {
            let name = name[..name.len().min(32)].escape_ascii();
            write!(reply, "-ERR unknown command '{name}', or wrong number of arguments\r\n")
        }
    }
}

fn increment(store: &Store, key: &[u8]) -> Option<i64> {
    let mut store = store.write();
    let value = store.entry(key.into()).or_insert_with(|| b"0"[..].into());
    let number = str::from_utf8(value).ok()?.parse::<i64>().ok()?.checked_add(1)?;
    *value = number.to_string().as_bytes().into();
    Some(number)
}

fn write_string(reply: &mut impl Write, text: &[u8]) -> io::Result<()> {
    write!(reply, "${}\r\n", text.len())?;
    reply.write_all(text)?;
    reply.write_all(b"\r\n")
}
