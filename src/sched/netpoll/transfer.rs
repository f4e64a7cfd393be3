//! Waiting for the kernel to carry out an operation on a file.
//!
//! Nothing ends the wait early, so the kernel never has a buffer that its owner has taken back.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{io, ptr};

use super::{NETPOLL, Token, for_caller};
use crate::poll::Operation;
use crate::sched::machine::Machine;
use crate::sched::{Claim, Limit, StackLoan, WaitReason, Waiter, enter_switchable};

/// On the waiting goroutine's stack. The ring's lock orders the uses of its cells.
pub struct Request {
    waiter: Cell<*const Waiter>,
    submitter: Cell<Option<&'static Machine>>,
    result: Cell<i32>,
}

/// Returns `None`, having done nothing, if the caller has no ring.
///
/// # Safety
///
/// The operation's buffer must be valid for the whole call.
#[track_caller]
pub unsafe fn transfer(fd: BorrowedFd<'_>, operation: Operation) -> Option<io::Result<usize>> {
    let netpoll = for_caller()?;
    let _loan = StackLoan::new();
    let mut entered = enter_switchable();
    let ring = netpoll.ring_for(entered.processor()?.shared)?;
    let request =
        Request { waiter: Cell::new(ptr::null()), submitter: None.into(), result: 0.into() };
    netpoll.interests.fetch_add(1, Relaxed);
    let publish = |waiter: &Waiter, _: &_| {
        request.waiter.set(waiter);
        // SAFETY: we wait for the completion, and our caller for us.
        unsafe { ring.start(fd, operation, Token::Transfer(&request).encode()) };
        true
    };
    entered.park(WaitReason::File, Limit::NONE, publish, |_| ());
    let result = request.result.get();
    Some(usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result)))
}

/// Keeps `machine`'s thread from ending before the request that it is about to submit.
///
/// # Safety
///
/// `token` must be that of a request which has not completed.
pub(super) unsafe fn adopt(token: u64, machine: &'static Machine) {
    // SAFETY: until then the request stays.
    unsafe {
        let Token::Transfer(request) = Token::decode(token) else { return };
        (*request).submitter.set(Some(machine));
    }
    machine.transfers.fetch_add(1, Relaxed);
}

/// # Safety
///
/// `request` must have completed just now, with `result`.
pub(super) unsafe fn complete(request: *const Request, result: i32, wake: &mut impl FnMut(Claim)) {
    // SAFETY: the request and its waiter stay until they are woken, which only we do.
    let (submitter, claim) = unsafe {
        (*request).result.set(result);
        ((*request).submitter.get(), (*(*request).waiter.get()).try_claim())
    };
    // Release pairs with the Acquire in `Machine::has_transfers`.
    if let Some(machine) = submitter.filter(|it| it.transfers.fetch_sub(1, Release) == 1) {
        machine.home.doorbell.unpark();
    }
    NETPOLL.get().into_iter().for_each(|netpoll| _ = netpoll.interests.fetch_sub(1, Relaxed));
    claim.into_iter().for_each(wake);
}
