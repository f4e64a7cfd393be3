//! Packed goroutines: they wake as they were, from every kind of wait.

use std::cell::Cell;
use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{array, thread};

use goro::chan::{self, Select};
use goro::context::Context;
use goro::net::UnixStream;
use goro::runtime::{Config, stack_usage, trim};
use goro::sync::{Condvar, ErrGroup, Mutex, RwLock};
use goro::{Builder, JoinHandle, go, select};
use nix::unistd::gettid;

use super::{assert_overflowed_at, overflow};
use crate::fixtures::{AN_HOUR, Crowd, Drops, descend, group_of, start_until_it_waits, wait_until};
use crate::process::{
    cover_with_tmpfs, is_skipped_as_emulator, mapping_count, memory_in_use, refuse_call,
    refuse_guard_markers,
};
use crate::support::{Child, on_each_procs, with_procs};

pub fn cannot_pack() -> bool {
    is_skipped_as_emulator("has no guard markers")
}

pub fn packable() -> Builder {
    // SAFETY: these tests keep the promise, or expect to be stopped for breaking it.
    unsafe { Builder::new().pack_when_idle() }
}

pub fn pack_all(config: Config) {
    // SAFETY: as in `packable`.
    unsafe { config.pack_when_idle() }.install().unwrap();
}

pub fn pack_until(count: usize) {
    wait_until("they are packed", || {
        trim();
        stack_usage().packed_stacks == count
    });
}

/// Runs `wait` with words of every length on the stack, and checks them afterwards.
fn with_witnesses<T>(wait: impl FnOnce() -> T) -> T {
    let word = |index: usize| 0x9e37_79b9_7f4a_7c15_usize >> (index % 64);
    let mut witnesses: [usize; 80] = array::from_fn(word);
    let witnesses = black_box(&mut witnesses);
    let result = wait();
    assert_eq!(*black_box(witnesses), array::from_fn(word));
    result
}

/// Has a goroutine `wait` until it is packed, and returns its result once `wake` has been called.
fn across_packing<T: Send + 'static>(
    wait: impl FnOnce() -> T + Send + 'static,
    wake: impl FnOnce(),
) -> T {
    let waiting = packable().spawn(|| with_witnesses(wait)).unwrap();
    pack_until(1);
    wake();
    let result = waiting.join().unwrap();
    assert_eq!(stack_usage().packed, 0);
    result
}

#[test]
fn channels_reach_a_packed_goroutine() {
    if cannot_pack() {
        return;
    }
    on_each_procs(|| {
        for capacity in [0, 1] {
            let (sender, receiver) = chan::bounded::<String>(capacity);
            let (tx, rx) = (|| sender.clone(), || receiver.clone());
            let send = || sender.send("in".into()).unwrap();
            let receive = || assert_eq!(receiver.recv().unwrap(), "out");

            let from = rx();
            assert_eq!(across_packing(move || from.recv(), send).unwrap(), "in");
            let from = rx();
            assert_eq!(across_packing(move || from.recv_timeout(AN_HOUR), send).unwrap(), "in");
            let (from, never) = (rx(), chan::never::<u8>());
            let choose = move || select! { recv(never) -> _ => panic!(), recv(from) -> it => it };
            assert_eq!(across_packing(choose, send).unwrap(), "in");
            let from = rx();
            let observe = move || {
                let mut list = Select::new();
                list.recv(&from);
                list.ready();
                from.recv()
            };
            assert_eq!(across_packing(observe, send).unwrap(), "in");

            (0..capacity).for_each(|_| sender.send("out".into()).unwrap());
            let to = tx();
            across_packing(move || to.send("out".into()), receive).unwrap();
            let to = tx();
            across_packing(move || select! { send(to, "out".into()) -> it => it }, receive)
                .unwrap();
            let to = tx();
            let refused = across_packing(move || to.send("back".into()), || _ = sender.close());
            assert_eq!(refused.unwrap_err().0, "back");
        }
    });
}

