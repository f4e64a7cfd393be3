//! Packing: whoever wakes, reads or resumes a goroutine never meets the packer on its stack.
//!
//! The steps are those of `src/sched/rest`, on the real status, flags and waiter.

use std::rc::Rc;

use crate::sched::Waiter;
use crate::sched::flags::{Flag, Flags};
use crate::sched::status::{Phase, Status};
use crate::sys::sync::{Cell, heavy_fence};
use crate::{check, spawn};

/// Loom reports two uses of a cell that are not ordered, unless both only read.
struct Record {
    status: Status,
    flags: Flags,
    waiter: Waiter,
    /// `None` while packed.
    stack: Cell<Option<u32>>,
    copy: Cell<Option<u32>>,
}

impl Record {
    fn parked() -> Rc<Self> {
        let record = Self {
            status: Status::default(),
            flags: Flags::default(),
            waiter: Waiter::new(Some(())),
            stack: Cell::new(Some(0)),
            copy: Cell::new(None),
        };
        record.flags.set(Flag::Packable, true);
        record.park();
        Rc::new(record)
    }

    fn park(&self) {
        self.waiter.prepare(false);
        self.status.dismount(true);
    }

    fn wake(&self) {
        self.waiter.try_claim().unwrap().wake();
    }

    fn frames(&self) -> u32 {
        if self.flags.has(Flag::Packed) { &self.copy } else { &self.stack }.get().unwrap()
    }

    /// What a machine does with a goroutine that it has picked, the check of its tie included.
    fn take_turn(&self) {
        assert!(self.status.wait());
        self.status.outwait_hold();
        let seen = self.frames();
        self.status.mount();
        if self.flags.has(Flag::Resting) {
            self.flags.set(Flag::Resting, false);
            if self.flags.has(Flag::Packed) {
                self.flags.set(Flag::Packed, false);
                self.stack.set(self.copy.replace(None));
            }
        }
        assert_eq!(self.stack.replace(Some(seen + 1)), Some(seen));
    }

    fn while_held(&self, visit: impl FnOnce()) {
        self.status.hold();
        heavy_fence();
        if self.status.phase() == Some(Phase::Parked) {
            visit();
        }
        self.status.let_go();
    }

    fn put_to_rest(&self) {
        self.while_held(|| {
            let is_willing = self.flags.has(Flag::Packable) && !self.flags.has(Flag::Packed);
            if is_willing && !self.waiter.is_claimed() {
                self.copy.set(self.stack.replace(None));
                self.flags.set(Flag::Packed, true);
            }
            self.flags.set(Flag::Resting, true);
        });
    }
}

#[test]
fn a_goroutine_that_one_thread_wakes_and_another_picks_keeps_its_frames() {
    check(2, || {
        let record = Record::parked();
        let packer = spawn(&record, |record| {
            record.put_to_rest();
            // A dump.
            record.while_held(|| _ = record.frames());
        });
        spawn(&record, Record::wake).join().unwrap();
        record.take_turn();
        record.park();
        packer.join().unwrap();
        assert_eq!(record.frames(), 1);
    });
}

#[test]
fn a_stack_is_not_packed_during_a_loan() {
    check(2, || {
        let record = Record::parked();
        let packer = spawn(&record, Record::put_to_rest);
        record.wake();
        record.take_turn();
        record.flags.set(Flag::Packable, false);
        record.park();
        // The borrower.
        record.stack.set(record.stack.get().map(|value| value + 10));
        record.wake();
        record.take_turn();
        record.flags.set(Flag::Packable, true);
        record.park();
        packer.join().unwrap();
        assert_eq!(record.frames(), 12);
    });
}
