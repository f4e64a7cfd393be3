//! Starting, joining and detaching.

use std::cell::Cell;
use std::hint::{black_box, spin_loop};
use std::io::ErrorKind;
use std::thread;

use goro::{Builder, chan, go};

use crate::fixtures::{
    AN_HOUR, Caller, Drops, OnDrop, Token, as_thread_and_goroutine, group_of, panic_text,
    wait_until, wait_until_all_have_finished,
};
use crate::support::on_each_procs;

#[test]
fn each_handle_gives_its_own_result() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            // Many times what a processor's queue holds.
            let handles: Vec<_> = (0..3000).map(|number| go!(move || number * 3)).collect();
            let results = handles.into_iter().map(|handle| handle.join().unwrap());
            assert!(results.eq((0..3000).map(|number| number * 3)));
        });
    });
}

#[test]
fn goroutines_join_their_children() {
    fn leaves(depth: u32) -> u32 {
        if depth == 0 {
            return 1;
        }
        let children = [(); 4].map(|()| go!(move || leaves(depth - 1)));
        children.into_iter().map(|child| child.join().unwrap()).sum()
    }
    on_each_procs(|| assert_eq!(leaves(6), 4096));
}

#[test]
fn a_handle_is_joined_by_whoever_holds_it() {
    on_each_procs(|| {
        for spawner in Caller::BOTH {
            for joiner in Caller::BOTH {
                let (sender, receiver) = chan::bounded(0);
                let handle = spawner.start(|| go!(move || receiver.recv())).finish();
                let joining = joiner.start(|| handle.join().unwrap());
                sender.send(7).unwrap();
                assert_eq!(joining.finish(), Ok(7));
            }
        }
    });
}

#[test]
fn is_finished_turns_true_only_at_the_end() {
    on_each_procs(|| {
        let (sender, receiver) = chan::bounded(0);
        let handle = go!(move || receiver.iter().sum::<u32>());
        sender.send(5).unwrap();
        assert!(!handle.is_finished());
        drop(sender);
        wait_until("it has finished", || handle.is_finished());
        assert_eq!(handle.join().unwrap(), 5);
    });
}

/// A value of any size and alignment that can tell whether it was moved intact.
struct Cargo<Alignment, const BYTES: usize> {
    _alignment: [Alignment; 0],
    bytes: [u8; BYTES],
    _token: Token,
}

impl<Alignment: Send + 'static, const BYTES: usize> Cargo<Alignment, BYTES> {
    fn new(drops: &Drops) -> Self {
        let bytes = std::array::from_fn(|index| (index % 251) as u8);
        Self { _alignment: [], bytes, _token: drops.token() }
    }

    fn assert_intact(&self) {
        assert!(black_box(&raw const *self).is_aligned());
        assert!(self.bytes.iter().enumerate().all(|(index, &byte)| byte == (index % 251) as u8));
    }

    /// As a capture and as a result, of a goroutine that is joined and of one that is not.
    fn assert_travels() {
        let drops = Drops::default();
        let cargo = Self::new(&drops);
        go!(move || cargo.assert_intact()).join().unwrap();
        assert_eq!(drops.count(), 1, "a capture is dropped before `join` returns");

        let shared = drops.clone();
        let result = go!(move || Self::new(&shared)).join().unwrap();
        result.assert_intact();
        assert_eq!(drops.count(), 1, "a result belongs to the joiner");
        drop(result);

        let cargo = Self::new(&drops);
        go!(move || cargo);
        wait_until("the detached result is dropped", || drops.count() >= 3);
        wait_until_all_have_finished();
        assert_eq!(drops.count(), 3);
    }
}

#[test]
fn closures_and_results_of_any_size_arrive_intact() {
    on_each_procs(|| {
        Cargo::<u8, 0>::assert_travels();
        // Either side of what a goroutine's record holds in place.
        Cargo::<u8, 48>::assert_travels();
        Cargo::<u8, 56>::assert_travels();
        Cargo::<u8, 57>::assert_travels();
        // More than corosensei takes as a closure, and more than a page.
        Cargo::<u8, 1025>::assert_travels();
        Cargo::<u8, 8192>::assert_travels();
    });
}

#[test]
fn closures_and_results_keep_their_alignment() {
    #[repr(align(32))]
    struct Vector;
    #[repr(align(4096))]
    struct Page;
    on_each_procs(|| {
        Cargo::<u128, 1>::assert_travels();
        Cargo::<Vector, 1>::assert_travels();
        Cargo::<Page, 1>::assert_travels();
    });
}

