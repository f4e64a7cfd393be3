//! Stacks that were deep go back to the pages that they need.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use goro::runtime::{Config, stack_usage, trim};
use goro::{chan, go};

use crate::fixtures::{AN_HOUR, Crowd, descend, group_of, wait_until};
use crate::process::{is_skipped_as_emulator, memory_in_use};
use crate::support::{on_each_procs, with_procs};

const DEEP: usize = 200 << 10;
const NO_RESIDENCE: &str = "refuses `mincore` across a guard";

fn resident() -> usize {
    stack_usage().resident
}

/// As `wait_until`, for waits of seconds.
fn wait_until_resident_below(bytes: usize) {
    wait_until("the stacks have shrunk", || {
        std::thread::sleep(Duration::from_millis(50));
        resident() < bytes
    });
}

#[test]
fn a_parked_goroutine_shrinks_by_itself_each_time() {
    if is_skipped_as_emulator(NO_RESIDENCE) {
        return;
    }
    with_procs(&[2], || {
        let ((ask, asked), (answer, answered)) = (chan::bounded(0), chan::bounded(0));
        go!(move || asked.iter().for_each(|()| answer.send(descend(DEEP, resident)).unwrap()));
        for _ in 0..2 {
            ask.send(()).unwrap();
            assert!(answered.recv().unwrap() >= DEEP);
            wait_until_resident_below(DEEP / 8);
        }
    });
}

#[test]
fn shrinking_spares_every_frame_on_a_stack_and_its_segments() {
    /// Waits at the bottom of `levels` frames, each of which has been deeper before.
    fn nest(levels: usize, wait: &dyn Fn()) {
        let mut frame = [levels as u8; 3000];
        let frame = black_box(&mut frame);
        descend(64 << 10, || ());
        if levels == 0 {
            wait()
        } else {
            goro::grow_stack(|| nest(levels - 1, wait))
        }
        assert!(black_box(frame).iter().all(|&byte| byte == levels as u8));
    }
    on_each_procs(|| {
        for levels in [0, 1, 2, 3, 50, 100] {
            let (arrived, gate) = (group_of(1), group_of(1));
            let groups = (arrived.clone(), gate.clone());
            let wait = move || {
                groups.0.done();
                groups.1.wait();
            };
            let nested = go!(move || nest(levels, &wait));
            arrived.wait();
            wait_until("only the frames are left", || {
                trim();
                resident() < levels * 4200 + (48 << 10)
            });
            gate.done();
            nested.join().unwrap();
        }
    });
}

#[test]
fn goroutines_that_race_the_shrinker_keep_their_frames() {
    const TRIMS: usize = 100;
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    /// Leaves its stack at every depth, on the way down and on the way back.
    fn nest(levels: u8, pause: fn()) {
        let mut frame = [levels; 3000];
        let frame = black_box(&mut frame);
        pause();
        if levels > 1 {
            goro::grow_stack(|| nest(levels - 1, pause));
        }
        pause();
        assert_eq!(*black_box(frame), [levels; 3000]);
    }
    with_procs(&[2], || {
        let pauses: [fn(); 3] = [
            goro::yield_now,
            || goro::sleep(Duration::from_micros(20)),
            || go!(|| ()).join().unwrap(),
        ];
        let start = |pause| {
            go!(move || while !IS_OVER.load(Relaxed) {
                nest(60, pause);
            })
        };
        let racers = [pauses; 2].map(|pauses| pauses.map(start));
        (0..TRIMS).for_each(|_| trim());
        IS_OVER.store(true, Relaxed);
        racers.into_iter().flatten().for_each(|racer| racer.join().unwrap());
    });
}

#[test]
fn a_stack_that_a_goroutine_has_left_for_a_foreign_one_is_spared() {
    use nix::libc::{getcontext, makecontext, swapcontext, ucontext_t};
    static HAS_ARRIVED: AtomicBool = AtomicBool::new(false);
    static MAY_RETURN: goro::sync::Mutex<()> = goro::sync::Mutex::new(());
    extern "C" fn wait_elsewhere() {
        HAS_ARRIVED.store(true, Relaxed);
        drop(MAY_RETURN.lock());
    }
    fn visit_foreign_stack() {
        let mut foreign = vec![0u8; 256 << 10];
        // SAFETY: the contexts and the stack outlive the visit, which ends back here.
        unsafe {
            let [mut here, mut there]: [ucontext_t; 2] = std::mem::zeroed();
            getcontext(&mut there);
            (there.uc_stack.ss_sp, there.uc_stack.ss_size) =
                (foreign.as_mut_ptr().cast(), 256 << 10);
            there.uc_link = &raw mut here;
            makecontext(&mut there, wait_elsewhere, 0);
            swapcontext(&raw mut here, &there);
        }
    }
    with_procs(&[1], || {
        Config::new().time_slice(AN_HOUR).max_threads(1).install().unwrap();
        let guard = MAY_RETURN.lock();
        let visitor = go!(|| descend(64 << 10, visit_foreign_stack));
        wait_until("it has arrived", || HAS_ARRIVED.load(Relaxed));
        go!(|| ()).join().unwrap();
        trim();
        drop(guard);
        visitor.join().unwrap();
    });
}

#[test]
fn stacks_that_a_steady_load_keeps_using_shrink_too() {
    const WORKERS: usize = 200;
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    if is_skipped_as_emulator(NO_RESIDENCE) {
        return;
    }
    with_procs(&[1], || {
        // The processor never idles, no stack is free for long, and nobody is parked for long.
        let load = go!(|| {
            let crowd = Crowd::gather_after(2 * WORKERS, || descend(DEEP, || ()));
            let work = || {
                descend(DEEP, || ());
                while !IS_OVER.load(Relaxed) {
                    go!(goro::yield_now).join().unwrap();
                }
            };
            crowd.dismiss();
            goro::scope(|scope| (0..WORKERS).for_each(|_| _ = go!(scope, work)));
        });
        wait_until("they are deep", || resident() > WORKERS * DEEP);
        wait_until_resident_below(WORKERS * DEEP / 6);
        IS_OVER.store(true, Relaxed);
        load.join().unwrap();
    });
}

#[test]
fn survivors_of_a_crowd_do_not_keep_its_page_tables() {
    const GROUPS: usize = 20;
    const GROUP: usize = 1000;
    if is_skipped_as_emulator("counts its own memory with the program's") {
        return;
    }
    with_procs(&[2], || {
        go!(|| ()).join().unwrap();
        let before = memory_in_use();
        let gather = |_| (Crowd::gather(GROUP), Crowd::gather(1));
        let (crowds, _survivors): (Vec<_>, Vec<_>) = (0..GROUPS).map(gather).unzip();
        crowds.into_iter().for_each(Crowd::dismiss);
        // Their page tables alone were 552 bytes each.
        wait_until("the page tables are gone", || {
            trim();
            memory_in_use() < before + GROUPS * GROUP * 250
        });
        Crowd::gather(GROUP).dismiss();
    });
}
