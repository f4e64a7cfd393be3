//! Every way to wait for time follows the virtual clock, exactly.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use goro::chan::{self, Select};
use goro::context::{Context, Error};
use goro::net::UnixStream;
use goro::sync::{Barrier, Condvar, ErrGroup, Mutex, RwLock, Semaphore, WaitGroup};
use goro::time::{self, Ticker, Timer};
use goro::{go, select};

use super::{HOUR, assert_takes, patient};
use crate::support::on_each_procs;

fn in_an_hour() -> Instant {
    time::now() + HOUR
}

#[track_caller]
fn times_out(wait: impl FnOnce() -> bool) {
    assert!(assert_takes(HOUR, wait), "it should have timed out");
}

fn timers() {
    assert_takes(HOUR, || goro::sleep(HOUR));
    assert_takes(HOUR, || time::sleep_until(in_an_hour()));
    assert_takes(Duration::ZERO, || time::sleep_until(time::now() - Duration::from_millis(1)));
    assert_takes(Duration::from_nanos(1), || goro::sleep(Duration::from_nanos(1)));
    times_out(|| chan::after(HOUR).recv() == Ok(time::now()));
    times_out(|| chan::at(in_an_hour()).recv() == Ok(time::now()));
    assert_takes(3 * HOUR, || chan::tick(HOUR).iter().nth(2));

    let timer = Timer::new(2 * HOUR);
    goro::sleep(HOUR);
    assert!(timer.is_empty() && timer.try_recv().is_err());
    goro::sleep(HOUR);
    assert_eq!(timer.len(), 1);
    timer.reset(HOUR);
    times_out(|| timer.recv().is_ok());
    let ticker = Ticker::new(HOUR);
    goro::sleep(HOUR * 5 / 2);
    assert_takes(HOUR / 2, || ticker.iter().nth(1));

    let (sender, receiver) = chan::bounded(0);
    let mut call = time::after_func(5 * HOUR, move || {
        goro::sleep(HOUR);
        sender.send(()).unwrap();
    });
    assert!(call.reset(HOUR));
    assert_takes(2 * HOUR, || receiver.recv().unwrap());
    assert!(time::after_func(HOUR, || unreachable!()).stop());
    goro::sleep(2 * HOUR);
}

fn channels() {
    let (sender, receiver) = chan::bounded(0);
    times_out(|| receiver.recv_timeout(HOUR).is_err());
    times_out(|| receiver.recv_deadline(in_an_hour()).is_err());
    times_out(|| sender.send_timeout((), HOUR).is_err());
    times_out(|| sender.send_deadline((), in_an_hour()).is_err());
    times_out(|| select! { recv(receiver) -> _ => false, default(HOUR) => true });
    let timeout = chan::after(HOUR);
    times_out(|| select! { recv(receiver) -> _ => false, recv(timeout) -> _ => true });
    let mut list = Select::new();
    list.recv(&receiver);
    times_out(|| list.select_timeout(HOUR).is_err());
    times_out(|| list.select_deadline(in_an_hour()).is_err());
    times_out(|| list.ready_timeout(HOUR).is_err());
    times_out(|| list.ready_deadline(in_an_hour()).is_err());
}

fn locks() {
    let (mutex, condvar) = (Mutex::new(()), Condvar::new());
    let mut guard = mutex.lock();
    times_out(|| mutex.try_lock_for(HOUR).is_none());
    times_out(|| mutex.try_lock_until(in_an_hour()).is_none());
    times_out(|| condvar.wait_for(&mut guard, HOUR).timed_out());
    times_out(|| condvar.wait_until(&mut guard, in_an_hour()).timed_out());
    times_out(|| condvar.wait_while_for(&mut guard, |()| true, HOUR).timed_out());
    times_out(|| condvar.wait_while_until(&mut guard, |()| true, in_an_hour()).timed_out());

    let lock = RwLock::new(());
    let _writer = lock.write();
    times_out(|| lock.try_read_for(HOUR).is_none());
    times_out(|| lock.try_read_until(in_an_hour()).is_none());
    times_out(|| lock.try_read_recursive_for(HOUR).is_none());
    times_out(|| lock.try_upgradable_read_until(in_an_hour()).is_none());
    times_out(|| lock.try_write_for(HOUR).is_none());
    times_out(|| lock.try_write_until(in_an_hour()).is_none());

    let semaphore = Semaphore::new(1);
    let _permit = semaphore.acquire();
    times_out(|| semaphore.acquire_timeout(HOUR).is_none());
    times_out(|| Barrier::new(2).wait_timeout(HOUR).is_none());
    let group = WaitGroup::new();
    group.add(1);
    times_out(|| !group.wait_timeout(HOUR));
}

