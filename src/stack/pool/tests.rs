use std::collections::BTreeMap;
use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::stack::tests::with_watchdog;
use crate::sys::memory::{is_resident, page_size};

/// Writes `value` at both ends of the slot, which a wrong trim or a second owner would change.
fn sign(pool: &Pool, slot: &Slot, value: usize) {
    // SAFETY: we hold the slot.
    ends(pool, slot).into_iter().for_each(|end| unsafe { end.write_volatile(value) });
}

fn is_signed(pool: &Pool, slot: &Slot, value: usize) -> bool {
    // SAFETY: we hold the slot.
    ends(pool, slot).into_iter().all(|end| unsafe { end.read_volatile() } == value)
}

fn ends(pool: &Pool, slot: &Slot) -> [*mut usize; 2] {
    [0, pool.slot_size - size_of::<usize>()].map(|offset| (slot.start() + offset) as _)
}

fn take_signed(pool: &Pool, count: usize) -> Vec<Slot> {
    let slots: Vec<_> = (0..count).map(|_| pool.take_one().unwrap()).collect();
    slots.iter().for_each(|slot| sign(pool, slot, 1));
    slots
}

fn holds_nothing(pool: &Pool) -> bool {
    let depot = lock(&pool.depot);
    depot.arenas.capacity() == 0 && depot.free.capacity() == 0
}

#[derive(Clone, Debug)]
enum Step {
    /// A cache of `None` means the calls that need none.
    Take {
        cache: Option<usize>,
        count: usize,
    },
    Give {
        cache: Option<usize>,
        count: usize,
        stride: usize,
    },
    Flush(usize),
    Trim,
    TrimAll,
}

fn step() -> impl Strategy<Value = Step> {
    let cache = || proptest::option::of(0..2usize);
    prop_oneof![
        3 => (cache(), 1..200usize).prop_map(|(cache, count)| Step::Take { cache, count }),
        3 => (cache(), 1..300usize, 1..4usize)
            .prop_map(|(cache, count, stride)| Step::Give { cache, count, stride }),
        1 => (0..2usize).prop_map(Step::Flush),
        2 => Just(Step::Trim),
        1 => Just(Step::TrimAll),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_slot_is_shared_damaged_or_lost(
        slot_size in prop::sample::select(vec![256, 3_000, 68 << 10]),
        steps in prop::collection::vec(step(), 1..40),
    ) {
        let pool = Pool::new(slot_size);
        let mut caches = [Cache::default(), Cache::default()];
        let mut held = BTreeMap::new();
        for step in steps {
            match step {
                Step::Take { cache, count } => for _ in 0..count {
                    let slot = cache.map_or_else(|| pool.take_one(), |i| pool.take(&mut caches[i]))?;
                    let start = slot.start();
                    prop_assert!(held.range(start - slot_size + 1..start + slot_size).next().is_none());
                    sign(&pool, &slot, start);
                    held.insert(start, slot);
                },
                Step::Give { cache, count, stride } => {
                    let starts: Vec<_> = held.keys().copied().step_by(stride).take(count).collect();
                    for slot in starts.iter().filter_map(|start| held.remove(start)) {
                        match cache {
                            Some(index) => pool.give(&mut caches[index], slot),
                            None => pool.give_one(slot),
                        }
                    }
                }
                Step::Flush(index) => pool.flush(&mut caches[index]),
                Step::Trim => _ = pool.trim(),
                Step::TrimAll => pool.trim_all(),
            }
            prop_assert!(held.iter().all(|(&start, slot)| is_signed(&pool, slot, start)));
        }
        held.into_values().for_each(|slot| pool.give_one(slot));
        caches.iter_mut().for_each(|cache| pool.flush(cache));
        pool.trim_all();
        prop_assert!(holds_nothing(&pool));
    }
}

#[test]
fn fresh_slots_ascend_and_the_last_given_comes_back_first() {
    static POOL: Pool = Pool::new(256);
    let mut cache = Cache::default();
    let addresses: Vec<_> = (0..500).map(|_| POOL.take(&mut cache).unwrap().address()).collect();
    assert!(addresses.is_sorted());
    for &address in &addresses {
        // SAFETY: each slot was dropped above.
        POOL.give(&mut cache, unsafe { Slot::from_address(address) });
    }
    for &address in addresses.iter().rev() {
        assert_eq!(POOL.take(&mut cache).unwrap().address(), address);
    }
}

#[test]
fn trim_releases_only_what_was_not_needed() {
    let pool = Pool::new(page_size());
    let mut slots = take_signed(&pool, 20);
    let starts: Vec<_> = slots.iter().map(Slot::start).collect();
    let resident = || starts.iter().filter(|&&start| is_resident(start)).count();
    slots.drain(1..).for_each(|slot| pool.give_one(slot));

    assert!(pool.trim());
    assert_eq!(resident(), 20);
    take_signed(&pool, 5).into_iter().for_each(|slot| pool.give_one(slot));
    assert!(pool.trim());
    assert_eq!(resident(), 6);
    assert!(!pool.trim());
    assert_eq!(resident(), 1);

    pool.give_one(slots.remove(0));
    assert!(pool.trim() && !pool.trim() && holds_nothing(&pool));
}

#[test]
fn a_page_is_released_when_its_last_slot_is() {
    let pool = Pool::new(page_size() / 2);
    let [first, second, _keeps_the_arena] = take_signed(&pool, 3).try_into().unwrap();
    let page = first.start();
    for (slot, stays) in [(first, true), (second, false)] {
        pool.give_one(slot);
        pool.trim_all();
        assert_eq!(is_resident(page), stays);
    }
}

#[test]
fn arenas_start_small_and_stay_few() {
    let (pool, mut cache) = (Pool::new(8 << 10), Cache::default());
    let arenas = || lock(&pool.depot).arenas.iter().map(Arena::range).collect::<Vec<_>>();
    let _ = pool.take(&mut cache).unwrap();
    assert_eq!(arenas()[0].len(), MIN_ARENA_BYTES);
    (0..100_000).for_each(|_| _ = pool.take(&mut cache).unwrap());
    assert!(arenas().len() < 25);
}

#[test]
fn running_out_of_address_space_is_an_error_with_a_cause() {
    let error = Pool::new(1 << 50).take_one().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::OutOfMemory);
    assert!(["ulimit", "vm."].iter().any(|cause| error.to_string().contains(cause)), "{error}");
}

#[test]
fn threads_share_a_pool_while_they_trim_it() {
    static POOL: Pool = Pool::new(20 << 10);
    let work = |id: usize| {
        let mut cache = Cache::default();
        for round in 0..100 {
            let count = (round * 37 + id * 101) % 300;
            let slots: Vec<_> = (0..count).map(|_| POOL.take(&mut cache).unwrap()).collect();
            slots.iter().for_each(|slot| sign(&POOL, slot, slot.start() + id));
            match round % 3 {
                0 => POOL.trim_all(),
                _ => _ = POOL.trim(),
            }
            assert!(slots.iter().all(|slot| is_signed(&POOL, slot, slot.start() + id)));
            slots.into_iter().for_each(|slot| POOL.give(&mut cache, slot));
        }
        POOL.flush(&mut cache);
    };
    with_watchdog(move || {
        thread::scope(|scope| (0..4).for_each(|id| _ = scope.spawn(move || work(id))))
    });
    POOL.trim_all();
    assert!(holds_nothing(&POOL));
}
