//! Telling whether a thread owns the lock of stdout or stderr.
//!
//! The lock is re-entrant, so it records its owner's [`ThreadId`](std::thread::ThreadId), at an
//! offset that std does not promise. Until that has been found, every word near the start of the
//! lock counts, which can only add false alarms.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::{array, io, mem};

use crate::sys::tls::{holds, peek};

const WORD: usize = size_of::<usize>();
const SEARCHED_WORDS: usize = u8::BITS as usize;

static LOCKS: LazyLock<[Lock; 2]> = LazyLock::new(|| {
    // SAFETY: each handle is a reference to its lock, and any bits make a `usize`.
    unsafe {
        [
            mem::transmute::<io::Stdout, usize>(io::stdout()),
            mem::transmute::<io::Stderr, usize>(io::stderr()),
        ]
    }
    .map(Lock::at)
});

struct Lock {
    address: usize,
    /// One bit for each word that can be read.
    readable: u8,
    /// One bit for each word that may be the owner. Relaxed: any value that it has had is safe.
    candidates: AtomicU8,
}

impl Lock {
    fn at(address: usize) -> Self {
        let is_readable = |word: &usize| holds(address + word * WORD, 0).is_some();
        let readable =
            (0..SEARCHED_WORDS).filter(is_readable).fold(0, |bits, word| bits | 1 << word);
        Self { address, readable, candidates: AtomicU8::new(readable) }
    }

    /// The candidates that hold `number`.
    fn words_holding(&self, number: ThreadNumber) -> u8 {
        let (mut unread, mut holding) = (self.candidates.load(Relaxed), 0);
        while unread != 0 {
            let word = unread.trailing_zeros() as usize;
            unread &= unread - 1;
            // SAFETY: the word is in a static, and was readable.
            holding |= u8::from(unsafe { peek(self.address + word * WORD) } == number.0) << word;
        }
        holding
    }

    fn find_owner_field<Guard>(&self, _held: Guard) {
        let holding = self.words_holding(ThreadNumber::of(&thread::current()));
        if holding != 0 {
            self.candidates.store(holding, Relaxed);
        }
    }
}

/// Takes each lock once. The program may hold one for ever, so run this on a thread of its own.
pub fn find_owner_fields() {
    let [stdout, stderr] = &*LOCKS;
    stderr.find_owner_field(io::stderr().lock());
    stdout.find_owner_field(io::stdout().lock());
}

/// The first words of both locks. Among them is how often the owner has taken each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LockImages([[usize; SEARCHED_WORDS]; 2]);

impl LockImages {
    /// A lock that `owner` does not hold is left blank, as other threads change it all the time.
    pub fn take(owner: ThreadNumber) -> Self {
        Self(LOCKS.each_ref().map(|lock| {
            let words = if lock.words_holding(owner) == 0 { 0 } else { lock.readable };
            // SAFETY: the word is in a static, and was readable.
            let read = |word| unsafe { peek(lock.address + word * WORD) };
            array::from_fn(|word| if words >> word & 1 == 1 { read(word) } else { 0 })
        }))
    }
}

#[derive(Clone, Copy)]
pub struct ThreadNumber(usize);

impl ThreadNumber {
    pub fn of(thread: &Thread) -> Self {
        // SAFETY: an id is an integer, and any bits make a `usize`.
        Self(unsafe { mem::transmute::<thread::ThreadId, usize>(thread.id()) })
    }

    pub fn owns_standard_stream(self) -> bool {
        LOCKS.iter().any(|lock| lock.words_holding(self) != 0)
    }
}
