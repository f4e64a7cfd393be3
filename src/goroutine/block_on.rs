//! Driving a future.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::sched::{Chime, Limit, StackLoan};

/// Runs a future to its end. Between polls only the calling goroutine is parked, until the future's
/// waker is woken. On a plain thread it blocks the thread.
///
/// A future that needs a particular runtime, as tokio's sockets and timers do, has to be spawned on
/// that runtime. Pass the handle that it gives you here.
///
/// ```
/// let sum = goro::block_on(async {
///     let (left, right) = (goro::go!(|| 40), goro::go!(|| 2));
///     left.await.unwrap() + right.await.unwrap()
/// });
/// assert_eq!(sum, 42);
/// ```
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let Ok(output) = block_on_within(future, Limit::NONE, || Ok::<(), Infallible>(()));
    output
}

/// As [`block_on`], with waits that `limit` ends. It gives up when `check` fails before a wait.
#[inline]
#[track_caller]
pub(crate) fn block_on_within<F: IntoFuture, E>(
    future: F,
    limit: Limit<'_>,
    check: impl Fn() -> Result<(), E>,
) -> Result<F::Output, E> {
    // A pinned future may link itself into lists that others change.
    let _loan = StackLoan::new();
    let mut future = pin!(future.into_future());
    let chime = Arc::<Chime>::default();
    let waker = chime.waker();
    loop {
        if let Poll::Ready(output) = poll(future.as_mut(), &mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        check()?;
        chime.wait(limit);
    }
}

/// Not inlined, or the thread-locals that the future uses would leave their addresses in the frame
/// that waits, and tie the goroutine to its thread.
#[inline(never)]
fn poll<F: Future>(future: Pin<&mut F>, context: &mut Context<'_>) -> Poll<F::Output> {
    future.poll(context)
}
