//! Workloads that wait for several senders.

use std::sync::Arc;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::shape::{SELECT_CAPACITY, SELECT_SENDERS};
use may::go;
use may::sync::{Semphore, mpsc};

/// may's own select starts a coroutine for each arm, and drops what the losers have received. So
/// the senders share one channel, and each has a semaphore for its bound.
pub fn selects(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = mpsc::channel::<u64>();
    let free_slots = Arc::new([(); SELECT_SENDERS].map(|()| Semphore::new(SELECT_CAPACITY)));
    for index in 0..SELECT_SENDERS {
        let (sender, free_slots) = (sender.clone(), free_slots.clone());
        go!(move || {
            for message in (index as u64..messages).step_by(SELECT_SENDERS) {
                free_slots[index].wait();
                sender.send(message).unwrap();
            }
        });
    }
    drop(sender);
    let free_slot = |message: &u64| free_slots[*message as usize % SELECT_SENDERS].post();
    check_sum_below(receiver.iter().inspect(free_slot).sum(), messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}
