//! Scenarios about locks, time, cancellation and waiting in the kernel.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use goro::context::{self, Context};
use goro::sync::{Barrier, Condvar, ErrGroup, Mutex, RwLock, Semaphore};
use goro::time::{Ticker, after_func};
use goro::{blocking, chan, go, lock_os_thread, scope, select, sleep, yield_now};
use nix::unistd::gettid;
use rand::RngExt;

use crate::lanes::{Dice, fork, moment};

pub fn locks(dice: &mut Dice) {
    let (workers, rounds) = (dice.random_range(1..12), dice.random_range(1..30));
    let (counter, pair, changed) = (Mutex::new(0), RwLock::new((0, 0)), Condvar::new());
    let (permits, holders, barrier) = (Semaphore::new(3), AtomicU64::new(0), Barrier::new(workers));
    let round = |dice: &mut Dice| {
        let mut count = counter.try_lock_for(moment(dice)).unwrap_or_else(|| counter.lock());
        let before = *count;
        yield_now();
        *count = before + 1;
        drop(count);
        changed.notify_all();

        let mut both = pair.try_write_for(moment(dice)).unwrap_or_else(|| pair.write());
        both.0 += 1;
        yield_now();
        both.1 += 1;
        drop(both);
        let both = pair.try_read_for(moment(dice)).unwrap_or_else(|| pair.read());
        assert_eq!(both.0, both.1);
        drop(both);

        let _permit = permits.acquire_timeout(moment(dice)).unwrap_or_else(|| permits.acquire());
        assert!(holders.fetch_add(1, Relaxed) < 3);
        yield_now();
        holders.fetch_sub(1, Relaxed);
    };
    scope(|scope| {
        for _ in 0..workers {
            let (mut dice, round, barrier) = (fork(dice), &round, &barrier);
            go!(scope, move || {
                (0..rounds).for_each(|_| round(&mut dice));
                barrier.wait();
            });
        }
        changed.wait_while(&mut counter.lock(), |count| *count < workers * rounds);
    });
    assert_eq!(pair.into_inner(), (workers * rounds, workers * rounds));
    assert_eq!(permits.available_permits(), 3);
}

/// None is early, and each closure either runs or is stopped.
pub fn timers(dice: &mut Dice) {
    let (ran, runs) = chan::unbounded();
    let count = dice.random_range(1..60);
    let pending: Vec<_> = (0..count)
        .map(|_| {
            let (ran, start, delay) = (ran.clone(), Instant::now(), moment(dice));
            after_func(delay, move || ran.send(start.elapsed() >= delay).unwrap())
        })
        .collect();
    drop(ran);
    let (start, period) = (Instant::now(), moment(dice) + std::time::Duration::from_micros(1));
    let ticker = Ticker::new(period);
    (0..2).for_each(|_| _ = ticker.receiver().recv().unwrap());
    assert!(start.elapsed() >= 2 * period);
    let stopped = pending.iter().filter(|timer| timer.stop()).count();
    drop(pending);
    assert_eq!(runs.iter().filter(|&was_on_time| was_on_time).count() + stopped, count);
}

/// Whichever of a deadline, a cancellation and an error comes first, everybody ends.
pub fn cancellation(dice: &mut Dice) {
    let (parent, cancel) = Context::background().with_timeout(4 * moment(dice)).with_cancel();
    let (count, ended) = (dice.random_range(1..30), Arc::new(AtomicU64::new(0)));
    let (lock, (_sender, silent)) = (Mutex::new(()), chan::bounded::<()>(0));
    let _held = lock.lock();
    let result: Result<(), context::Error> = ErrGroup::with_context(&parent).run(|group| {
        for index in 0..count {
            let (ended, lock, silent, nap) = (&ended, &lock, &silent, moment(dice));
            group.go(move || {
                let context = Context::current();
                match index % 4 {
                    0 => assert!(context.recv(silent).is_err()),
                    1 => assert!(context.lock(lock).is_err()),
                    2 => select! { recv(context.done()) -> _ => (), recv(silent) -> _ => unreachable!() },
                    _ => while context.sleep(nap).is_ok() {},
                }
                ended.fetch_add(1, Relaxed);
                context.check()
            });
        }
        sleep(moment(dice));
        cancel.cancel();
        Ok(())
    });
    assert!(result.is_err());
    assert_eq!(ended.load(Relaxed), count);
}

pub fn blocking_calls(dice: &mut Dice) {
    let (done, reports) = chan::bounded(0);
    let count = dice.random_range(1..20);
    for index in 0..count {
        let (done, wait) = (done.clone(), moment(dice));
        go!(move || {
            if index % 2 == 0 {
                thread::sleep(wait)
            } else {
                blocking(|| thread::sleep(wait))
            }
            done.send(index).unwrap();
        });
    }
    assert_eq!(reports.iter().take(count).sum::<usize>(), (0..count).sum());
    // It waits for no goroutine, since that one could be tied to the locked thread.
    let (_locked, thread) = (lock_os_thread(), gettid());
    sleep(moment(dice));
    yield_now();
    assert_eq!(gettid(), thread);
}
