//! What the server answers, and that it does so whatever the runtime is busy with.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Duration;

use goro::diag::profile;
use goro::{chan, go, runtime};
use serde_json::{Value, json};

use super::{get, page, receive, send, start};
use crate::loads::{Hogs, stats_when};
use crate::profiles::{named, parse, sum, wait_until_parked};
use crate::support::with_procs;

#[inline(never)]
fn stay_idle() {
    _ = black_box(chan::never::<()>().recv());
}

#[test]
fn goroutines_are_shown_with_their_names_as_text() {
    const NAME: &str = "</script><b>\"\\\n#\t0x1\tforged\u{1b}";
    with_procs(&[2], || {
        let server = start();
        (0..7).for_each(|_| drop(named(NAME, stay_idle)));
        named(&"é".repeat(10_000), || goro::sleep(Duration::from_secs(3600)));
        wait_until_parked(8);

        let text = page(server, "/debug/pprof/goroutine?debug=1");
        assert!(text.starts_with("goroutine profile: total 8\n7 @ 0x"), "{text}");
        let entries = parse(&text);
        let labels: Value = serde_json::from_str(&entries[0].labels).unwrap();
        assert_eq!([&labels["goroutine"], &labels["state"]], [NAME, "chan receive"]);
        assert!(entries[0].calls("stay_idle") && !entries[0].calls("forged"), "{text}");
        // A release build inlines the call, and has no line tables to show it.
        if cfg!(debug_assertions) {
            assert!(entries[0].functions[0].contains("recv"), "{text}");
            assert!(entries[0].functions[1].ends_with("stay_idle"), "{text}");
        }

        let dump = get(server, "/debug/pprof/goroutine?debug=2");
        assert!(dump.body.contains("stay_idle") && dump.body.contains(&format!("{NAME:?}")));
        assert!(dump.head.contains("text/plain") && dump.head.contains("nosniff"));

        let live = |what| {
            serde_json::from_str::<Value>(&page(server, &format!("/debug/pprof/live/{what}")))
                .unwrap()
        };
        let (top, stats) = (&live("stacks")["stacks"][0], live("stats"));
        assert_eq!([&top["count"], &top["name"]], [&json!(7), &json!(NAME)]);
        assert_eq!(live("stacks")["stacks"][1]["name"], "é".repeat(200));
        assert!(top["function"].as_str().unwrap().ends_with("stay_idle"), "{top}");
        assert_eq!([&stats["goroutines"], &stats["local_queues"]], [&json!(8), &json!([0, 0])]);
    });
}

#[test]
fn a_crowd_is_sampled_for_the_page_and_loses_its_many_names_in_the_profile() {
    with_procs(&[2], || {
        const CROWD: usize = 20_000;
        (0..CROWD).for_each(|number| drop(named(&number.to_string(), stay_idle)));
        wait_until_parked(CROWD);
        let live: Value = serde_json::from_str(&page(start(), "/debug/pprof/live/stacks")).unwrap();
        assert_eq!(live["one_in"], 2);
        // Seven standard deviations.
        assert!(live["stacks"][0]["count"].as_u64().unwrap().abs_diff(CROWD as u64) < 1000);
        let entries = parse(profile::goroutines());
        assert!(entries.len() == 1 && entries[0].value == CROWD as u64);
    });
}

#[test]
fn the_index_page_stands_alone_and_its_links_work() {
    with_procs(&[1], || {
        goro::run(|| ());
        let server = start();
        assert!(get(server, "/").head.contains("Location: /debug/pprof/"));
        let index = get(server, "/debug/pprof/");
        assert!(index.head.contains("text/html") && index.head.contains("default-src 'none'"));
        let head = receive(send(server, "HEAD /debug/pprof/ HTTP/1.0\r\n\r\n"));
        assert_eq!((head.head, head.body.as_str()), (index.head, ""));

        let links = ["<a href=\"", "src=\""].map(|start| index.body.split(start).skip(1));
        for link in links.into_iter().flatten().map(|rest| rest.split('"').next().unwrap()) {
            let link = link.replace("&amp;", "&").replace("seconds=1", "seconds=0.01");
            let reply =
                get(server, &format!("/debug/pprof/{link}").replace("/debug/pprof/../..", ""));
            let is_text = ["debug=", "trace", "metrics", ".js"].iter().any(|it| link.contains(it));
            if is_text || cfg!(feature = "pprof") {
                assert_eq!(reply.status, 200, "{link}: {}", reply.body);
                assert_eq!(reply.body.starts_with('\x1f'), !is_text, "{link} and gzip");
            } else {
                assert!(reply.status == 404 && reply.body.contains("feature `pprof`"), "{link}");
            }
        }
    });
}

#[test]
fn metrics_are_well_formed_and_true() {
    with_procs(&[3], || {
        (0..5).for_each(|_| drop(go!(stay_idle)));
        wait_until_parked(5);
        let text = page(start(), "/metrics");
        let (mut family, mut values) = ("none", HashMap::new());
        for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
            if let Some(declaration) = line.strip_prefix("# TYPE ") {
                family = declaration.split(' ').next().unwrap();
                continue;
            }
            let (series, value) = line.split_once(' ').unwrap();
            assert!(series.starts_with(family), "{line}");
            assert_eq!(values.insert(series, value.parse::<f64>().unwrap()), None, "{line}");
        }
        assert_eq!([values["goro_goroutines"], values["goro_procs"]], [5.0, 3.0]);
        assert!(values["goro_stack_memory_bytes"] >= 5.0 * 4096.0);
        assert_eq!(values["goro_local_queue_length{proc=\"2\"}"], 0.0);
        let latency = |suffix| values[format!("goro_scheduling_latency_seconds_{suffix}").as_str()];
        assert!(latency("bucket{le=\"0.000001024\"}") <= latency("bucket{le=\"4.294967296\"}"));
        assert_eq!(latency("bucket{le=\"+Inf\"}"), latency("count"));
    });
}

#[test]
fn it_answers_while_every_processor_is_busy_and_while_the_world_is_stopped() {
    with_procs(&[1], || {
        // So that a server that needed a processor would never get one.
        runtime::Config::new().time_slice(Duration::from_secs(3600)).install().unwrap();
        let server = start();
        let _hogs = Hogs::start(1);
        stats_when(|stats| stats.running == 1 && stats.runnable == 0);
        let look = || {
            let goroutines = parse(page(server, "/debug/pprof/goroutine?debug=1"));
            assert_eq!(sum(&goroutines, |entry| entry.labels.contains("hog")), 1);
            let recordings = ["profile?seconds=0.01&debug=1", "block?seconds=0.01&debug=1"];
            for target in
                ["live/stats", "live/stacks", "goroutine?debug=2"].iter().chain(&recordings)
            {
                page(server, &format!("/debug/pprof/{target}"));
            }
            page(server, "/metrics");
        };
        look();
        runtime::stop_the_world(look);
        let trace = page(server, "/debug/pprof/trace?seconds=0.01");
        assert!(serde_json::from_str::<Value>(&trace).is_ok() && trace.contains("hog"));
    });
}
