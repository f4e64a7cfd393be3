//! A new user's library. `.ci/package` builds it against goro as users get that.

use std::cell::RefCell;
use std::hint::{black_box, spin_loop};
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use goro::net::{TcpListener, TcpStream};
use goro::{chan, go};

thread_local!(static SEEN: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });

/// Uses channels, thread-locals, preemption, sockets and a dump. Returns the sum below `count`.
#[unsafe(no_mangle)]
pub extern "C" fn exercise(count: u64) -> u64 {
    let is_over = Arc::new(AtomicBool::new(false));
    for _ in 0..goro::runtime::procs() {
        let is_over = Arc::clone(&is_over);
        go!(move || while !is_over.load(Ordering::Relaxed) {
            spin_loop();
        });
    }
    let (sender, receiver) = chan::bounded(0);
    for number in 0..count {
        let sender = sender.clone();
        go!(move || {
            SEEN.with_borrow_mut(|seen| seen.push(number));
            goro::sleep(Duration::from_millis(1));
            SEEN.with_borrow_mut(|seen| black_box(seen.pop()));
            sender.send(number).unwrap();
        });
    }
    drop(sender);
    let first = receiver.recv().unwrap();
    is_over.store(true, Ordering::Relaxed);
    assert!(goro::diag::dump().contains("src/lib.rs"));
    through_a_socket(first + receiver.iter().sum::<u64>())
}

fn through_a_socket(number: u64) -> u64 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let server = go!(move || {
        let mut bytes = [0; 8];
        listener.accept().unwrap().0.read_exact(&mut bytes).unwrap();
        u64::from_le_bytes(bytes)
    });
    client.write_all(&number.to_le_bytes()).unwrap();
    server.join().unwrap()
}
