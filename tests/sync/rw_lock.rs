//! `RwLock`: who excludes whom, whose turn it is, and changing one kind of guard for another.

use std::time::{Duration, Instant};

use goro::sync::{
    Mutex, RwLock, RwLockUpgradableReadGuard as Upgradable, RwLockWriteGuard, const_rwlock,
};
use goro::{go, yield_now};

use crate::fixtures::{A_MOMENT, as_thread_and_goroutine, in_strict_turns, start_until_it_waits};
use crate::support::on_each_procs;
use crate::{in_crowd, settle, shared};

/// Whether it can be read, read upgradably and written just now. The timed forms must agree.
#[track_caller]
fn openings(lock: &RwLock<()>) -> [bool; 3] {
    let now = Instant::now();
    let agree = |first, attempts: &[&dyn Fn() -> bool]| {
        assert!(attempts.iter().all(|attempt| attempt() == first));
        first
    };
    let read = lock.try_read().is_some();
    let upgradable = lock.try_upgradable_read().is_some();
    let write = lock.try_write().is_some();
    [
        agree(
            read,
            &[&|| lock.try_read_for(A_MOMENT).is_some(), &|| lock.try_read_until(now).is_some()],
        ),
        agree(
            upgradable,
            &[&|| lock.try_upgradable_read_for(A_MOMENT).is_some(), &|| {
                lock.try_upgradable_read_until(now).is_some()
            }],
        ),
        agree(
            write,
            &[&|| lock.try_write_for(A_MOMENT).is_some(), &|| lock.try_write_until(now).is_some()],
        ),
    ]
}

#[test]
fn each_guard_excludes_what_it_should_through_every_change() {
    static LOCK: RwLock<()> = const_rwlock(());
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let guard = LOCK.upgradable_read();
            assert_eq!(openings(&LOCK), [true, false, false]);
            let guard = Upgradable::upgrade(guard);
            assert_eq!(openings(&LOCK), [false; 3]);
            assert!(LOCK.is_locked_exclusive() && LOCK.try_read_recursive().is_none());
            let guard = RwLockWriteGuard::downgrade_to_upgradable(guard);
            assert_eq!(openings(&LOCK), [true, false, false]);
            let guard = Upgradable::downgrade(guard);
            assert_eq!(openings(&LOCK), [true, true, false]);
            assert!(LOCK.is_locked() && !LOCK.is_locked_exclusive());
            drop(guard);
            drop(RwLockWriteGuard::downgrade(LOCK.write()));
            assert_eq!(openings(&LOCK), [true; 3]);
            assert!(!LOCK.is_locked());
        });
    });
}

#[test]
fn readers_that_wait_behind_a_writer_all_go_before_the_next() {
    in_strict_turns(|| {
        let (lock, order) = (shared(RwLock::new(())), shared(Mutex::new(String::new())));
        let first_reader = lock.read();
        let visit = move |kind| {
            let _writing = (kind == 'w').then(|| lock.write());
            let _reading = (kind == 'r').then(|| lock.read());
            order.lock().push(kind);
            settle();
        };
        let visitors: Vec<_> =
            "wrwrr".chars().map(|kind| start_until_it_waits(move || visit(kind))).collect();
        assert!(lock.try_read().is_none());
        drop(first_reader);
        visitors.into_iter().for_each(|visitor| visitor.join().unwrap());
        assert_eq!(*order.lock(), "wrrrw");
    });
}

#[test]
fn a_writer_that_gives_up_lets_in_the_readers_behind_it() {
    in_strict_turns(|| {
        let lock = shared(RwLock::new(7));
        let _reading = lock.read();
        let writer = go!(|| lock.try_write_for(10 * A_MOMENT).is_some());
        settle();
        assert_eq!(*lock.read(), 7);
        assert!(!writer.join().unwrap());
    });
}

#[test]
fn a_recursive_read_passes_a_waiting_writer() {
    in_strict_turns(|| {
        let lock = shared(RwLock::new(1));
        let outer = lock.read();
        let writer = start_until_it_waits(|| *lock.write() = 2);
        assert_eq!(*lock.read_recursive(), 1);
        assert_eq!(*lock.try_read_recursive().unwrap(), 1);
        assert_eq!(*lock.try_read_recursive_for(Duration::ZERO).unwrap(), 1);
        drop(outer);
        writer.join().unwrap();
        assert_eq!(*lock.read_recursive(), 2);
    });
}

#[test]
fn an_upgrade_waits_for_readers_and_goes_before_a_waiting_writer() {
    in_strict_turns(|| {
        let lock = shared(RwLock::new(String::new()));
        let (reading, upgradable) = (lock.read(), lock.upgradable_read());
        let writer = start_until_it_waits(|| lock.write().push_str("writer"));
        let upgradable = Upgradable::try_upgrade(upgradable).unwrap_err();
        let upgradable = Upgradable::try_upgrade_for(upgradable, A_MOMENT).unwrap_err();
        let upgrader = start_until_it_waits(|| {
            let mut writing = Upgradable::upgrade(upgradable);
            writing.push_str("upgrader, ");
            let upgradable = RwLockWriteGuard::downgrade_to_upgradable(writing);
            Upgradable::try_upgrade(upgradable).unwrap().push_str("again, ");
        });
        drop(reading);
        upgrader.join().unwrap();
        writer.join().unwrap();
        assert_eq!(*lock.read(), "upgrader, again, writer");
    });
}

#[test]
fn a_mix_of_every_kind_never_sees_half_a_write() {
    fn write(pair: &mut [usize; 2]) -> usize {
        pair[0] += 1;
        yield_now();
        pair[1] += 1;
        1
    }
    fn read(pair: &[usize; 2]) -> usize {
        let first = std::hint::black_box(pair)[0];
        yield_now();
        assert_eq!(first, std::hint::black_box(pair)[1]);
        0
    }
    on_each_procs(|| {
        let lock = shared(RwLock::new([0; 2]));
        let writes = in_crowd(12, |number| {
            let visit = |round: usize| {
                let patience = Duration::from_micros(round as u64 % 50);
                match (number + round) % 7 {
                    0 => write(&mut lock.write()),
                    1 => lock.try_write_for(patience).map_or(0, |mut pair| write(&mut pair)),
                    2 => lock.try_read_for(patience).map_or(0, |pair| read(&pair)),
                    3 => write(&mut Upgradable::upgrade(lock.upgradable_read())),
                    4 => Upgradable::try_upgrade_for(lock.upgradable_read(), patience)
                        .map_or_else(|pair| read(&pair), |mut pair| write(&mut pair)),
                    5 => read(&RwLockWriteGuard::downgrade(lock.write())),
                    _ => {
                        let outer = lock.read();
                        read(&outer) + read(&lock.read_recursive())
                    }
                }
            };
            (0..100).map(visit).sum::<usize>()
        });
        assert_eq!(*lock.try_write().unwrap(), [writes.iter().sum::<usize>(); 2]);
    });
}
