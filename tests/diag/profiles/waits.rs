use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use goro::diag::profile;
use goro::sync::{Condvar, Mutex, RwLock};
use goro::{chan, go};

use super::{named, parse, sum, wait_until_parked};
use crate::support::with_procs;

const WAIT: Duration = Duration::from_millis(30);

#[test]
fn a_block_profile_has_the_waits_of_goroutines_and_threads_while_it_is_on() {
    #[inline(never)]
    fn await_message(receiver: &chan::Receiver<()>, patience: Duration) {
        _ = black_box(receiver.recv_timeout(patience));
    }
    with_procs(&[2], || {
        let (sender, receiver) = chan::bounded(0);
        let wait_once = |name| {
            let receiver = receiver.clone();
            let waiter = goro::Builder::new().name(name).stack_size(32 << 10);
            let waiter = waiter.spawn(move || await_message(&receiver, Duration::MAX)).unwrap();
            wait_until_parked(1);
            thread::sleep(WAIT);
            sender.send(()).unwrap();
            waiter.join().unwrap();
        };
        wait_once("before");
        let (began, longer) = (Instant::now(), profile::block().unwrap());
        wait_once("first");
        let shorter = profile::block().unwrap();
        wait_once("second");
        let elapsed = began.elapsed();
        (0..3).for_each(|_| await_message(&receiver, WAIT));
        let [longer, shorter] = [longer, shorter].map(|recording| parse(recording.finish()));

        let time = |entries, label| {
            Duration::from_nanos(sum(entries, |it| {
                it.labels.contains(label) && it.calls("await_message")
            }))
        };
        assert!(time(&longer, "before").is_zero() && time(&shorter, "first").is_zero());
        for time in [time(&longer, "first"), time(&longer, "second"), time(&shorter, "second")] {
            assert!((WAIT..elapsed).contains(&time), "{time:?} in {longer:#?}");
        }
        assert!(time(&longer, r#"{"reason":"#) >= WAIT / 2, "the thread is missing: {longer:#?}");
        let first = longer.iter().find(|entry| entry.labels.contains("first")).unwrap();
        // A release build inlines the call, and has no line tables to show it.
        assert!(
            first.functions[0].contains("recv_timeout") || !cfg!(debug_assertions),
            "{first:#?}"
        );
    });
}

/// Lets the caller's lock be waited for by three goroutines, for at least `WAIT` each.
fn keep_waiting(lock: fn()) -> Vec<goro::JoinHandle<()>> {
    let waiters = (0..3).map(|_| named("waiter", lock)).collect();
    wait_until_parked(3);
    thread::sleep(WAIT);
    waiters
}

#[test]
fn a_mutex_profile_charges_all_waiting_to_the_holders_unlock() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static TABLE: RwLock<()> = RwLock::new(());
    macro_rules! holders {
        ($($name:ident: $guard:ident = $take:expr, against $others:expr $(, then $last:expr)?;)*) => {
            [$({
                #[inline(never)]
                fn $name() {
                    #[allow(unused_mut)]
                    let mut $guard = $take;
                    let waiters = keep_waiting(|| drop($others));
                    $($last;)?
                    drop($guard);
                    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
                }
                (stringify!($name), $name as fn())
            }),*]
        };
    }
    let holders = holders! {
        hold_mutex: guard = MUTEX.lock(), against MUTEX.lock();
        hold_until_wait: guard = MUTEX.lock(), against MUTEX.lock(), then Condvar::new().wait_for(&mut guard, WAIT);
        write_before_readers: guard = TABLE.write(), against TABLE.read();
        read_before_writers: guard = TABLE.read(), against TABLE.write();
    };
    with_procs(&[2], || {
        let recording = profile::mutex().unwrap();
        let spans = holders.map(|(name, hold)| {
            let began = Instant::now();
            hold();
            (name, began.elapsed())
        });
        let entries = parse(recording.finish());
        for (name, span) in spans {
            let is_holder = |entry: &super::Entry| entry.labels.is_empty() && entry.calls(name);
            let charged = Duration::from_nanos(sum(&entries, is_holder));
            assert!((3 * WAIT..3 * span).contains(&charged), "{name}: {charged:?} in {entries:#?}");
        }
    });
}

#[test]
fn recordings_come_and_go_while_locks_are_fought_over() {
    with_procs(&[1, 8], || {
        let (total, table) = (Mutex::new(0), RwLock::new(()));
        goro::scope(|scope| {
            let fight = || {
                for _ in 0..200 {
                    let (mut total, _reading) = (total.lock(), table.read());
                    goro::yield_now();
                    *total += 1;
                }
            };
            let fighters = [(); 8].map(|()| go!(scope, fight));
            while !fighters.iter().all(|fighter| fighter.is_finished()) {
                let _recordings = (profile::mutex().unwrap(), profile::block().unwrap());
                drop(table.write());
            }
        });
        assert_eq!(total.into_inner(), 1600);
    });
}
