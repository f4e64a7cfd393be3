//! Channels that only the clock sends to. They never disconnect.

use std::time::{Duration, Instant};

use super::schedule::Schedule;
use super::{Receiver, handle};

/// Makes a channel with one message, `delay` from now: the time at which it was due.
///
/// No timer runs unless somebody waits for the channel, so one that is abandoned costs nothing.
///
/// ```
/// use std::time::Duration;
/// use goro::{chan, select};
///
/// let (_sender, replies) = chan::unbounded::<String>();
/// let timeout = chan::after(Duration::from_millis(1));
/// select! {
///     recv(replies) -> reply => panic!("who sent {reply:?}?"),
///     recv(timeout) -> _ => println!("no reply"),
/// }
/// ```
pub fn after(delay: Duration) -> Receiver<Instant> {
    scheduled(Schedule::after(delay))
}

/// Makes a channel with one message, `deadline`, which arrives at that time.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let deadline = Instant::now() + Duration::from_millis(1);
/// assert_eq!(goro::chan::at(deadline).recv(), Ok(deadline));
/// ```
pub fn at(deadline: Instant) -> Receiver<Instant> {
    scheduled(Schedule::at(deadline))
}

/// Makes a channel with a message every `period`: the time at which it was due. Ticks do not drift.
/// While one has not been received, later ones are skipped.
///
/// # Panics
///
/// If `period` is zero.
///
/// ```
/// use std::time::Duration;
///
/// for due in goro::chan::tick(Duration::from_millis(1)).iter().take(3) {
///     println!("{:?} late", due.elapsed());
/// }
/// ```
#[track_caller]
pub fn tick(period: Duration) -> Receiver<Instant> {
    scheduled(Schedule::every(period))
}

/// Makes a channel that never has a message, to switch off an arm of a select.
///
/// ```
/// use goro::{chan, select};
///
/// let (_, mut input) = chan::unbounded::<u8>();
/// for _ in 0..2 {
///     select! {
///         recv(input) -> message => if message.is_err() { input = chan::never() },
///         default => println!("a disconnected input is no longer ready"),
///     }
/// }
/// ```
pub fn never<T>() -> Receiver<T> {
    Receiver(handle::lone_receiver(0))
}

fn scheduled(schedule: Schedule<Instant>) -> Receiver<Instant> {
    let receiver = Receiver(handle::lone_receiver(1));
    receiver.reschedule(Some(schedule));
    receiver
}

impl Receiver<Instant> {
    /// For a channel from this module. Returns whether the old schedule had a tick left.
    pub(crate) fn reschedule(&self, schedule: Option<Schedule<Instant>>) -> bool {
        self.0.reschedule(schedule)
    }

    /// Stops the ticks and disconnects the channel.
    pub(crate) fn end_schedule(&self) {
        self.reschedule(None);
        self.0.close();
    }
}
