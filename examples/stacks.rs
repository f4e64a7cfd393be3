//! A stack grows as a goroutine recurses, shrinks while it waits, and is then packed.
//!
//!     cargo run --release --example stacks

use std::hint::black_box;
use std::time::{Duration, Instant};

use goro::runtime::stack_usage;
use goro::{Builder, chan};

const KIB: usize = 1024;

fn main() {
    let began = Instant::now();
    println!("A goroutine recurses, and then waits for a message:");
    watch(Builder::new(), began);
    println!("\nAnother does the same, and may be packed:");
    // SAFETY: the goroutine that `watch` starts lends its stack to nobody.
    watch(unsafe { Builder::new().pack_when_idle() }, began);
}

fn watch(builder: Builder, began: Instant) {
    let (sender, receiver) = chan::bounded(0);
    let diver = builder.spawn(move || {
        for kib in [0, 50, 100, 200] {
            descend(kib, &|| show(&format!("{kib} KiB deep"), began));
        }
        receiver.iter().for_each(|()| show("woken", began));
    });
    let diver = diver.expect("there should be room for a goroutine");
    for _ in 0..4 {
        goro::sleep(Duration::from_secs(1));
        show("waiting", began);
    }
    sender.send(()).expect("the goroutine is waiting");
    drop(sender);
    diver.join().expect("the goroutine does not panic");
    goro::runtime::trim();
    show("ended, trimmed", began);
}

/// Calls `at_bottom` below `kib` frames of about 1 KiB.
#[inline(never)]
fn descend(kib: usize, at_bottom: &dyn Fn()) {
    let mut frame = [1u8; KIB - 64];
    black_box(&mut frame);
    if kib == 0 {
        at_bottom()
    } else {
        descend(kib - 1, at_bottom)
    }
    black_box(&frame);
}

fn show(event: &str, began: Instant) {
    let (usage, seconds) = (stack_usage(), began.elapsed().as_secs_f64());
    let (kib, packed) = (usage.resident / KIB, usage.packed);
    let bar = "#".repeat(kib / 4);
    println!("{seconds:4.1} s  {event:14} {kib:4} KiB resident {packed:4} bytes packed  {bar}");
}
