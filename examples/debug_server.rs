//! A small shop with a hot function, a contended lock and a crowd of idle customers, to look at.
//!
//!     cargo run --release --features pprof --example debug_server [ADDRESS [CUSTOMERS]]

use std::hint::black_box;
use std::time::Duration;
use std::{env, io, thread};

use goro::chan::{self, Receiver, Sender};
use goro::sync::Mutex;
use goro::{Builder, diag};

static LEDGER: Mutex<u64> = Mutex::new(0);

fn main() -> io::Result<()> {
    let mut arguments = env::args().skip(1);
    let server = diag::serve(arguments.next().as_deref().unwrap_or("6060"))?;
    let customers = arguments.next().map_or(Ok(10_000), |count| count.parse());
    let customers: u32 = customers.map_err(|_| io::Error::other("CUSTOMERS must be a number"))?;

    let (orders, incoming) = chan::bounded(64);
    let (_closing_time, closing) = chan::bounded(0);
    for _ in 0..customers {
        let closing = closing.clone();
        Builder::new().name("customer").spawn(move || browse(&closing))?;
    }
    for _ in 0..20 {
        let orders = orders.clone();
        Builder::new().name("till").spawn(move || take_orders(&orders))?;
    }
    for _ in 0..8 {
        let incoming = incoming.clone();
        Builder::new()
            .name("clerk")
            .spawn(move || incoming.iter().for_each(|order| book(price(order))))?;
    }
    Builder::new().name("auditor").spawn(audit)?;

    let url = server.url();
    println!("Open {url} or try\n");
    println!("  go tool pprof -top '{url}profile?seconds=5'");
    println!("  go tool pprof -top -cum '{url}mutex?seconds=5'");
    loop {
        thread::park();
    }
}

#[inline(never)]
fn browse(closing: &Receiver<()>) {
    closing.iter().for_each(drop);
}

#[inline(never)]
fn take_orders(orders: &Sender<u64>) {
    for order in 0.. {
        goro::sleep(Duration::from_millis(10 + order % 20));
        orders.send(order).expect("the clerks never leave");
    }
}

/// Tops the CPU profile.
#[inline(never)]
fn price(order: u64) -> u64 {
    (0..500_000).fold(order, |sum, item| black_box(sum.rotate_left(5) ^ item)) % 100
}

#[inline(never)]
fn book(amount: u64) {
    *LEDGER.lock() += amount;
}

/// Tops the mutex profile, by holding the ledger through a slow call.
#[inline(never)]
fn audit() {
    loop {
        let ledger = LEDGER.lock();
        thread::sleep(Duration::from_millis(40));
        drop(ledger);
        goro::sleep(Duration::from_millis(160));
    }
}
