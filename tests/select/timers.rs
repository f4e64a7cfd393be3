//! Timers, tickers and closures that run later.

use std::panic;
use std::time::{Duration, Instant};

use goro::time::{self, Ticker, Timer};
use goro::{block_on, chan, go, select};

use crate::fixtures::{
    A_MOMENT, AN_HOUR, Drops, as_thread_and_goroutine, in_strict_turns, start_until_it_waits,
};
use crate::support::{Child, on_each_procs};

#[test]
fn a_tick_comes_once_and_never_early() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let deadline = time::now() + A_MOMENT;
            let (at, after) = (chan::at(deadline), chan::after(A_MOMENT));
            assert_eq!(at.recv(), Ok(deadline));
            assert!(time::now() >= deadline);
            let due = after.recv_timeout(AN_HOUR).unwrap();
            assert!(deadline <= due && due <= time::now());
            assert!(after.recv_timeout(A_MOMENT).unwrap_err().is_timeout());
            assert_eq!(chan::at(deadline).len(), 1);
            time::sleep_until(deadline);
        });
    });
}

#[test]
fn ticks_keep_their_phase_and_missed_ones_are_skipped() {
    on_each_procs(|| {
        let ticker = Ticker::new(A_MOMENT);
        goro::sleep(A_MOMENT * 5);
        let looked = Instant::now();
        let (first, second) = (ticker.recv().unwrap(), ticker.recv().unwrap());
        assert!(first < looked && looked - A_MOMENT < second);
        assert_eq!((second - first).as_nanos() % A_MOMENT.as_nanos(), 0);

        let sharing = [(); 4].map(|()| ticker.receiver().clone());
        let sharing = sharing.map(|ticks| go!(move || ticks.recv().unwrap()));
        let mut ticks = sharing.map(|handle| handle.join().unwrap());
        ticks.sort();
        assert!(ticks.is_sorted_by(|earlier, later| earlier < later), "a tick came twice");
    });
}

#[test]
fn no_stale_tick_follows_a_stop_or_a_reset() {
    on_each_procs(|| {
        let (timer, ticker) = (Timer::new(Duration::ZERO), Ticker::new(Duration::from_nanos(1)));
        assert!(timer.reset(AN_HOUR));
        ticker.reset(AN_HOUR);
        assert!(timer.try_recv().is_err() && ticker.try_recv().is_err());
        assert!(timer.reset(Duration::ZERO) && timer.stop() && !timer.stop());
        assert!(timer.recv_timeout(A_MOMENT).is_err());
        assert!(!timer.reset(Duration::ZERO) && timer.recv().is_ok() && !timer.stop());

        // Each tick is either stopped or received, however the two race.
        let ticks = timer.receiver().clone();
        let receiving = go!(move || ticks.iter().count());
        let stopped =
            (0..2000).filter(|&round| timer.reset(Duration::from_nanos(round % 50 * 40))).count();
        let stopped = stopped + usize::from(timer.stop());
        drop(timer);
        assert_eq!(stopped + receiving.join().unwrap(), 2000);
    });
}

#[test]
fn a_reset_reaches_those_who_wait_already() {
    in_strict_turns(|| {
        let ways: [fn(chan::Receiver<Instant>) -> bool; 3] = [
            |ticks| ticks.recv().is_ok(),
            |ticks| select!(recv(ticks) -> tick => tick.is_ok(), default(AN_HOUR) => false),
            |ticks| block_on(ticks.recv_async()).is_ok(),
        ];
        for wait in ways {
            let timer = Timer::new(AN_HOUR);
            let [first, second] = [(); 2].map(|()| timer.receiver().clone());
            let waiting = start_until_it_waits(move || wait(first));
            timer.reset(A_MOMENT);
            assert!(waiting.join().unwrap());
            let waiting = start_until_it_waits(move || wait(second));
            drop(timer);
            assert!(!waiting.join().unwrap());
        }
    });
}

#[test]
fn huge_durations_mean_never() {
    on_each_procs(|| {
        let never = time::after_func(Duration::MAX, || panic!("it overflowed"));
        select! {
            recv(chan::after(Duration::MAX)) -> _ => panic!("it overflowed"),
            recv(chan::tick(Duration::MAX)) -> _ => panic!("it overflowed"),
            recv(Timer::new(Duration::from_secs(u64::MAX / 4))) -> _ => panic!("it overflowed"),
            default(A_MOMENT) => assert!(never.stop()),
        }
    });
}

#[test]
fn a_zero_period_panics_at_the_callers_line() {
    let child = Child::running(|| {
        assert!(panic::catch_unwind(|| chan::tick(Duration::ZERO)).is_err());
        assert!(panic::catch_unwind(|| Ticker::new(Duration::ZERO)).is_err());
        assert!(panic::catch_unwind(|| Ticker::new(AN_HOUR).reset(Duration::ZERO)).is_err());
    });
    let outcome = child.run(&[("RUST_BACKTRACE", "0")]);
    outcome.assert_passed().assert_stderr_has("period must not be zero");
    assert_eq!(outcome.stderr.matches(file!()).count(), 3, "{}", outcome.context);
}

#[test]
fn a_closure_either_runs_or_is_stopped() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let ((sender, ran), drops) = (chan::unbounded(), Drops::default());
            let timers = Vec::from_iter((0..1000).map(|number| {
                let (sender, token) = (sender.clone(), drops.token());
                time::after_func(Duration::from_micros(number), move || {
                    drop(token);
                    sender.send(goro::current().is_some()).unwrap();
                })
            }));
            let stopped = timers.iter().step_by(2).filter(|timer| timer.stop()).count();
            drop((sender, timers));
            assert_eq!(stopped + ran.iter().filter(|&in_goroutine| in_goroutine).count(), 1000);
            assert_eq!(drops.count(), 1000);
        });
    });
}

#[test]
fn a_closure_can_be_brought_forward_and_has_no_goroutine_meanwhile() {
    on_each_procs(|| {
        let (sender, ran) = chan::bounded(0);
        let mut timer = time::after_func(AN_HOUR, move || sender.send(()).unwrap());
        let _others = (Ticker::new(AN_HOUR), Timer::new(AN_HOUR));
        goro::sleep(A_MOMENT);
        assert_eq!(goro::runtime::num_goroutines(), 0);
        assert!(timer.reset(A_MOMENT));
        ran.recv().unwrap();
        assert!(!timer.reset(A_MOMENT) && !timer.stop());
    });
}

#[test]
fn a_short_wait_is_not_rounded_up_to_a_millisecond() {
    const SHORT: Duration = Duration::from_micros(50);
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let waits: [fn(); 3] = [
                || goro::sleep(SHORT),
                || _ = chan::after(SHORT).recv(),
                || select!(default(SHORT) => ()),
            ];
            for wait in waits {
                // One is enough, and a crowded machine may take long to allow it.
                let is_short = |began: Instant| (wait(), began.elapsed()).1 < SHORT * 16;
                assert!((0..20_000).any(|_| is_short(Instant::now())));
            }
        });
    });
}
