//! The record of one goroutine: the G of G-M-P.

use std::cell::{Cell, OnceCell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::{fmt, io, iter};

use super::bubble::Member;
use super::flags::Flags;
use super::latency::Sample;
use super::locals::Locals;
use super::payload::Payload;
use super::run_queue::Pointer;
use super::status::Status;
use super::tie::Tie;
use super::{Place, Waiter};
use crate::stack::pool::{Pool, Slot};
use crate::stack::{SizeClass, Stack};
use crate::switch::{Entry, Fiber, Suspender};
use crate::sys::clock::SharedStamp;
use crate::sys::prefetch::prefetch;

/// Where records come from.
pub static RECORDS: Pool = Pool::new(size_of::<Goroutine>());

// With a page of stack and its page tables, this keeps a parked goroutine under 5,000 bytes.
const _: () = assert!(size_of::<Goroutine>() == 256);

/// What few goroutines have, kept out of the record.
#[derive(Default)]
pub struct Options {
    pub(super) member: Option<Member>,
    pub(super) name: Option<Arc<str>>,
    stack_class: Option<SizeClass>,
    /// Reserved at spawn, so that a size which the system cannot give is reported there.
    stack: Cell<Option<Stack>>,
    pub(super) pack_when_idle: bool,
}

impl Options {
    pub fn new(
        name: Option<Arc<str>>,
        stack_class: Option<SizeClass>,
        pack_when_idle: bool,
    ) -> Option<Box<Self>> {
        (name.is_some() || stack_class.is_some() || pack_when_idle).then(|| {
            Box::new(Self {
                member: None,
                name,
                stack_class,
                stack: Cell::new(None),
                pack_when_idle,
            })
        })
    }

    pub(super) fn reserve_stack(&self) -> io::Result<()> {
        self.stack.set(self.stack_class.map(Stack::new).transpose()?);
        Ok(())
    }
}

impl Drop for Options {
    fn drop(&mut self) {
        if let Some(unused) = self.stack.take() {
            unused.free();
        }
    }
}

/// The fields that spawning writes come first, so that a small goroutine waits in one cache line.
#[repr(C, align(256))]
pub struct Goroutine {
    pub id: u64,
    pub spawn_site: &'static Location<'static>,
    pub options: Option<Box<Options>>,
    /// `None` once the goroutine has started.
    entry: Cell<Option<Entry>>,
    /// Null, a waiting joiner, or one of the tags in `task`.
    pub join_state: AtomicPtr<Waiter>,
    /// When it last left its stack, or else was spawned.
    pub since: SharedStamp,
    pub status: Status,
    /// What it last waited for.
    pub wait_reason: Cell<Option<WaitReason>>,
    pub flags: Flags,
    /// The closure until the goroutine starts, and its result once it has finished. In between, the
    /// [`Sample`] of a timed wait for a turn at the front, and packed frames at the back.
    pub payload: Payload,
    started: UnsafeCell<MaybeUninit<Started>>,
}

/// What a goroutine gets when it first runs. The records that others use to wake it are here, and
/// not on its stack, so that a wake-up touches no stack page.
pub struct Started {
    pub fiber: UnsafeCell<Fiber>,
    /// Its own, or the segment that it has gone on to.
    pub stack: UnsafeCell<Stack>,
    pub suspender: Cell<Option<Suspender>>,
    pub waiter: Waiter,
    pub place: Place,
    /// Where it last waited.
    pub wait_site: Cell<&'static Location<'static>>,
    pub tie: Tie,
    /// Emptied by the goroutine itself, before it ends.
    pub locals: OnceCell<Box<Locals>>,
}

impl Started {
    /// The parts of its stack and its segments that hold the goroutine's frames and registers.
    /// They cannot be read while it has [`packed_frames`](Goroutine::packed_frames).
    ///
    /// # Safety
    ///
    /// The caller must have the right to run the goroutine, which must be off its stack.
    pub unsafe fn live_stack(&self) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: then nobody is changing either.
        let innermost = unsafe { (*self.fiber.get()).frames((*self.stack.get()).range()) };
        let outer = self.locals.get().into_iter().flat_map(|locals| locals.outer_stacks.frames());
        iter::once(innermost).chain(outer)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum WaitReason {
    Barrier,
    Condvar,
    Future,
    File,
    Join,
    Mutex,
    Once,
    Readable,
    Receive,
    RwLockRead,
    RwLockWrite,
    Scope,
    Semaphore,
    Select,
    Send,
    Sleep,
    WaitGroup,
    Writable,
}

/// Points at a record. Whoever holds one knows why the record is still alive.
#[derive(Clone, Copy)]
pub struct GoroutineRef(NonNull<Goroutine>);

impl Deref for GoroutineRef {
    type Target = Goroutine;

    #[inline(always)]
    fn deref(&self) -> &Goroutine {
        // SAFETY: a record lives until its goroutine has finished and its handle is gone. References
        // belong to the handle, to the running goroutine, or to whoever may run or wake it.
        unsafe { self.0.as_ref() }
    }
}

impl GoroutineRef {
    /// Makes a record in `slot`. The caller fills in the payload that `entry` expects.
    #[inline(always)]
    pub fn create(
        slot: Slot,
        id: u64,
        spawn_site: &'static Location<'static>,
        options: Option<Box<Options>>,
        entry: Entry,
    ) -> Self {
        let record = slot.address().cast::<Goroutine>();
        let pointer = record.as_ptr();
        // Field by field, to be sure that the uninitialised cache lines stay untouched.
        // SAFETY: the slot is ours, with a record's size and alignment.
        unsafe {
            (&raw mut (*pointer).id).write(id);
            (&raw mut (*pointer).spawn_site).write(spawn_site);
            (&raw mut (*pointer).options).write(options);
            (&raw mut (*pointer).entry).write(Cell::new(Some(entry)));
            (&raw mut (*pointer).join_state).write(AtomicPtr::new(ptr::null_mut()));
            (&raw mut (*pointer).wait_reason).write(Cell::new(None));
        }
        let goroutine = Self(record);
        // Onlookers may be reading these, whatever the slot held.
        goroutine.flags.clear();
        goroutine.since.set_to_now();
        goroutine.status.dismount(false);
        goroutine
    }

    /// # Safety
    ///
    /// This must be the last reference, and the goroutine must have vacated its status.
    #[inline]
    pub unsafe fn destroy(self) -> Slot {
        self.status.outwait_hold();
        // SAFETY: nobody else uses the record, and its memory came from a slot.
        unsafe {
            (*self.started.get()).assume_init_drop();
            (&raw mut (*self.0.as_ptr()).options).drop_in_place();
            Slot::from_address(self.0.cast())
        }
    }

    /// Gives the goroutine its stack, unless it has run before. Returns whether it is new. `prepare`
    /// gets the stack that was reserved for it, if any.
    ///
    /// # Safety
    ///
    /// The caller must have the right to run it.
    #[inline(always)]
    pub unsafe fn start_once(self, prepare: impl FnOnce(Option<Stack>) -> Stack) -> bool {
        let Some(entry) = self.entry.get() else { return false };
        self.entry.set(None);
        let reserved = self.options.as_ref().and_then(|options| options.stack.take());
        let stack = prepare(reserved);
        let started = Started {
            // SAFETY: the stack is this goroutine's alone until its fiber has finished.
            fiber: UnsafeCell::new(unsafe { Fiber::new(stack.range(), entry) }),
            stack: UnsafeCell::new(stack),
            suspender: Cell::new(None),
            waiter: Waiter::new(Some(self)),
            place: Place::default(),
            wait_site: Cell::new(self.spawn_site),
            tie: Tie::default(),
            locals: OnceCell::new(),
        };
        // SAFETY: nobody refers to this part of the record before the first run.
        unsafe { self.started.get().write(MaybeUninit::new(started)) };
        true
    }

    /// # Safety
    ///
    /// The goroutine must have started, and the result must not outlive the record.
    #[inline(always)]
    pub unsafe fn started<'a>(self) -> &'a Started {
        // SAFETY: `start_once` has filled it in.
        unsafe { (*self.started.get()).assume_init_ref() }
    }
}

impl Goroutine {
    /// For the running goroutine itself, or whoever has the right to run it.
    #[inline(always)]
    pub(super) fn try_started(&self) -> Option<&Started> {
        // SAFETY: `start_once` fills it in when it takes the entry.
        self.entry.get().is_none().then(|| unsafe { (*self.started.get()).assume_init_ref() })
    }

    /// Room that is unused while the goroutine is runnable.
    fn sample_place(&self) -> *mut Sample {
        if self.entry.get().is_some() { self.started.get().cast() } else { self.payload.room() }
    }

    /// # Safety
    ///
    /// The caller must have the right to run the goroutine, and that must have been timed.
    pub(super) unsafe fn sample(&self) -> Sample {
        // SAFETY: `Runnable::timed` wrote it, and the goroutine has not run since.
        unsafe { self.sample_place().read() }
    }

    /// Its part in a test, if it has one.
    #[inline(always)]
    pub(super) fn member(&self) -> Option<&Member> {
        self.options.as_ref()?.member.as_ref()
    }

    /// To compare with [`Machine::running_address`](super::machine::Machine::running_address).
    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    pub fn name(&self) -> Option<&Arc<str>> {
        self.options.as_ref()?.name.as_ref()
    }
}

impl fmt::Display for Goroutine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Description { id: self.id, name: self.name().cloned(), site: self.spawn_site }
            .fmt(formatter)
    }
}

