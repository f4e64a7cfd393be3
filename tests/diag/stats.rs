//! `runtime::stats` and `runtime::current_proc`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use goro::runtime::{self, Config, Stats};
use goro::{chan, go};

use crate::loads::{Hogs, force_steal, stats_when};
use crate::support::{on_each_procs, with_procs};

fn never_preempt() {
    Config::new().time_slice(Duration::from_secs(3600)).install().unwrap();
}

#[test]
fn looking_does_not_start_the_runtime() {
    with_procs(&[1], || {
        assert_eq!(runtime::current_proc(), None);
        assert_eq!(runtime::stats(), Stats::default());
        assert_eq!(runtime::stats().latency.quantile(0.5), Duration::ZERO);
    });
}

#[test]
fn waiting_and_blocked_goroutines_leave_everything_idle() {
    on_each_procs(|| {
        let (_sender, receiver) = chan::bounded::<()>(0);
        for receiver in vec![receiver; 500] {
            go!(move || receiver.recv());
        }
        let [(_announced, first), (_unannounced, second)] = [(); 2].map(|()| mpsc::channel::<()>());
        go!(move || goro::blocking(move || first.recv()));
        go!(move || second.recv());
        let stats = stats_when(|stats| {
            (stats.waiting, stats.blocked, stats.spinning_threads) == (500, 2, 0)
                && stats.idle_procs == stats.procs
                && stats.idle_threads == stats.threads - 2
        });
        assert_eq!((stats.goroutines, stats.global_queue), (502, 0));
        assert_eq!(stats.local_queues, vec![0; stats.procs]);
        assert!(stats.hand_offs >= 2, "{stats:?}");
        assert!(stats.stacks >= 502, "{stats:?}");
        assert!((502 * 4096..stats.stack_reserved).contains(&stats.stack_memory), "{stats:?}");
    });
}

#[test]
fn queues_are_counted_exactly_through_overflows() {
    with_procs(&[1], || {
        never_preempt();
        // With no other thread to go to, the processor cannot be handed on.
        runtime::set_max_threads(1);
        goro::run(|| {
            let children: Vec<_> = (0..1000).map(|_| go!(runtime::stats)).collect();
            let stats = runtime::stats();
            assert_eq!((stats.running, stats.runnable, stats.waiting), (1, 1000, 0));
            assert_eq!(stats.global_queue + stats.local_queues[0], 1000);
            assert!(stats.global_queue >= 1000 - 257);
            for seen in children.into_iter().map(|child| child.join().unwrap()) {
                let queued = seen.global_queue + seen.local_queues[0];
                // All but this one, and perhaps the parent.
                assert!((1..=2).contains(&(seen.goroutines - queued)), "{seen:?}");
            }
        });
    });
}

#[test]
fn hogs_are_preempted_and_their_waits_timed() {
    with_procs(&[1, 2], || {
        let procs = runtime::procs();
        let _hogs = Hogs::start(procs + 2);
        let stats = stats_when(|it| (it.running, it.preempted) == (procs, 2) && it.preemptions > 8);
        // A hog waits for at least another's slice, and load only makes that longer.
        assert!(stats.latency.quantile(1.0) > Duration::from_millis(5), "{stats:?}");
    });
}

#[test]
fn giving_way_at_a_runtime_call_is_a_preemption() {
    with_procs(&[1], || {
        for _ in 0..2 {
            go!(|| {
                let (sender, receiver) = chan::bounded(1);
                while sender.send(()).is_ok() && receiver.recv().is_ok() {}
            });
        }
        stats_when(|stats| stats.preemptions >= 4);
    });
}

#[test]
fn steals_are_counted() {
    with_procs(&[2], || {
        never_preempt();
        force_steal();
        let stats = stats_when(|stats| stats.stolen_goroutines >= 1);
        assert_eq!(stats.preemptions, 0);
    });
}

#[test]
fn idle_time_follows_the_load_and_the_number_of_processors() {
    with_procs(&[4], || {
        never_preempt();
        let has_idle_share = |share: f64, procs: u32| {
            let mut earlier = runtime::stats();
            stats_when(|stats| {
                let lately = stats.since(&earlier);
                assert!(stats.idle_time >= earlier.idle_time);
                earlier = stats.clone();
                let width = lately.total_time.div_duration_f64(lately.uptime);
                (lately.idle_share() - share).abs() < 0.01 && (width - f64::from(procs)).abs() < 0.1
            });
        };
        has_idle_share(1.0, 4);
        let hog = Hogs::start(1);
        has_idle_share(0.75, 4);
        runtime::set_procs(1);
        has_idle_share(0.0, 1);
        assert_eq!(runtime::stats().local_queues.len(), 1);
        drop(hog);
        has_idle_share(1.0, 1);
    });
}

/// The pace changes, and the rate of sampling with it.
#[test]
fn sampled_latency_estimates_how_many_waits_there_were() {
    with_procs(&[1], || {
        const YIELDS: u64 = 400_000;
        never_preempt();
        let began = Instant::now();
        goro::run(|| {
            for turn in 0..YIELDS {
                goro::yield_now();
                if turn % 50_000 == 0 {
                    (0..20).for_each(|_| goro::sleep(Duration::from_micros(300)));
                }
            }
        });
        let latency = runtime::stats().latency;
        // Over six standard deviations, even at the lowest rate of sampling.
        assert!((YIELDS / 3..YIELDS * 2).contains(&latency.count()), "{latency:?}");
        assert!(latency.quantile(0.5) < began.elapsed() / 100, "{latency:?}");
        assert_eq!(latency.since(&latency).count(), 0);
    });
}

#[test]
fn a_first_wait_is_timed_from_the_spawn() {
    with_procs(&[1], || {
        const DELAY: Duration = Duration::from_millis(30);
        runtime::stop_the_world(|| {
            go!(|| ());
            thread::sleep(DELAY);
        });
        let latency = stats_when(|stats| stats.goroutines == 0).latency;
        assert_eq!(latency.count(), 1);
        assert!(latency.sum() >= DELAY);
        let (bucket, _) = latency.buckets().find(|&(_, count)| count == 1).unwrap();
        assert!(bucket.contains(&latency.sum()));
        assert_eq!([0.0, 0.5, 1.0].map(|share| latency.quantile(share)), [bucket.end; 3]);
    });
}

#[test]
fn goroutines_that_run_at_once_see_different_processors() {
    with_procs(&[3], || {
        never_preempt();
        static SEEN: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
        let are_all_seen = || SEEN.iter().all(|is_seen| is_seen.load(Relaxed));
        let look = move || {
            while !are_all_seen() {
                runtime::current_proc().inspect(|&index| SEEN[index].store(true, Relaxed));
            }
        };
        [(); 3].map(|()| go!(look)).into_iter().for_each(|looker| looker.join().unwrap());
    });
}
