//! What the servers and the file workload share. Keep `go/io.go` the same.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;

pub const ANY_PORT: &str = "127.0.0.1:0";
pub const HTTP_BUFFER: usize = 2048;
const HTTP_RESPONSE: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";
pub const READERS: u64 = 64;
pub const PAGE: usize = 4096;
const PAGES: u64 = 1024;

/// Tells the driver where to send its load.
pub fn announce(address: SocketAddr) {
    println!("{address}");
}

/// Answers requests without bodies, however they are cut into reads.
#[derive(Default)]
pub struct Responder {
    /// How much of the blank line that ends a request has been seen.
    matched: usize,
    responses: Vec<u8>,
}

impl Responder {
    pub fn respond(&mut self, input: &[u8]) -> &[u8] {
        self.responses.clear();
        for &byte in input {
            self.matched = if byte == b"\r\n\r\n"[self.matched] { self.matched + 1 } else { 0 };
            if self.matched == 4 {
                self.matched = 0;
                self.responses.extend_from_slice(HTTP_RESPONSE);
            }
        }
        &self.responses
    }
}

/// A file in the page cache, each of whose pages is filled with its number.
pub fn numbered_pages() -> File {
    let mut file = tempfile::tempfile().unwrap();
    (0..PAGES).for_each(|page| file.write_all(&[page as u8; PAGE]).unwrap());
    file
}

/// Makes the read numbered `index` with `read`, which takes an offset, and checks it.
#[inline]
pub fn read_page(index: u64, page: &mut [u8], read: impl FnOnce(&mut [u8], u64) -> usize) {
    let number = index * 7 % PAGES;
    assert_eq!(read(page, number * PAGE as u64), PAGE);
    assert_eq!(page[PAGE - 1], number as u8);
}