fn contexts() {
    let timed = || Context::background().with_timeout(HOUR);
    assert_eq!(timed().deadline(), Some(in_an_hour()));
    times_out(|| timed().done().recv().is_err());
    times_out(|| Context::background().with_deadline(in_an_hour()).done().recv().is_err());
    times_out(|| timed().sleep(2 * HOUR).is_err());
    times_out(|| {
        timed().with_timeout(2 * HOUR).sleep(HOUR / 2).and(timed().sleep(HOUR / 2)).is_ok()
    });
    times_out(|| timed().recv(&chan::never::<()>()).is_err());
    let (near, _far) = UnixStream::pair().unwrap();
    times_out(|| timed().run(|| (&near).read(&mut [0]).is_err()));

    let context = timed();
    goro::sleep(HOUR - Duration::from_nanos(1));
    assert_eq!(context.err(), None);
    goro::sleep(Duration::from_nanos(1));
    assert_eq!(context.err(), Some(Error::DeadlineExceeded));

    let (context, cancel) = Context::background().with_timeout(2 * HOUR).with_cancel();
    time::after_func(HOUR, move || cancel.cancel());
    times_out(|| context.sleep(3 * HOUR) == Err(Error::Canceled));
}

fn futures() {
    times_out(|| goro::block_on(chan::after(HOUR).recv_async()).is_ok());
    times_out(|| goro::block_on(go!(|| goro::sleep(HOUR))).is_ok());
    times_out(|| {
        Context::background().with_timeout(HOUR).block_on(std::future::pending::<()>()).is_err()
    });
    let (sender, receiver) = chan::bounded(0);
    time::after_func(HOUR, move || sender.send(()).unwrap());
    let _later = time::after_func(2 * HOUR, || ());
    times_out(|| goro::block_on(receiver.recv_async()).is_ok());
}

fn every_wait() {
    [timers, channels, locks, contexts, futures].into_iter().for_each(|waits| waits());
}

#[test]
fn every_wait_follows_the_clock() {
    on_each_procs(|| patient().run(every_wait));
}

#[test]
fn every_wait_follows_it_on_a_thread_that_the_goroutine_keeps() {
    on_each_procs(|| {
        patient().run(|| {
            goro::blocking(every_wait);
            let _lock = goro::lock_os_thread();
            every_wait();
        });
    });
}

#[test]
fn every_kind_of_descendant_shares_the_clock() {
    on_each_procs(|| {
        patient().run(|| {
            let nap = || goro::sleep(HOUR);
            assert_takes(HOUR, || go!(move || go!(nap).join().unwrap()).join().unwrap());
            assert_takes(HOUR, || goro::run(nap));
            assert_takes(HOUR, || goro::grow_stack(nap));
            assert_takes(HOUR, || {
                goro::Builder::new().name("a").spawn(nap).unwrap().join().unwrap()
            });
            assert_takes(HOUR, || goro::scope(|s| (0..1000).for_each(|_| _ = go!(s, nap))));
            let group = WaitGroup::new();
            group.go(nap);
            assert_takes(HOUR, || group.wait());
            let in_group = || {
                ErrGroup::new().run(|group| {
                    group.go(|| {
                        goro::sleep(HOUR);
                        Ok::<(), ()>(())
                    });
                    Ok(())
                })
            };
            assert_takes(HOUR, in_group).unwrap();
        });
    });
}

#[test]
fn tests_have_a_clock_each_beside_the_real_one() {
    on_each_procs(|| {
        let real = go!(|| {
            let start = Instant::now();
            goro::sleep(Duration::from_millis(20));
            assert!(start.elapsed() >= Duration::from_millis(20));
            assert!(time::now() <= Instant::now());
        });
        let count_hours = |hours: u32| {
            patient().run(move || {
                let mutex = Arc::new(Mutex::new(()));
                let take_turns = || {
                    for _ in 0..50 {
                        let _guard = mutex.lock();
                        goro::sleep(hours * HOUR);
                    }
                };
                let all = || goro::scope(|s| (0..4).for_each(|_| _ = go!(s, take_turns)));
                assert_takes(200 * hours * HOUR, all);
            });
        };
        std::thread::scope(|s| {
            (1..4).for_each(|hours| _ = s.spawn(move || count_hours(hours)));
            goro::run(|| count_hours(5));
        });
        real.join().unwrap();
    });
}

#[test]
fn the_clock_is_exact_however_goroutines_are_shuffled() {
    on_each_procs(|| {
        goro::runtime::Config::new().shuffle_scheduling(true).install().unwrap();
        patient().run(|| goro::scope(|s| (0..4).for_each(|_| _ = go!(s, every_wait))));
    });
}
