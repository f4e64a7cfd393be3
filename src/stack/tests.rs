use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use super::*;
use crate::sys::memory::{faults, is_resident};

/// Held by tests that count on the pools, the guard table or the number of mappings.
static EXCLUSIVE: Mutex<()> = Mutex::new(());

/// Fails if `test` hangs.
pub fn with_watchdog(test: impl FnOnce() + Send + 'static) {
    let (done, finished) = mpsc::channel();
    thread::spawn(move || {
        test();
        done.send(())
    });
    finished.recv_timeout(Duration::from_secs(120)).expect("the test hung or panicked");
}

pub fn new_stack(limit: usize) -> Stack {
    Stack::new(SizeClass::for_limit(limit).unwrap()).unwrap()
}

/// Activates `stack` as if the kernel had no guard markers.
pub fn activate_without_markers(stack: &mut Stack) {
    if stack.slot.tag() == 0 {
        let guard = stack.guard();
        guard::pin_new_entry(&mut stack.slot, guard);
    } else {
        assert!(!guard::is_permanent(&stack.slot));
        stack.activate();
    }
}

/// Starts a test with no arena mapped, provided that the others free their stacks.
pub fn exclusively() -> impl Sized {
    let exclusive = pool::lock(&EXCLUSIVE);
    trim_all();
    exclusive
}

fn is_guarded(stack: &Stack) -> bool {
    faults(stack.guard().start) && faults(stack.range().start - 1)
}

fn touch_top(stack: &Stack) -> usize {
    let address = stack.range().end - 1;
    // SAFETY: nothing runs on the stack.
    unsafe { (address as *mut u8).write_volatile(1) };
    address
}

#[test]
fn both_kinds_of_guard_fault_and_outlive_a_trim() {
    for activate in [Stack::activate, activate_without_markers] {
        let _exclusive = exclusively();
        let (neighbour, mut stack) = (new_stack(DEFAULT_LIMIT), new_stack(DEFAULT_LIMIT));
        let range = stack.range();
        for _ in 0..2 {
            activate(&mut stack);
            assert!(!is_resident(range.end - 1));
            assert!(is_guarded(&stack) && !faults(range.start));
            assert!(stack.guard_contains(range.start - 1) && !stack.guard_contains(range.start));
            assert!(is_resident(touch_top(&stack)));
            stack.deactivate();
            stack.free();
            assert!(trim() && !trim());
            stack = new_stack(DEFAULT_LIMIT);
            assert_eq!(stack.range(), range);
        }
        [neighbour, stack].into_iter().for_each(Stack::free);
    }
}

#[test]
fn a_cache_sends_other_classes_to_their_own_pools() {
    let _exclusive = exclusively();
    let mut cache = StackCache::new(SizeClass::for_limit(DEFAULT_LIMIT).unwrap());
    let (usual, mut huge) = (cache.take().unwrap(), new_stack(MAX_LIMIT));
    huge.activate();
    assert!(is_guarded(&huge) && huge.range().len() >= MAX_LIMIT);
    huge.deactivate();
    let ranges = [usual.range(), huge.range()];
    cache.give(usual);
    cache.give(huge);

    let again = [cache.take().unwrap(), new_stack(MAX_LIMIT)];
    assert_eq!(again.each_ref().map(Stack::range), ranges);
    assert_eq!(again.each_ref().map(Stack::limit), [DEFAULT_LIMIT, MAX_LIMIT]);
    again.into_iter().for_each(Stack::free);
}

#[test]
fn every_stack_from_a_cache_is_guarded_once_active() {
    let _exclusive = exclusively();
    let mut cache = StackCache::new(SizeClass::for_limit(DEFAULT_LIMIT).unwrap());
    let mut stacks: Vec<_> = (0..300).map(|_| cache.take().unwrap()).collect();
    for stack in &mut stacks {
        stack.activate();
        assert!(is_guarded(stack) && !faults(stack.range().start));
        stack.deactivate();
    }
    stacks.into_iter().for_each(|stack| cache.give(stack));
}

#[test]
fn eviction_bounds_the_mappings_and_spares_active_stacks() {
    const ACTIVE: usize = 10_000;
    let _exclusive = exclusively();
    let mappings = || fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    let mut stacks: Vec<_> = (0..guard::ENTRIES + 4_000).map(|_| new_stack(0)).collect();
    let (active, parked) = stacks.split_at_mut(ACTIVE);

    active.iter_mut().for_each(activate_without_markers);
    for _ in 0..2 {
        for stack in &mut *parked {
            activate_without_markers(stack);
            assert!(is_guarded(stack));
            touch_top(stack);
            stack.deactivate();
        }
    }
    assert!(active.iter().all(is_guarded));
    active.iter().for_each(Stack::deactivate);
    assert_eq!(stacks.iter().filter(|stack| is_guarded(stack)).count(), guard::ENTRIES);
    assert!(mappings() < 2 * guard::ENTRIES + 1_000);

    stacks.into_iter().for_each(Stack::free);
    trim_all();
    assert!(mappings() < 1_000);
    assert!(guard::is_table_empty());
}

#[test]
fn active_stacks_stay_guarded_while_other_threads_evict_and_trim() {
    let _exclusive = exclusively();
    // With nearly all entries pinned, the threads fight over the last few.
    let mut pinned: Vec<_> = (0..guard::ENTRIES - 8).map(|_| new_stack(0)).collect();
    pinned.iter_mut().for_each(activate_without_markers);
    with_watchdog(|| {
        let work = || {
            for _ in 0..40 {
                // Not from a cache, which would give them markers ahead of time.
                let mut stacks: Vec<_> = (0..5).map(|_| new_stack(DEFAULT_LIMIT)).collect();
                for turn in 0..25 {
                    let stack = &mut stacks[turn % 5];
                    activate_without_markers(stack);
                    thread::yield_now();
                    assert!(is_guarded(stack));
                    stack.deactivate();
                }
                stacks.into_iter().for_each(Stack::free);
            }
        };
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    trim_all();
                    thread::yield_now();
                }
            });
            let results = [(); 3].map(|()| scope.spawn(work)).map(|worker| worker.join());
            done.store(true, SeqCst);
            assert!(results.iter().all(Result::is_ok));
        });
    });
    pinned.iter().for_each(Stack::deactivate);
    pinned.into_iter().for_each(Stack::free);
}
