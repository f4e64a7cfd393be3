//! Holding a goroutine: an onlooker never meets its next turn, or its end.

use std::rc::Rc;

use crate::sched::status::{Phase, Status};
use crate::sys::sync::{Cell, heavy_fence};
use crate::{check, spawn};

/// Loom reports two uses of a cell that are not ordered.
#[derive(Default)]
struct Record {
    status: Status,
    name: Cell<u32>,
    stack: Cell<u32>,
}

impl Record {
    fn create(&self, name: u32) {
        self.name.set(name);
        self.status.dismount(false);
    }

    fn take_turn(&self) {
        assert!(self.status.wait());
        self.status.mount();
        self.stack.set(self.stack.get() + 1);
    }

    fn destroy(&self) {
        assert!(self.status.wait());
        self.status.outwait_hold();
        self.name.set(0);
    }

    fn inspect(&self) {
        self.status.hold();
        heavy_fence();
        if let Some(phase) = self.status.phase() {
            assert_ne!(self.name.get(), 0);
            if phase != Phase::OnStack {
                self.stack.set(self.stack.get());
            }
        }
        self.status.let_go();
    }
}

#[test]
fn an_onlooker_has_a_suspended_stack_to_itself_across_a_records_lives() {
    check(3, || {
        let record = Rc::new(Record::default());
        let onlooker = spawn(&record, Record::inspect);
        record.create(1);
        record.take_turn();
        record.status.dismount(true);
        record.take_turn();
        record.status.vacate();
        record.destroy();
        record.create(2);
        record.take_turn();
        onlooker.join().unwrap();
        assert_eq!(record.stack.get(), 3);
    });
}

#[test]
fn a_joiner_frees_no_record_that_is_held() {
    check(3, || {
        let record = Rc::new(Record::default());
        record.create(1);
        record.take_turn();
        let others = [spawn(&record, Record::inspect), spawn(&record, Record::destroy)];
        record.status.vacate();
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(record.name.get(), 0);
    });
}
