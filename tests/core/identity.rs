//! `current`, ids, names and `num_goroutines`.

use std::collections::HashSet;
use std::thread;

use goro::runtime::num_goroutines;
use goro::{Builder, current, go};

use crate::fixtures::{Caller, Crowd, group_of, own_id};
use crate::support::on_each_procs;

#[test]
fn a_plain_thread_is_no_goroutine() {
    on_each_procs(|| {
        assert_eq!(current(), None);
        assert_eq!(go!(|| thread::spawn(current)).join().unwrap().join().unwrap(), None);
        assert_eq!(current(), None);
    });
}

#[test]
fn a_goroutine_and_its_handle_agree() {
    on_each_procs(|| {
        let named = Builder::new().name("wörker").spawn(current).unwrap();
        for (handle, name) in [(named, Some("wörker")), (go!(current), None)] {
            let from_outside = handle.goroutine();
            assert_eq!(handle.join().unwrap().as_ref(), Some(&from_outside));
            assert_eq!(from_outside.name(), name);
        }
    });
}

#[test]
fn a_name_passes_neither_to_children_nor_to_successors() {
    on_each_procs(|| {
        goro::run(|| {
            assert_eq!(current().unwrap().name(), Some("main"));
            Builder::new().name("predecessor").spawn(|| ()).unwrap().join().unwrap();
            assert_eq!(go!(current).join().unwrap().unwrap().name(), None);
        });
    });
}

#[test]
fn ids_are_never_given_twice() {
    const EACH: usize = 2500;
    fn spawn_in_waves() -> Vec<u64> {
        // Later waves reuse the records of earlier ones.
        let wave = |_| [(); 100].map(|()| go!(own_id)).map(|handle| handle.join().unwrap());
        (0..EACH / 100).flat_map(wave).collect()
    }
    on_each_procs(|| {
        let spawners =
            Caller::BOTH.repeat(3).into_iter().map(|caller| caller.start(spawn_in_waves));
        let spawners: Vec<_> = spawners.collect();
        let ids: HashSet<_> = spawners.into_iter().flat_map(|spawner| spawner.finish()).collect();
        assert_eq!(ids.len(), 6 * EACH);
    });
}

#[test]
fn the_count_follows_spawns_and_ends() {
    on_each_procs(|| {
        assert_eq!(num_goroutines(), 0);
        assert_eq!(goro::run(num_goroutines), 1);
        let gate = group_of(1);
        let handles: Vec<_> = (1..=500)
            .map(|count| {
                let gate = gate.clone();
                let handle = go!(move || gate.wait());
                assert_eq!(num_goroutines(), count);
                handle
            })
            .collect();
        gate.done();
        handles.into_iter().for_each(|handle| handle.join().unwrap());
        assert_eq!(num_goroutines(), 0);
        go!(|| panic!("counts as an end")).join().unwrap_err();
        assert_eq!(num_goroutines(), 0);
    });
}

#[test]
fn the_count_never_misses_the_living_while_others_come_and_go() {
    const ROUNDS: usize = 3000;
    on_each_procs(|| {
        let crowd = Crowd::gather(10);
        let churn = go!(|| (0..ROUNDS).for_each(|_| go!(|| ()).join().unwrap()));
        loop {
            let count = num_goroutines();
            assert!((10..=11 + ROUNDS).contains(&count), "{count}");
            if churn.is_finished() {
                break;
            }
            thread::yield_now();
        }
        assert_eq!(num_goroutines(), 10);
        crowd.dismiss();
    });
}
