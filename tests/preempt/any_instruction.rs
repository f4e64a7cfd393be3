//! Preemption inside locks, thread-locals and C code, at 100 µs slices.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};

use nix::errno::Errno;
use nix::libc;

use crate::load::{Hogs, SHORT_SLICE, compute_for, join_all, spawn_many, start_with_slice, stress};
use crate::probe::machines;
use crate::support::{Child, with_procs};

#[test]
fn println_keeps_every_line_whole() {
    let child = Child::running(|| {
        // libtest may have left a line unfinished.
        println!();
        stress(|hog, step| println!("hog {hog} {step}"));
    });
    for procs in ["1", "2"] {
        let outcome = child.run(&[("GOMAXPROCS", procs)]);
        assert!(outcome.status.success(), "{}: {}", outcome.status, outcome.stderr);
        let mut next_steps = HashMap::new();
        for line in outcome.stdout.lines().filter_map(|line| line.strip_prefix("hog ")) {
            let (hog, step) = line.split_once(' ').unwrap();
            let next_step = next_steps.entry(hog).or_insert(0u64);
            assert_eq!(step.parse(), Ok(*next_step), "in {line:?}");
            *next_step += 1;
        }
        assert_eq!(next_steps.len(), procs.parse::<usize>().unwrap() + 3);
    }
}

#[test]
fn a_std_mutex_still_excludes() {
    static TWINS: Mutex<[u64; 2]> = Mutex::new([0; 2]);
    with_procs(&[1, 2], || {
        let steps = stress(|_, _| {
            let mut twins = TWINS.lock().unwrap();
            assert_eq!(twins[0], twins[1]);
            black_box(&mut twins)[0] += 1;
            black_box(&mut twins)[1] += 1;
        });
        assert_eq!(*TWINS.lock().unwrap(), [steps.iter().sum::<u64>(); 2]);
    });
}

#[test]
fn a_once_lock_is_filled_once_by_an_initialiser_that_outlasts_its_slice() {
    static CELLS: [OnceLock<usize>; 100] = [const { OnceLock::new() }; 100];
    static FILLS: AtomicUsize = AtomicUsize::new(0);
    with_procs(&[1, 2], || {
        start_with_slice(SHORT_SLICE);
        let fill = || {
            compute_for(10 * SHORT_SLICE);
            FILLS.fetch_add(1, SeqCst)
        };
        let read_all = move |_| CELLS.iter().map(|cell| *cell.get_or_init(fill)).collect();
        for seen in join_all::<Vec<_>>(spawn_many(Hogs::crowd(), read_all)) {
            assert_eq!(seen, Vec::from_iter(0..CELLS.len()));
        }
        assert_eq!(FILLS.load(SeqCst), CELLS.len());
    });
}

#[test]
fn waiters_for_a_preempted_lock_holder_do_not_each_cost_a_thread() {
    static COUNT: Mutex<usize> = Mutex::new(0);
    const WAITERS: usize = 5000;
    with_procs(&[1], || {
        start_with_slice(SHORT_SLICE);
        let waiters = goro::run(|| {
            let _held = COUNT.lock().unwrap();
            let waiters = spawn_many(WAITERS, |_| *COUNT.lock().unwrap() += 1);
            compute_for(10 * SHORT_SLICE);
            waiters
        });
        join_all(waiters);
        assert_eq!(*COUNT.lock().unwrap(), WAITERS);
        let threads = machines().len();
        assert!(threads < WAITERS / 2, "{threads} threads");
    });
}

#[test]
fn a_borrowed_thread_local_and_errno_stay_with_their_goroutine() {
    thread_local!(static OWNER: RefCell<usize> = const { RefCell::new(0) });
    with_procs(&[1, 2], || {
        stress(|hog, _| {
            OWNER.with_borrow_mut(|owner| {
                *owner = hog;
                Errno::set_raw(1000 + hog as i32);
                for _ in 0..100 {
                    assert_eq!((*black_box(&*owner), Errno::last_raw()), (hog, 1000 + hog as i32));
                }
            });
        });
    });
}

/// `qsort` allocates and calls back, and `gmtime_r` takes a lock of the library's own.
#[test]
fn the_c_library_computes_the_right_results() {
    extern "C" fn compare(left: *const c_void, right: *const c_void) -> c_int {
        // SAFETY: `qsort` passes two elements of the array below.
        unsafe { left.cast::<u32>().read().cmp(&right.cast::<u32>().read()) as c_int }
    }
    with_procs(&[1, 2], || {
        stress(|hog, step| {
            let mut numbers: Vec<u32> =
                (0..307).map(|index| index * (hog as u32 + 2) % 307).collect();
            // SAFETY: the length, the element size and the comparison all fit the vector.
            unsafe { libc::qsort(numbers.as_mut_ptr().cast(), numbers.len(), 4, Some(compare)) };
            assert!(numbers.into_iter().eq(0..307));

            let mut text = [0u8; 32];
            let (buffer, value) = (text.as_mut_ptr().cast(), step as f64 + 0.5);
            // SAFETY: the format takes one double, and the length is the buffer's.
            unsafe { libc::snprintf(buffer, text.len(), c"%.1f".as_ptr(), value) };
            let text = CStr::from_bytes_until_nul(&text).unwrap();
            assert_eq!(text.to_str().unwrap(), format!("{step}.5"));

            // SAFETY: all zeroes is a valid `tm`.
            let mut date = unsafe { std::mem::zeroed() };
            // SAFETY: both pointers are valid.
            unsafe { libc::gmtime_r(&(hog as i64 * 86_400), &mut date) };
            assert_eq!(date.tm_yday, hog as c_int);
        });
    });
}