/// How messages refer to a goroutine.
#[derive(Clone)]
pub struct Description {
    pub id: u64,
    pub name: Option<Arc<str>>,
    pub site: &'static Location<'static>,
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "goroutine {}", self.id)?;
        if let Some(name) = &self.name {
            // Quoted and escaped, so that a name cannot pass for more of the message.
            write!(formatter, " {name:?}")?;
        }
        write!(formatter, " (spawned at {})", self.site)
    }
}

/// The right to run a goroutine, once. There is at most one for each goroutine.
#[must_use = "dropping it would leave the goroutine asleep for ever"]
pub struct Runnable(NonNull<Goroutine>);

/// Set in a [`Runnable`]'s address if its wait for a turn is being timed.
pub(super) const TIMED: usize = 1;

// SAFETY: a goroutine's closure is `Send`, and only the holder of this touches its stack.
unsafe impl Send for Runnable {}

impl Runnable {
    /// # Safety
    ///
    /// The caller must have just created the goroutine, claimed its waiter, or seen it give way.
    #[inline(always)]
    pub unsafe fn new(goroutine: GoroutineRef) -> Self {
        Self(goroutine.0)
    }

    /// Has its wait for a turn timed.
    pub(super) fn timed(self, sample: Sample) -> Self {
        // SAFETY: the place is big enough, and belongs to whoever has the right to run it.
        unsafe { self.record().sample_place().write(sample) };
        Self(self.0.map_addr(|address| address | TIMED))
    }

    #[inline(always)]
    pub(super) fn has_any(&self, bits: usize) -> bool {
        self.0.addr().get() & bits != 0
    }

    /// # Safety
    ///
    /// The original must not be used again.
    #[inline(always)]
    pub(super) unsafe fn duplicate(&self) -> Self {
        Self(self.0)
    }

    #[inline(always)]
    pub(super) fn record(&self) -> GoroutineRef {
        // SAFETY: without the tag, this is a record's address.
        GoroutineRef(unsafe { NonNull::new_unchecked(self.0.as_ptr().map_addr(|it| it & !TIMED)) })
    }

    #[inline(always)]
    pub fn into_goroutine(self) -> GoroutineRef {
        self.record()
    }

    #[inline(always)]
    pub fn goroutine(&self) -> &Goroutine {
        // SAFETY: the record lives at least as long as the right to run it.
        unsafe { self.record().0.as_ref() }
    }

    pub fn prefetch_record(&self) {
        let record = self.record().0.addr().get();
        prefetch(record..record + size_of::<Goroutine>());
    }
}

impl Pointer for Runnable {
    #[inline(always)]
    fn into_raw(self) -> NonNull<()> {
        self.0.cast()
    }

    #[inline(always)]
    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }
}
