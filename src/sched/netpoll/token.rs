//! What the kernel is given to hand back: an address, with its meaning in the low bits.
//!
//! None needs a generation. Rings and watch records are never freed, and a record is reused only
//! after its last poll has completed. A stale edge may still reach it, which costs a needless try.

use std::ptr;

use super::transfer::Request;
use super::watch::Record;
use crate::poll::{Direction, Ring};

const TAG: u64 = 0b111;
const _: () = assert!(align_of::<Ring>() > TAG as usize && align_of::<Record>() > TAG as usize);
const _: () = assert!(align_of::<Request>() > TAG as usize);

#[derive(Clone, Copy)]
pub enum Token {
    /// The ring has completions.
    Ring(&'static Ring),
    /// From epoll: a descriptor has become ready.
    Edge(&'static Record),
    /// From a ring: the same.
    Poll(&'static Record, Direction),
    Transfer(*const Request),
}

impl Token {
    #[inline]
    pub fn encode(self) -> u64 {
        let (address, tag) = match self {
            Self::Ring(ring) => (ptr::from_ref(ring).expose_provenance(), 0),
            Self::Edge(record) => (ptr::from_ref(record).expose_provenance(), 1),
            Self::Poll(record, to) => (ptr::from_ref(record).expose_provenance(), 2 + to as u64),
            Self::Transfer(request) => (request.expose_provenance(), 4),
        };
        address as u64 | tag
    }

    /// # Safety
    ///
    /// `bits` must come from [`encode`](Self::encode).
    #[inline]
    pub unsafe fn decode(bits: u64) -> Self {
        let address = ptr::with_exposed_provenance::<()>((bits & !TAG) as usize);
        // SAFETY: it was a static reference of the type that the tag names.
        unsafe {
            match bits & TAG {
                0 => Self::Ring(&*address.cast()),
                1 => Self::Edge(&*address.cast()),
                2 => Self::Poll(&*address.cast(), Direction::Read),
                3 => Self::Poll(&*address.cast(), Direction::Write),
                _ => Self::Transfer(address.cast()),
            }
        }
    }
}
