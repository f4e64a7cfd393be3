//! Scenarios about goroutines themselves: starting, computing, failing, and what is on their stacks.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::{panic, thread};

use goro::sync::WaitGroup;
use goro::{go, goroutine_local, grow_stack, scope, sleep, yield_now};
use rand::RngExt;

use crate::lanes::{Dice, fork, moment};

pub fn spawn_tree(dice: &mut Dice) {
    fn leaves(depth: u32, width: u64, strays: &WaitGroup, seen: &Arc<AtomicU64>) -> u64 {
        if depth == 0 {
            let seen = Arc::clone(seen);
            strays.go(move || _ = seen.fetch_add(1, Relaxed));
            return 1;
        }
        scope(|scope| {
            let spawn = |_| go!(scope, move || leaves(depth - 1, width, strays, seen));
            let children: Vec<_> = (0..width).map(spawn).collect();
            children.into_iter().map(|child| child.join().unwrap()).sum()
        })
    }
    let (depth, width) = (dice.random_range(1..4), dice.random_range(1..8));
    let (strays, seen) = (WaitGroup::new(), Arc::default());
    assert_eq!(leaves(depth, width, &strays, &seen), width.pow(depth));
    strays.wait();
    assert_eq!(seen.load(Relaxed), width.pow(depth));
}

/// They are preempted in the allocator, in a std lock, and with vector registers in use.
pub fn spinners(dice: &mut Dice) {
    let (count, rounds) = (dice.random_range(1..6), dice.random_range(1..1500));
    let total = Mutex::new(0);
    scope(|scope| {
        for _ in 0..count {
            go!(scope, || {
                for _ in 0..rounds {
                    let numbers: Vec<f64> = black_box((1..=100).map(f64::from).collect());
                    *total.lock().unwrap() += numbers.iter().sum::<f64>() as u64;
                }
            });
        }
    });
    assert_eq!(total.into_inner().unwrap(), count * rounds * 5050);
}

pub fn panics(dice: &mut Dice) {
    struct SlowToDrop(Dice, Arc<AtomicU64>);
    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            sleep(moment(&mut self.0));
            self.1.fetch_add(u64::from(thread::panicking()), Relaxed);
        }
    }
    let (unwound, number) = (Arc::new(AtomicU64::new(0)), dice.random::<u64>());
    let guard = SlowToDrop(fork(dice), Arc::clone(&unwound));
    let failing = go!(move || {
        let _guard = guard;
        panic::resume_unwind(Box::new(number))
    });
    let bystander = go!(|| (0..20).any(|_| (yield_now(), thread::panicking()).1));
    assert_eq!(failing.join().unwrap_err().downcast_ref(), Some(&number));
    assert!(!bystander.join().unwrap());
    assert_eq!(unwound.load(Relaxed), 1);
}

pub fn deep_stacks(dice: &mut Dice) {
    fn descend(depth: u32, dice: &mut Dice) {
        let frame = black_box([depth; 256]);
        if dice.random_ratio(1, 200) {
            sleep(moment(dice));
        }
        if depth > 0 {
            grow_stack(|| descend(depth - 1, dice));
        }
        assert_eq!(black_box(&frame), &[depth; 256]);
    }
    descend(dice.random_range(0..1000), dice);
}

/// Whoever holds something of its thread's across a wait must still be on that thread.
pub fn thread_locals(dice: &mut Dice) {
    thread_local!(static SHARED: RefCell<u64> = const { RefCell::new(7) });
    goroutine_local!(static OWN: RefCell<u64> = RefCell::new(0));
    let keeps_thread = |wait| {
        let before = nix::unistd::gettid();
        sleep(wait);
        nix::unistd::gettid() == before
    };
    scope(|scope| {
        for number in 0..dice.random_range(1..6) {
            let wait = moment(dice);
            go!(scope, move || {
                OWN.with(|own| own.replace(number));
                if number % 2 == 0 {
                    let mut generator = rand::rng();
                    assert!(keeps_thread(wait));
                    black_box(generator.random::<u64>());
                } else {
                    SHARED.with_borrow(|shared| {
                        assert!(keeps_thread(wait) && *black_box(shared) == 7)
                    });
                }
                assert_eq!(OWN.with(RefCell::take), number);
            });
        }
    });
}
