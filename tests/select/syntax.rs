//! What can be written in a select, and which arm it chooses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use goro::chan::{self, Receiver, RecvError, SendError};
use goro::{select, select_biased};

use crate::fixtures::{A_MOMENT, as_thread_and_goroutine};
use crate::support::{is_emulated, with_procs};

fn holding<T>(messages: impl IntoIterator<Item = T>) -> Receiver<T> {
    let (sender, receiver) = chan::unbounded();
    messages.into_iter().for_each(|message| sender.send(message).unwrap());
    receiver
}

#[test]
fn bodies_can_leave_loops_and_functions() {
    fn sum_of_odd(numbers: &Receiver<u32>) -> Result<u32, RecvError> {
        let mut sum = 0;
        'all: loop {
            sum += select! {
                recv(numbers) -> number => match number? {
                    0 => break 'all,
                    100 => return Ok(100),
                    number if number % 2 == 0 => continue,
                    number => number,
                },
                recv(chan::never::<()>()) -> _ => break,
            };
        }
        Ok(sum)
    }
    with_procs(&[1], || {
        assert_eq!(sum_of_odd(&holding([1, 2, 3, 0, 5])), Ok(4));
        assert_eq!(sum_of_odd(&holding([1, 100])), Ok(100));
        assert_eq!(sum_of_odd(&holding([1])), Err(RecvError));
    });
}

#[test]
fn arms_take_many_forms_and_bodies_may_move_their_channels() {
    with_procs(&[1], || {
        let (sender, receiver) = chan::bounded(1);
        let (shared, absent) = (Arc::new(receiver.clone()), None::<&Receiver<u8>>);
        let chosen = select! {
            default() => { "default" }
            recv(&&receiver,) -> mut _unused => { "reference" },
            recv(shared) -> (Ok(_) | Err(_)) => "Arc",
            recv(absent.unwrap_or(&chan::never())) -> _ => "temporary",
            send(sender, 7,) -> _ => { drop(sender); select! { default => "nested" } }
        };
        assert_eq!(chosen, "nested");
        let mut input = receiver;
        select!(recv(input) -> message => input = holding(message));
        assert_eq!(input.try_recv(), Ok(7));
    });
}

#[test]
fn channels_are_evaluated_once_and_in_order_and_then_the_timeout() {
    with_procs(&[1], || {
        let (sender, _receiver) = chan::bounded(0);
        let mut order = String::new();
        select! {
            default({ order.push('t'); A_MOMENT }) => order.push('!'),
            recv({ order.push('a'); chan::never::<()>() }) -> _ => unreachable!(),
            send({ order.push('b'); &sender }, order.push('m')) -> _ => unreachable!(),
        }
        assert_eq!(order, "abt!");
    });
}

#[test]
fn a_disconnected_channel_is_ready_and_gives_the_message_back() {
    with_procs(&[1], || {
        for capacity in [0, 1] {
            let (sender, _) = chan::bounded(capacity);
            assert_eq!(select!(send(sender, 7) -> sent => sent), Err(SendError(7)));
            let (_, receiver) = chan::bounded::<u8>(capacity);
            assert_eq!(select!(recv(receiver) -> received => received), Err(RecvError));
        }
    });
}

#[test]
fn a_timeout_is_never_early_and_a_huge_one_means_never() {
    with_procs(&[1], || {
        as_thread_and_goroutine(|| {
            let began = Instant::now();
            select!(default(A_MOMENT) => assert!(began.elapsed() >= A_MOMENT));
            select! {
                recv(chan::after(A_MOMENT)) -> _ => {}
                default(Duration::MAX) => panic!("it overflowed"),
            }
            select! {
                recv(holding([1])) -> _ => {}
                default(Duration::ZERO) => panic!("an arm was ready"),
            }
        });
    });
}

#[test]
fn ready_arms_are_equally_likely_wherever_they_stand_unless_biased() {
    with_procs(&[1], || {
        let (ready, idle) = (holding::<()>([]), chan::never::<()>());
        let mut pairs = [[0; 3]; 3];
        let choose = || {
            select! {
                recv(ready) -> _ => 0,
                recv(ready) -> _ => 1,
                recv(idle) -> _ => unreachable!(),
                recv(idle) -> _ => unreachable!(),
                recv(idle) -> _ => unreachable!(),
                recv(ready) -> _ => 2,
            }
        };
        (0..45_000).for_each(|_| pairs[choose()][choose()] += 1);
        // Seven standard deviations.
        assert!(pairs.as_flattened().iter().all(|count| (4530..5470).contains(count)), "{pairs:?}");
        for _ in 0..100 {
            select_biased! {
                recv(idle) -> _ => unreachable!(),
                recv(ready) -> _ => {}
                recv(ready) -> _ => panic!("an earlier arm was ready"),
            }
        }
    });
}

#[test]
fn mistakes_get_readable_errors() {
    if !is_emulated() {
        trybuild::TestCases::new().compile_fail("tests/select/mistakes/*.rs");
    }
}
