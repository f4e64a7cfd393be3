//! What `diag::dump` says of goroutines in each state.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{io, thread};

use goro::runtime::{self, Config};
use goro::sync::WaitGroup;
use goro::{Builder, chan, diag, go};
use nix::poll::{PollTimeout, poll};
use regex::Regex;

use crate::support::{Child, is_emulated, with_procs};

static STOP: AtomicBool = AtomicBool::new(false);

/// Gives the stack a frame to look for.
#[inline(never)]
fn landmark(body: impl FnOnce()) {
    body();
    black_box(());
}

#[inline(never)]
pub fn spin() {
    while !STOP.load(Relaxed) {
        spin_loop();
    }
}

#[track_caller]
pub fn start(name: &str, body: impl FnOnce() + Send + 'static) {
    Builder::new().name(name).spawn(|| landmark(body)).unwrap();
}

#[inline(never)]
fn wait_for_ever() {
    let (_sender, receiver) = chan::bounded::<()>(0);
    _ = receiver.recv();
}

/// The entry that `pattern` matches, in the first dump to have one.
pub fn await_entry(pattern: &str) -> String {
    let (regex, began) = (Regex::new(&format!("(?s){pattern}")).unwrap(), Instant::now());
    loop {
        let dump = diag::dump();
        if let Some(entry) = dump.split("\n\n").find(|entry| regex.is_match(entry)) {
            return entry.to_owned();
        }
        assert!(began.elapsed() < Duration::from_secs(40), "{pattern} is not in {dump}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
fn assert_has(entry: &str, pattern: &str) {
    assert!(Regex::new(&format!("(?s){pattern}")).unwrap().is_match(entry), "{pattern}: {entry}");
}

#[test]
fn a_parked_goroutine_shows_what_it_waits_for_where_and_how_long() {
    with_procs(&[2], || {
        let (_sender, receiver) = chan::bounded::<()>(0);
        let line = line!() + 1;
        start("line\nbreak", move || for () in receiver {});
        let entry = await_entry(r#"^goroutine 1 "line\\nbreak" \[chan receive, (0.[2-9]|[1-9])"#);
        let here = format!("tests/diag/dumps.rs:{line}");
        assert_has(&entry, &format!("waits at {here}:.*landmark.*spawned at {here}:"));
        // A release build has no lines, and no frames for what it has inlined.
        if cfg!(debug_assertions) {
            assert_has(&entry, &format!("next.*{here}\n.*landmark"));
        }
        for noise in ["suspend", "corosensei", "catch_unwind", "run_loop"] {
            assert!(!entry.contains(noise), "{entry}");
        }
    });
}

#[test]
fn goroutines_on_threads_show_their_stacks() {
    with_procs(&[2], || {
        start("pinned", || {
            let _guard = goro::lock_os_thread();
            wait_for_ever();
        });
        start("grinding", || goro::blocking(spin));
        go!(|| landmark(|| _ = await_entry(r"\[running\].*await_entry.*landmark"))).join().unwrap();
        let pinned = await_entry(r#""pinned" \[chan receive, .*, on its own thread\]"#);
        assert_has(&pinned, "waits at tests/diag/dumps.rs.*wait_for_ever.*landmark");
        await_entry(r#""grinding" \[running\].*landmark"#);
        // An emulator's /proc tells of its own registers.
        if !is_emulated() {
            static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let _held = LOCK.lock();
            start("asleep", || thread::sleep(Duration::MAX));
            start("locked out", || drop(LOCK.lock()));
            start("announced", || goro::blocking(|| thread::sleep(Duration::MAX)));
            await_entry(r#""asleep" \[syscall\].*sleep.*landmark"#);
            await_entry(r#""locked out" \[syscall\].*lock_contended.*landmark"#);
            await_entry(r#""announced" \[syscall\].*sleep.*landmark"#);
        }
        STOP.store(true, Relaxed);
    });
}

#[test]
fn hogs_are_seen_running_and_preempted() {
    with_procs(&[1], || {
        start("first", spin);
        assert_has(&await_entry(r#""first" \[running\].*spin\n"#), "landmark");
        start("second", spin);
        let preempted = await_entry(r"\[preempted\].*spin\n");
        assert_has(&preempted, "landmark");
        assert!(!preempted.contains("on_signal"), "{preempted}");
    });
}

#[test]
fn those_that_wait_for_a_turn_are_new_or_runnable() {
    Child::running(|| {
        Config::new().procs(1).time_slice(Duration::from_secs(3600)).install().unwrap();
        let (sender, receiver) = chan::bounded(0);
        start("woken", move || receiver.recv().unwrap());
        await_entry(r#""woken" \[chan receive"#);
        let dump = runtime::stop_the_world(|| {
            sender.send(()).unwrap();
            start("fresh", || ());
            diag::dump()
        });
        assert_has(&dump, r#"^2 goroutines\n.*"woken" \[runnable\]:.*landmark"#);
        assert_has(&dump, r#""fresh" \[new\]:\n  spawned at tests/diag/dumps.rs"#);
    })
    .run(&[])
    .assert_passed();
}

#[test]
fn a_backtrace_crosses_segments_and_a_deep_one_is_cut_short() {
    #[inline(never)]
    fn descend(levels: usize) {
        if levels == 0 {
            wait_for_ever()
        } else {
            descend(levels - 1)
        }
        black_box(());
    }
    with_procs(&[1], || {
        // A process's first dump goes deepest. This leaves just too much room for `grow_stack`.
        let cramped = go!(|| {
            let ballast = &mut [0u8; 120 << 10];
            (black_box(ballast), diag::dump()).1
        });
        assert_has(&cramped.join().unwrap(), "^1 goroutine");
        let small = Builder::new().name("grown").stack_size(32 << 10);
        small.spawn(|| landmark(|| goro::grow_stack(wait_for_ever))).unwrap();
        start("deep", || descend(500));
        assert_has(
            &await_entry(r#""grown" \[chan"#),
            "wait_for_ever.*(grow_stack|on_segment).*landmark",
        );
        assert_has(&await_entry(r#""deep" \[chan"#), r"descend.*\(outer frames left out\)");
        let small = Builder::new().stack_size(32 << 10);
        assert_has(&small.spawn(diag::dump).unwrap().join().unwrap(), "^3 goroutines");
    });
}

#[test]
fn a_plain_thread_is_listed_while_it_waits_and_no_runtime_starts() {
    with_procs(&[1], || {
        assert_eq!(diag::dump(), "0 goroutines\n");
        thread::Builder::new().name("helper".into()).spawn(|| landmark(wait_for_ever)).unwrap();
        let entry = await_entry(r#"^thread \d+ "helper" \[chan receive, "#);
        assert_has(&entry, "waits at tests/diag/dumps.rs.*wait_for_ever.*landmark");
        Config::new().install().expect("nothing has started the runtime");
    });
}

/// Returns how long the first dump took.
fn dump_a_crowd(count: usize) -> Duration {
    let (gate, arrived) = (WaitGroup::new(), WaitGroup::new());
    gate.add(1);
    arrived.add(count);
    for number in 0..count {
        let (gate, arrived) = (gate.clone(), arrived.clone());
        let builder = if number % 2 == 0 { Builder::new() } else { Builder::new().name("odd") };
        let wait = move || {
            arrived.done();
            gate.wait();
        };
        builder.spawn(wait).unwrap();
    }
    arrived.wait();
    let began = Instant::now();
    assert!(diag::dump().len() < 10_000);
    let took = began.elapsed();
    let entry = await_entry(&format!(r"^{count} goroutines \[wait group"));
    let last_even = count - 1;
    assert_has(&entry, &format!("ids 1-{last_even} step 2\n  ids 2-{count} step 2 \"odd\"\n"));
    took
}

#[test]
fn identical_stacks_share_an_entry() {
    with_procs(&[2], || _ = dump_a_crowd(2000));
}

#[test]
#[ignore = "needs 5 GB of memory"]
fn a_million_goroutines_make_a_short_dump() {
    let child = Child::running(|| eprintln!("dumped in {:?}", dump_a_crowd(1_000_000)));
    eprint!("{}", child.run(&[]).assert_passed().stderr);
}

#[test]
fn busy_goroutines_all_appear_and_blocking_calls_are_not_interrupted() {
    const PAIRS: usize = 4;
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn compute_then_block() -> io::Result<()> {
        while !STOP.load(Relaxed) {
            // About as long as it takes to be signalled.
            let burst = Duration::from_micros(900 + CALLS.fetch_add(1, Relaxed) as u64 * 37 % 900);
            let began = Instant::now();
            while began.elapsed() < burst {}
            goro::blocking(|| poll(&mut [], PollTimeout::from(1u8)))?;
        }
        Ok(())
    }
    with_procs(&[1, 8], || {
        for _ in 0..PAIRS {
            let (sender, receiver) = chan::bounded(0);
            start("ping", move || {
                while !STOP.load(Relaxed) {
                    sender.send(()).unwrap()
                }
            });
            start("pong", move || receiver.iter().for_each(drop));
        }
        let caller = go!(compute_then_block);
        let total = format!("{} goroutines\n", 2 * PAIRS + 1);
        for _ in 0..12 {
            let dump = diag::dump();
            assert!(dump.starts_with(&total), "{dump}");
        }
        STOP.store(true, Relaxed);
        caller.join().unwrap().unwrap();
    });
}

#[test]
fn goroutines_may_come_and_go_during_dumps() {
    with_procs(&[1, 8], || {
        let churn = go!(|| {
            while !STOP.load(Relaxed) {
                let children: Vec<_> = (0..50).map(|_| go!(goro::yield_now)).collect();
                children.into_iter().for_each(|child| child.join().unwrap());
            }
        });
        let dumpers = [(); 2]
            .map(|()| go!(|| (0..5).for_each(|_| assert!(diag::dump().contains("[running]")))));
        dumpers.into_iter().for_each(|dumper| dumper.join().unwrap());
        STOP.store(true, Relaxed);
        churn.join().unwrap();
    });
}

#[test]
fn a_packed_goroutine_keeps_its_backtrace_and_stays_packed() {
    if is_emulated() {
        return;
    }
    with_procs(&[2], || {
        // SAFETY: it lends nothing.
        let builder = unsafe { Builder::new().name("idle").pack_when_idle() };
        builder.spawn(|| landmark(wait_for_ever)).unwrap();
        while runtime::stack_usage().packed_stacks == 0 {
            runtime::trim();
        }
        assert_has(&await_entry("idle.*chan receive"), "landmark");
        assert_eq!(runtime::stack_usage().packed_stacks, 1);
    });
}
