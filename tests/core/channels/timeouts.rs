//! Timeouts are never early, and neither lose nor repeat a message.

use std::time::{Duration, Instant};

use goro::chan::{RecvTimeoutError, SendTimeoutError};

use super::{Case, Flavour, for_each_case, for_each_flavour};
use crate::fixtures::{
    A_MOMENT, AN_HOUR, as_thread_and_goroutine, in_strict_turns, start_until_it_waits,
};

#[track_caller]
fn after_a_moment<T>(call: impl FnOnce(Instant) -> T) -> T {
    let deadline = Instant::now() + A_MOMENT;
    let result = call(deadline);
    assert!(Instant::now() >= deadline, "it returned early");
    result
}

#[test]
fn a_receive_times_out_and_takes_no_later_message() {
    for_each_flavour(|flavour| {
        as_thread_and_goroutine(|| {
            let ((sender, receiver), timeout) = (flavour.channel(), Err(RecvTimeoutError::Timeout));
            assert_eq!(after_a_moment(|_| receiver.recv_timeout(A_MOMENT)), timeout);
            assert_eq!(after_a_moment(|deadline| receiver.recv_deadline(deadline)), timeout);
            goro::go!(move || sender.send(7));
            assert_eq!(receiver.recv(), Ok(7));
        });
    });
}

#[test]
fn a_send_times_out_and_leaves_nothing_behind() {
    for_each_flavour(|flavour| {
        as_thread_and_goroutine(|| {
            let (sender, receiver) = flavour.filled();
            if sender.is_full() {
                let timeout = Err(SendTimeoutError::Timeout(77));
                assert_eq!(after_a_moment(|_| sender.send_timeout(77, A_MOMENT)), timeout);
                assert_eq!(after_a_moment(|deadline| sender.send_deadline(77, deadline)), timeout);
            }
            assert!(receiver.try_iter().eq(0..flavour.room()));
        });
    });
}

#[test]
fn a_deadline_in_the_past_still_does_what_takes_no_waiting() {
    for_each_flavour(|flavour| {
        let past = Instant::now();
        as_thread_and_goroutine(|| {
            let (sender, receiver) = flavour.channel();
            (0..flavour.room()).for_each(|number| sender.send_deadline(number, past).unwrap());
            for number in 0..flavour.room() {
                assert_eq!(receiver.recv_deadline(past), Ok(number));
            }
            assert_eq!(receiver.recv_deadline(past), Err(RecvTimeoutError::Timeout));
        });
    });
}

#[test]
fn long_timeouts_end_with_the_message() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let timeouts = [AN_HOUR, Duration::from_nanos(u64::MAX), Duration::MAX];
        let (sender, receiver) = flavour.channel();
        let sent = sending.start(move || timeouts.map(|long| sender.send_timeout(long, long)));
        let received = receiving.start(move || timeouts.map(|long| receiver.recv_timeout(long)));
        assert_eq!((sent.finish(), received.finish()), ([Ok(()); 3], timeouts.map(Ok)));
    });
}

#[test]
fn a_waiter_that_times_out_leaves_the_others_their_places() {
    in_strict_turns(|| {
        for flavour in Flavour::ALL {
            let (sender, receiver) = flavour.channel();
            let queue_up = |timeout| {
                let receiver = receiver.clone();
                move || receiver.recv_timeout(timeout)
            };
            let first = start_until_it_waits(queue_up(AN_HOUR));
            let impatient = goro::spawn(queue_up(A_MOMENT));
            goro::yield_now();
            let last = start_until_it_waits(queue_up(AN_HOUR));
            assert_eq!(impatient.join().unwrap(), Err(RecvTimeoutError::Timeout));
            (1..=2).for_each(|number| sender.try_send(number).unwrap());
            assert_eq!([first, last].map(|handle| handle.join().unwrap()), [Ok(1), Ok(2)]);
        }
    });
}

#[test]
fn timeouts_that_race_with_messages_lose_and_repeat_none() {
    /// About as long as a wake-up takes, and out of step between the two sides.
    fn brief(attempt: u64, stride: u64) -> Duration {
        Duration::from_micros(attempt * stride % 61)
    }
    for_each_case(|Case { flavour, sending, receiving }| {
        let (sender, receiver) = flavour.channel();
        let receivers = [7, 11].map(|stride| {
            let receiver = receiver.clone();
            receiving.start(move || {
                let results = (0..).map(|attempt| {
                    goro::sleep(brief(attempt, stride + 10) / 2);
                    receiver.recv_timeout(brief(attempt, stride))
                });
                let results = results.take_while(|&got| got != Err(RecvTimeoutError::Disconnected));
                Vec::from_iter(results.flatten())
            })
        });
        let senders = [0, 100].map(|first| {
            let sender = sender.clone();
            sending.start(move || {
                let was_sent = |&number: &u64| {
                    goro::sleep(brief(number, 5));
                    let result = sender.send_timeout(number, brief(number, 13));
                    assert!(result.is_ok() || result == Err(SendTimeoutError::Timeout(number)));
                    result.is_ok()
                };
                Vec::from_iter((first..first + 100).filter(was_sent))
            })
        });
        drop(sender);
        let mut received = receivers.map(|share| share.finish()).concat();
        received.sort_unstable();
        assert_eq!(received, senders.map(|sent| sent.finish()).concat());
    });
}