#[test]
fn a_detached_goroutine_runs_on_and_drops_its_result() {
    on_each_procs(|| {
        let (drops, gate) = (Drops::default(), group_of(1));
        let (token, waiting) = (drops.token(), gate.clone());
        drop(go!(move || {
            waiting.wait();
            token
        }));
        assert_eq!(drops.count(), 0);
        gate.done();
        wait_until_all_have_finished();
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn dropping_a_finished_handle_drops_the_result() {
    on_each_procs(|| {
        let drops = Drops::default();
        let token = drops.token();
        let handle = go!(move || token);
        wait_until("it has finished", || handle.is_finished());
        assert_eq!(drops.count(), 0);
        drop(handle);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_detach_that_races_with_the_finish_drops_the_result_once() {
    const ROUNDS: usize = 2000;
    on_each_procs(|| {
        let drops = Drops::default();
        as_thread_and_goroutine(|| {
            for round in 0..ROUNDS {
                let (token, (sender, receiver)) = (drops.token(), chan::bounded(0));
                let handle = go!(move || receiver.recv().map(|()| token));
                sender.send(()).unwrap();
                (0..round % 200).for_each(|_| spin_loop());
                drop(handle);
            }
        });
        wait_until("every result is dropped", || drops.count() >= 2 * ROUNDS);
        wait_until_all_have_finished();
        assert_eq!(drops.count(), 2 * ROUNDS);
    });
}

#[test]
fn a_detached_result_may_wait_in_its_drop() {
    on_each_procs(|| {
        let (gate, (sender, receiver)) = (group_of(1), chan::bounded(0));
        let waiting = gate.clone();
        go!(move || {
            waiting.wait();
            OnDrop(move || sender.send(go!(|| 7).join().unwrap()).unwrap())
        });
        gate.done();
        assert_eq!(receiver.iter().collect::<Vec<_>>(), [7]);
    });
}

#[test]
fn a_detached_result_that_panics_in_its_drop_harms_nobody() {
    on_each_procs(|| {
        let (drops, gate) = (Drops::default(), group_of(1));
        let (token, waiting) = (drops.token(), gate.clone());
        go!(move || {
            waiting.wait();
            (OnDrop(|| panic!("in a result's drop")), token)
        });
        gate.done();
        wait_until_all_have_finished();
        assert_eq!(drops.count(), 1);
        assert!(!go!(thread::panicking).join().unwrap());
    });
}

#[test]
fn a_result_that_panics_as_its_handle_is_dropped_panics_in_the_dropper() {
    on_each_procs(|| {
        let handle = go!(|| OnDrop(|| panic!("in a result's drop")));
        wait_until("it has finished", || handle.is_finished());
        assert_eq!(panic_text(go!(|| drop(handle)).join().unwrap_err()), "in a result's drop");
        assert_eq!(goro::runtime::num_goroutines(), 0);
    });
}

#[test]
fn a_refused_spawn_drops_its_closure() {
    on_each_procs(|| {
        let drops = Drops::default();
        for size in [(1 << 30) + 1, usize::MAX] {
            let token = drops.token();
            let error = Builder::new().stack_size(size).spawn(|| drop(token)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains("at most 1 GiB"), "{error}");
        }
        assert_eq!((drops.count(), goro::runtime::num_goroutines()), (2, 0));
    });
}

#[test]
fn a_thread_local_may_use_goroutines_in_its_drop() {
    type Farewell = OnDrop<Box<dyn FnMut()>>;
    thread_local!(static FAREWELL: Cell<Option<Farewell>> = const { Cell::new(None) });
    on_each_procs(|| {
        let (sender, receiver) = chan::bounded(0);
        thread::spawn(|| {
            let farewell = move || sender.send(go!(|| 7).join().unwrap()).unwrap();
            FAREWELL.set(Some(OnDrop(Box::new(farewell))));
            go!(|| ()).join().unwrap();
        });
        assert_eq!(receiver.recv(), Ok(7));
    });
}

#[test]
fn the_process_exits_without_waiting_for_goroutines() {
    on_each_procs(|| {
        go!(|| goro::sleep(AN_HOUR));
        go!(|| {
            loop {
                goro::yield_now();
            }
        });
        assert_eq!(goro::runtime::num_goroutines(), 2);
    });
}