#[test]
fn a_packed_senders_message_is_dropped_once() {
    if cannot_pack() {
        return;
    }
    with_procs(&[2], || {
        let (drops, (sender, receiver)) = (Drops::default(), chan::bounded(0));
        let token = drops.token();
        across_packing(move || sender.send(token).is_ok(), || drop(receiver.recv()));
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn locks_contexts_joins_and_sockets_wake_a_packed_goroutine() {
    static MUTEX: Mutex<u8> = Mutex::new(1);
    static RW_LOCK: RwLock<u8> = RwLock::new(2);
    static CHANGED: Condvar = Condvar::new();
    if cannot_pack() {
        return;
    }
    let child = Child::running(|| {
        let guard = MUTEX.lock();
        assert_eq!(across_packing(|| *MUTEX.lock(), || drop(guard)), 1);
        let guard = RW_LOCK.write();
        assert_eq!(across_packing(|| *RW_LOCK.read(), || drop(guard)), 2);
        across_packing(|| CHANGED.wait(&mut MUTEX.lock()), || _ = CHANGED.notify_one());

        let group = group_of(1);
        let member = group.clone();
        across_packing(move || member.wait(), || group.done());

        let (context, cancel) = Context::background().with_cancel();
        across_packing(move || context.sleep(AN_HOUR), || cancel.cancel()).unwrap_err();

        let (sender, receiver) = chan::bounded(1);
        let other = go!(move || receiver.recv().unwrap());
        assert_eq!(across_packing(|| other.join().unwrap(), || sender.send(3).unwrap()), 3);

        let (mut near, mut far) = UnixStream::pair().unwrap();
        let read = move || {
            let mut buffer = [0; 5];
            far.read_exact(&mut buffer).map(|()| buffer)
        };
        assert_eq!(&across_packing(read, || near.write_all(b"hello").unwrap()).unwrap(), b"hello");
    });
    for backend in ["uring", "epoll"] {
        child.run(&[("GORO_IO", backend)]).assert_passed();
    }
}

#[test]
fn a_timeout_wakes_a_packed_goroutine_even_from_a_lock_on_its_own_stack() {
    if cannot_pack() {
        return;
    }
    with_procs(&[2], || {
        let was_packed = Arc::new(AtomicBool::new(false));
        let may_stop = Arc::clone(&was_packed);
        let wait = move || {
            let (lock, never) = (Mutex::new(()), chan::never::<u8>());
            let _held = lock.lock();
            let brief = Duration::from_millis(20);
            let context = || Context::background().with_timeout(brief);
            let waits: [&dyn Fn(); 3] = [
                &|| goro::sleep(brief),
                &|| assert!(context().lock(&lock).is_err()),
                &|| select! { recv(never) -> _ => panic!(), default(brief) => () },
            ];
            for wait in waits {
                while !may_stop.swap(false, SeqCst) {
                    with_witnesses(wait);
                }
            }
        };
        let waiting = packable().spawn(wait).unwrap();
        for _ in 0..3 {
            pack_until(1);
            was_packed.store(true, SeqCst);
            wait_until("it has gone on", || !was_packed.load(SeqCst));
        }
        waiting.join().unwrap();
    });
}

#[test]
fn only_stacks_that_are_opted_in_and_not_lent_are_packed() {
    if cannot_pack() {
        return;
    }
    let child = Child::running(|| {
        Config::new().procs(1).max_threads(2).time_slice(AN_HOUR).install().unwrap();
        let lenders: [fn(&(dyn Fn() + Sync)); 6] = [
            |wait| goro::scope(|_| wait()),
            |wait| goro::scope(|scope| _ = go!(scope, wait)),
            |wait| {
                let outcome = ErrGroup::new().run(|_| {
                    wait();
                    Ok::<_, ()>(())
                });
                outcome.unwrap();
            },
            |wait| goro::block_on(async { wait() }),
            |wait| goro::run(wait),
            |wait| descend(200 << 10, || goro::grow_stack(wait)),
        ];
        for lend in lenders {
            let (arrived, gate, end) = (group_of(1), group_of(1), group_of(1));
            let groups = (arrived.clone(), gate.clone(), end.clone());
            let lender = packable().spawn(move || {
                lend(&|| {
                    groups.0.done();
                    groups.1.wait();
                });
                groups.2.wait();
            });
            arrived.wait();
            // On the one processor, this runs only once the others have parked.
            go!(goro::yield_now).join().unwrap();
            trim();
            assert_eq!(stack_usage().packed_stacks, 0);
            gate.done();
            pack_until(1);
            end.done();
            lender.unwrap().join().unwrap();
        }
    });
    child.run(&[]).assert_passed();
}

#[test]
fn a_packed_goroutine_stays_with_the_thread_local_that_it_borrows() {
    thread_local!(static LOCAL: Cell<u8> = const { Cell::new(0) });
    if cannot_pack() {
        return;
    }
    with_procs(&[8], || {
        for _ in 0..10 {
            let gate = group_of(1);
            let inside = gate.clone();
            let borrow = move |local: &Cell<u8>| {
                let before = gettid();
                inside.wait();
                black_box(local);
                (before, gettid())
            };
            // Its waker's thread would be the first to pick it.
            let wake = || go!(move || gate.done()).join().unwrap();
            let (before, after) = across_packing(|| LOCAL.with(borrow), wake);
            assert_eq!(before, after);
        }
    });
}

#[test]
fn goroutines_in_a_test_are_not_packed() {
    with_procs(&[2], || {
        pack_all(Config::new());
        goro::test(|| {
            let crowd = Crowd::gather(3);
            // The clock moves only once all of them have parked.
            goro::sleep(AN_HOUR);
            trim();
            assert_eq!(stack_usage().packed_stacks, 0);
            crowd.dismiss();
        });
    });
}

#[test]
fn idle_goroutines_are_packed_by_themselves_and_keep_their_guards() {
    const COUNT: usize = 10_000;
    if cannot_pack() {
        return;
    }
    let child = Child::running(|| {
        pack_all(Config::new());
        let _first = Crowd::gather(100);
        let (before, mappings) = (memory_in_use(), mapping_count());
        let _crowd = Crowd::gather(COUNT);
        let (sender, receiver) = chan::bounded::<()>(0);
        let diver = go!(move || receiver.recv().map(|()| overflow()));
        let each = if cfg!(debug_assertions) { 3500 } else { 1377 };
        wait_until("all are packed", || {
            thread::sleep(Duration::from_millis(50));
            memory_in_use() < before + COUNT * each && stack_usage().packed_stacks == COUNT + 101
        });
        assert!(mapping_count() < mappings + 100);
        sender.send(()).unwrap();
        _ = diver.join();
    });
    assert_overflowed_at(&child.run(&[]), 256);
}

#[test]
fn a_burst_does_not_outrun_packing() {
    /// What a small container gets.
    const LIMIT: usize = 16 << 10;
    const EXCESS: usize = 3000;
    if cannot_pack() {
        return;
    }
    with_procs(&[2], || {
        if !cover_with_tmpfs("/sys/fs/cgroup") {
            return;
        }
        std::fs::write("/sys/fs/cgroup/memory.max", "100000000\n").unwrap();
        pack_all(Config::new());
        let crowd = Crowd::gather(LIMIT + EXCESS);
        let usage = stack_usage();
        assert!(usage.stacks - usage.packed_stacks < LIMIT + EXCESS / 3, "{usage:?}");
        crowd.dismiss();
    });
}

#[test]
fn where_the_system_does_not_allow_packing_stacks_stay_as_they_are() {
    if is_skipped_as_emulator("has no seccomp") {
        return;
    }
    let child = Child::running(|| {
        let obstacle = std::env::var("OBSTACLE").unwrap();
        if obstacle == "no markers" {
            refuse_guard_markers();
        }
        pack_all(Config::new().procs(1).max_threads(2).time_slice(AN_HOUR));
        let gate = group_of(1);
        let start = |_| {
            let (gate, is_locked) = (gate.clone(), obstacle == "locked page");
            start_until_it_waits(move || {
                if is_locked {
                    // SAFETY: it changes no memory.
                    assert_eq!(unsafe { nix::libc::mlock((&raw const gate).cast(), 1) }, 0);
                }
                with_witnesses(|| gate.wait());
            })
        };
        let waiting: [JoinHandle<()>; 3] = goro::run(|| array::from_fn(start));
        if obstacle == "no mprotect" {
            refuse_call(nix::libc::SYS_mprotect, nix::errno::Errno::ENOMEM);
        }
        trim();
        assert_eq!(stack_usage().packed_stacks, 0);
        gate.done();
        waiting.into_iter().for_each(|handle| handle.join().unwrap());
    });
    for obstacle in ["no markers", "locked page", "no mprotect"] {
        child.run(&[("OBSTACLE", obstacle)]).assert_passed();
    }
}

#[test]
fn wakers_that_race_the_packer_lose_nothing() {
    const RELAYS: usize = 24;
    const PACKINGS: usize = 300;
    if cannot_pack() {
        return;
    }
    on_each_procs(|| {
        pack_all(Config::new());
        let (first, mut last) = chan::bounded::<Vec<usize>>(0);
        for position in 0..RELAYS {
            let (right, next) = chan::bounded(position % 2);
            let (left, never) = (std::mem::replace(&mut last, next), chan::never::<()>());
            let receive = move || loop {
                match position % 3 {
                    0 => return left.recv().ok(),
                    1 => select! { recv(left) -> it => return it.ok(), recv(never) -> _ => () },
                    _ => select! {
                        recv(left) -> it => return it.ok(),
                        default(Duration::from_micros(300)) => (),
                    },
                }
            };
            go!(move || while let Some(mut trail) = with_witnesses(&receive) {
                trail.push(position);
                right.send(trail).unwrap();
            });
        }
        let packer = thread::spawn(|| {
            let mut packings = 0;
            while packings < PACKINGS {
                trim();
                packings += stack_usage().packed_stacks.min(RELAYS / 8);
            }
        });
        while !packer.is_finished() {
            (0..3).for_each(|_| first.send(Vec::new()).unwrap());
            (0..3).for_each(|_| assert!(last.recv().unwrap().into_iter().eq(0..RELAYS)));
        }
    });
}
