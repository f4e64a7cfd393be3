//! A library that uses goroutines, inside a tokio application.

use std::time::Duration;

use goro::chan::{self, Receiver, Sender};
use goro::{block_on, go};
use tokio::runtime::Builder;

use crate::fixtures::A_MOMENT;
use crate::support::on_each_procs;

fn in_both_runtimes<F: Future>(application: impl Fn() -> F) {
    on_each_procs(|| {
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            builder.worker_threads(2).enable_time().build().unwrap().block_on(application());
        }
    });
}

/// The library: a pool of workers that double numbers.
fn start_doubling(capacity: usize) -> (Sender<u64>, Receiver<u64>) {
    let ((requests, inbox), (outbox, replies)) = (chan::bounded(capacity), chan::bounded(capacity));
    for _ in 0..4 {
        let (inbox, outbox) = (inbox.clone(), outbox.clone());
        go!(move || {
            for number in inbox {
                goro::select!(send(outbox, 2 * number) -> sent => sent.unwrap());
            }
        });
    }
    (requests, replies)
}

#[test]
fn tasks_and_goroutines_wait_for_each_other() {
    in_both_runtimes(|| async {
        let task = tokio::spawn(tokio::time::sleep(A_MOMENT));
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let goroutine = go!(move || block_on(task).map(|()| block_on(receiver)));
        chan::after(A_MOMENT).recv_async().await.unwrap();
        sender.send(7).unwrap();
        assert_eq!(tokio::spawn(goroutine).await.unwrap().unwrap().unwrap(), Ok(7));
    });
}

#[test]
fn futures_that_lose_a_race_lose_no_message() {
    const COUNT: u64 = 1000;
    in_both_runtimes(|| async {
        for capacity in [0, 2] {
            let (requests, replies) = start_doubling(capacity);
            let collectors = [(); 3].map(|()| {
                let (replies, mut received) = (replies.clone(), vec![]);
                tokio::spawn(async move {
                    loop {
                        tokio::select! {
                            reply = replies.recv_async() => match reply {
                                Ok(reply) => received.push(reply),
                                Err(_) => return received,
                            },
                            () = tokio::task::yield_now() => {}
                        }
                    }
                })
            });
            for number in 0..COUNT {
                let mut unsent = Some(number);
                while let Some(number) = unsent {
                    let mut sending = requests.send_async(number);
                    _ = tokio::time::timeout(Duration::ZERO, &mut sending).await;
                    unsent = sending.cancel();
                }
            }
            drop(requests);
            let mut received = vec![];
            for collector in collectors {
                received.extend(collector.await.unwrap());
            }
            received.sort_unstable();
            assert!(received.into_iter().eq((0..COUNT).map(|number| 2 * number)));
        }
    });
}

#[test]
fn tasks_alone_can_share_a_channel() {
    in_both_runtimes(|| async {
        for capacity in [0, 1] {
            let (sender, receiver) = chan::bounded(capacity);
            let tasks = [(); 8].map(|()| {
                let (sender, receiver) = (sender.clone(), receiver.clone());
                tokio::spawn(async move {
                    let mut sum = 0;
                    for number in 1..=200 {
                        let (sent, received) =
                            tokio::join!(sender.send_async(number), receiver.recv_async());
                        sum += sent.ok().and(received.ok()).unwrap();
                    }
                    sum
                })
            });
            let mut sum = 0;
            for task in tasks {
                sum += task.await.unwrap();
            }
            assert_eq!(sum, 8 * 20_100);
        }
    });
}
