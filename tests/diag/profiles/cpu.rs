use std::ffi::c_int;
use std::io::ErrorKind;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{fs, thread};

use goro::diag::profile;
use nix::poll::poll;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, raise, signal};

use super::{burn, named, parse, sum};
use crate::loads::spin_until;
use crate::support::with_procs;

/// What a sample stands for.
const PERIOD: Duration = Duration::from_millis(10);

fn timers_for(signal: Signal) -> usize {
    let timers = fs::read_to_string("/proc/self/timers").unwrap();
    timers.matches(&format!("signal: {}/", signal as c_int)).count()
}

#[test]
fn time_goes_to_the_function_and_the_goroutine_or_thread_that_used_it() {
    #[inline(never)]
    fn heavy() {
        burn(30 * PERIOD);
        std::hint::black_box(());
    }
    with_procs(&[1], || {
        goro::run(|| ());
        let recording = profile::cpu().unwrap();
        let helper = thread::Builder::new().name("helper".into()).spawn(|| burn(20 * PERIOD));
        // On one processor the second runs only if preemption still works.
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let spinner = named("spinner", || spin_until(&HAS_RUN));
        let heavy = named("heavy \"one\"\n", || (HAS_RUN.store(true, SeqCst), heavy()));
        let sleeper = named("sleeper", || thread::sleep(10 * PERIOD));
        heavy.join().unwrap();
        [spinner, sleeper].into_iter().for_each(|goroutine| goroutine.join().unwrap());
        helper.unwrap().join().unwrap();

        let entries = parse(recording.finish());
        let samples =
            |label, function| sum(&entries, |it| it.labels.contains(label) && it.calls(function));
        // A new thread's first moments are missed, for as long as the collector is kept waiting.
        let of_heavy = samples(r#""goroutine":"heavy \"one\"\u000a""#, "::heavy");
        assert!((15..=32).contains(&of_heavy), "{of_heavy} in {entries:#?}");
        assert!((5..=22).contains(&samples(r#""thread":"helper""#, "burn")), "{entries:#?}");
        assert!(samples("sleeper", "") <= 1, "{entries:#?}");
        assert_eq!(samples(file!(), "burn"), 0, "`named` is the spawn site");
    });
}

#[test]
fn there_is_one_at_a_time_and_it_leaves_no_timer_behind() {
    with_procs(&[2], || {
        let first = profile::cpu().unwrap();
        let refusal = goro::run(profile::cpu).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ResourceBusy);
        assert!(refusal.to_string().contains("already being taken"), "{refusal}");
        assert!(timers_for(Signal::SIGPROF) > 0);
        drop(first);
        assert_eq!(timers_for(Signal::SIGPROF), 0);
        drop(profile::cpu().unwrap());

        setrlimit(Resource::RLIMIT_SIGPENDING, 0, 0).unwrap();
        for _ in 0..2 {
            let refusal = profile::cpu().unwrap_err().to_string();
            assert!(refusal.contains("ulimit -i"), "{refusal}");
        }
    });
}

#[test]
fn the_programs_own_sigprof_and_its_blocking_calls_are_left_alone() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: c_int) {
        CALLS.fetch_add(1, SeqCst);
    }
    with_procs(&[1], || {
        // SAFETY: the handler only counts.
        unsafe { signal(Signal::SIGPROF, SigHandler::Handler(count)) }.unwrap();
        let recording = profile::cpu().unwrap();
        for _ in 0..150 {
            burn(PERIOD / 10);
            // The kernel never restarts this one.
            assert_eq!(poll(&mut [], 1u8), Ok(0));
            raise(Signal::SIGPROF).unwrap();
        }
        assert!(sum(&parse(recording.finish()), |entry| entry.calls("burn")) > 0);
        raise(Signal::SIGPROF).unwrap();
        assert_eq!(CALLS.load(SeqCst), 151);
    });
}

/// A timer hits few instructions. So the CPU steps through all, and each step is passed to goro's
/// handler as a sample.
#[cfg(target_arch = "x86_64")]
mod every_instruction {
    use std::ffi::c_void;
    use std::mem;
    use std::sync::OnceLock;

    use nix::libc::{self, siginfo_t, ucontext_t};
    use nix::sys::signal::{SaFlags, SigAction, SigSet, sigaction};

    use super::*;

    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    const TRAP_FLAG: i64 = 1 << 8;

    /// goro's handler, and the bytes of a signal from one of its timers.
    static SAMPLER: OnceLock<(Handler, [u64; 16])> = OnceLock::new();
    static IS_STEPPING: AtomicBool = AtomicBool::new(true);
    /// By address, so that each instruction is sampled once.
    static SEEN: [AtomicBool; 1 << 20] = [const { AtomicBool::new(false) }; 1 << 20];
    static STEPS: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn step(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: that is what a handler's third argument is.
        let saved = || unsafe { &mut (*context.cast::<ucontext_t>()).uc_mcontext };
        if !SEEN[saved().gregs[libc::REG_RIP as usize] as usize % SEEN.len()].swap(true, SeqCst) {
            let (handler, mut info) = *SAMPLER.get().unwrap();
            handler(libc::SIGPROF, info.as_mut_ptr().cast(), context);
            STEPS.fetch_add(1, SeqCst);
        }
        let flags = &mut saved().gregs[libc::REG_EFL as usize];
        *flags = if IS_STEPPING.load(SeqCst) { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
    }

    fn intercept_a_sample() -> (Handler, [u64; 16]) {
        let only = SigSet::from(Signal::SIGPROF);
        only.thread_block().unwrap();
        burn(2 * PERIOD);
        // SAFETY: the calls fill in `info` and `action`, and goro's handler takes three arguments.
        unsafe {
            let (mut info, mut action) = ([0; 16], mem::zeroed::<libc::sigaction>());
            assert_eq!(libc::sigwaitinfo(only.as_ref(), info.as_mut_ptr().cast()), libc::SIGPROF);
            libc::sigaction(libc::SIGPROF, std::ptr::null(), &mut action);
            (mem::transmute::<usize, Handler>(action.sa_sigaction), info)
        }
    }

    #[test]
    #[cfg_attr(debug_assertions, ignore = "unoptimised code takes seconds to step through")]
    fn of_a_spawn_a_switch_and_a_segment_can_be_sampled() {
        with_procs(&[1], || {
            // Steps are slow, and must all be on one thread.
            goro::runtime::Config::new().time_slice(Duration::from_secs(3600)).install().unwrap();
            let recording = profile::cpu().unwrap();
            SAMPLER.set(intercept_a_sample()).unwrap();
            let action =
                SigAction::new(SigHandler::SigAction(step), SaFlags::SA_ONSTACK, SigSet::all());
            // SAFETY: the handler is as safe as goro's.
            unsafe { sigaction(Signal::SIGTRAP, &action) }.unwrap();
            let stepped = || {
                let switch = || goro::grow_stack(|| goro::go!(|| ()).join().unwrap());
                // The first time sets much up, which would take long.
                switch();
                raise(Signal::SIGTRAP).unwrap();
                switch();
                IS_STEPPING.store(false, SeqCst);
            };
            goro::Builder::new().stack_size(32 << 10).spawn(stepped).unwrap().join().unwrap();

            let (entries, steps) = (parse(recording.finish()), STEPS.load(SeqCst) as u64);
            assert!(steps > 300 && sum(&entries, |_| true) >= steps, "{steps} steps");
            assert!(sum(&entries, |entry| entry.calls("RunLoop")) > 0);
        });
    }
}
