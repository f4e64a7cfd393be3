//! What hyper asks of a runtime: I/O, an executor and a timer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use hyper::rt::ReadBufCursor;

use crate::net::{Shutdown, TcpStream, UnixStream};
use crate::sched::Driver;
use crate::time::{self, AfterFunc};

/// Stands in for a time that an `Instant` cannot hold.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

// Inlined, because each frame that a system call returns through costs a mispredicted branch.
macro_rules! hyper_io {
    ($stream:ident) => {
        impl hyper::rt::Read for $stream {
            #[inline(always)]
            fn poll_read(
                self: Pin<&mut Self>,
                task: &mut Context<'_>,
                mut cursor: ReadBufCursor<'_>,
            ) -> Poll<io::Result<()>> {
                // SAFETY: a read only fills bytes in, and says how many.
                unsafe {
                    let count = ready!($stream::poll_read(&self, task, cursor.as_mut()))?;
                    cursor.advance(count);
                }
                Poll::Ready(Ok(()))
            }
        }

        impl hyper::rt::Write for $stream {
            #[inline(always)]
            fn poll_write(
                self: Pin<&mut Self>,
                task: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                $stream::poll_write(&self, task, bytes)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                task: &mut Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                $stream::poll_write_vectored(&self, task, slices)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(self.shutdown(Shutdown::Write))
            }
        }
    };
}

hyper_io!(TcpStream);
hyper_io!(UnixStream);

/// Runs each of hyper's futures, such as an HTTP/2 stream, in a goroutine of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Executor;

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        Driver::spawn(async move { drop(future.await) });
    }
}

/// Gives hyper goro's timers, for its timeouts and keep-alive pings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer;

impl hyper::rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Sleep::new(duration))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Sleep { deadline, alarm: None })
    }

    fn now(&self) -> Instant {
        time::now()
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn hyper::rt::Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<Sleep>() {
            Some(own) => own.get_mut().move_to(deadline),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

/// hyper postpones its header timeout for every request. That leaves the alarm as it is, to ring
/// early and be set again.
pub(super) struct Sleep {
    deadline: Instant,
    alarm: Option<Alarm>,
}

struct Alarm {
    timer: AfterFunc,
    time: Instant,
    waker: Waker,
    /// Relaxed: the wake-up that follows orders it.
    has_rung: Arc<AtomicBool>,
}

impl Sleep {
    pub fn new(duration: Duration) -> Self {
        Self { deadline: time::now() + duration.min(CENTURY), alarm: None }
    }

    fn move_to(&mut self, deadline: Instant) {
        self.deadline = deadline;
        // Its task may not poll again unless it is woken.
        if let Some(late) = self.alarm.take_if(|alarm| alarm.time > deadline) {
            late.waker.wake_by_ref();
        }
    }
}

impl hyper::rt::Sleep for Sleep {}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<()> {
        let will_ring =
            |alarm: &Alarm| !alarm.has_rung.load(Relaxed) && alarm.waker.will_wake(task.waker());
        if self.alarm.as_ref().is_some_and(will_ring) {
            return Poll::Pending;
        }
        self.alarm = Alarm::set(self.deadline, task.waker());
        if self.alarm.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Alarm {
    /// `None` if the time has come.
    fn set(time: Instant, waker: &Waker) -> Option<Self> {
        let delay = time.checked_duration_since(time::now()).filter(|left| !left.is_zero())?;
        let has_rung = Arc::<AtomicBool>::default();
        let (to_set, to_wake) = (Arc::clone(&has_rung), waker.clone());
        let timer = time::after_func(delay, move || {
            to_set.store(true, Relaxed);
            to_wake.wake();
        });
        Some(Self { timer, time, waker: waker.clone(), has_rung })
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.timer.stop();
    }
}
