//! The run queue at four slots: each item comes out once, with what was written to it.

use std::iter;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use crate::sched::run_queue::{self, Local, Pointer, Stealer};
use crate::sys::sync::Cell;
use crate::{check, spawn};

const SLOTS: usize = 4;

/// A number from 1 up, so that a doubled item fails an assertion and is not a double free.
struct Item(usize);

impl Pointer for Item {
    fn into_raw(self) -> NonNull<()> {
        NonNull::new(ptr::without_provenance_mut(self.0)).unwrap()
    }

    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.addr().get())
    }
}

/// What items stand for. Loom reports a use that is not ordered after the item was made.
struct Records(Vec<Cell<Option<u32>>>);

impl Records {
    fn make(&self, number: usize) -> Item {
        self.0[number - 1].set(Some(0));
        Item(number)
    }

    fn run(&self, item: Item) {
        let record = &self.0[item.0 - 1];
        record.set(Some(record.get().expect("it was made") + 1));
    }

    fn push(&self, queue: &mut Local<Item, SLOTS>, numbers: impl IntoIterator<Item = usize>) {
        for number in numbers {
            queue.push(self.make(number), |half| half.into_iter().for_each(|item| self.run(item)));
        }
    }

    fn drain(&self, queue: &mut Local<Item, SLOTS>) {
        iter::from_fn(|| queue.take_next().or_else(|| queue.pop())).for_each(|item| self.run(item));
    }
}

struct World {
    records: Records,
    victim: Stealer<Item, SLOTS>,
}

impl World {
    fn new(items: usize) -> (Rc<Self>, Local<Item, SLOTS>) {
        let (owner, victim) = run_queue::new();
        let records = Records((0..items).map(|_| Cell::new(None)).collect());
        (Rc::new(Self { records, victim }), owner)
    }

    fn steal(&self) {
        let (mut own, view) = run_queue::new();
        let count = self.victim.steal_into(&mut own);
        assert!(count <= SLOTS / 2);
        assert_eq!(view.len(), count);
        self.records.drain(&mut own);
    }

    fn assert_each_ran_once(&self) {
        assert!(self.victim.is_empty());
        let runs: Vec<_> = self.records.0.iter().map(Cell::get).collect();
        assert_eq!(runs, vec![Some(1); runs.len()]);
    }
}

#[test]
fn the_owner_pops_while_a_thief_steals() {
    check(2, || {
        let (world, mut owner) = World::new(3);
        let thief = spawn(&world, World::steal);
        world.records.push(&mut owner, 1..=3);
        world.records.drain(&mut owner);
        thief.join().unwrap();
        world.assert_each_ran_once();
    });
}

fn overflow_races_with_a_thief(preemptions: usize, queued: usize) {
    check(preemptions, move || {
        let (world, mut owner) = World::new(SLOTS + 2);
        world.records.push(&mut owner, 1..=queued);
        let thief = spawn(&world, World::steal);
        world.records.push(&mut owner, queued + 1..=SLOTS + 2);
        thief.join().unwrap();
        world.records.drain(&mut owner);
        world.assert_each_ran_once();
    });
}

#[test]
fn a_full_ring_overflows_and_reuses_slots_while_a_thief_steals() {
    overflow_races_with_a_thief(2, SLOTS);
}

#[test]
fn a_thief_never_sees_an_overflow_with_an_older_tail() {
    overflow_races_with_a_thief(1, 0);
}

#[test]
fn two_thieves_share_one_victim() {
    check(1, || {
        let (world, mut owner) = World::new(3);
        let thieves = [(); 2].map(|()| spawn(&world, World::steal));
        world.records.push(&mut owner, 1..=3);
        for thief in thieves {
            thief.join().unwrap();
        }
        world.records.drain(&mut owner);
        world.assert_each_ran_once();
    });
}

#[test]
fn a_thief_with_little_room_is_robbed_in_turn() {
    check(3, || {
        let (world, mut middle) = World::new(7);
        let (mut first, first_victim) = run_queue::new();
        world.records.push(&mut middle, 1..=3);
        let thief = spawn(&world, |world| (0..3).for_each(|_| world.steal()));
        world.records.push(&mut first, 4..=7);
        assert!(first_victim.steal_into(&mut middle) >= 1);
        thief.join().unwrap();
        world.records.drain(&mut first);
        world.records.drain(&mut middle);
        world.assert_each_ran_once();
    });
}

#[test]
fn run_next_goes_to_the_owner_or_the_thief() {
    check(4, || {
        let (world, mut owner) = World::new(2);
        let thief = spawn(&world, |world| {
            world.victim.steal_next().into_iter().for_each(|item| world.records.run(item));
        });
        for number in 1..=2 {
            if let Some(displaced) = owner.replace_next(world.records.make(number)) {
                world.records.run(displaced);
            }
        }
        world.records.drain(&mut owner);
        thief.join().unwrap();
        world.assert_each_ran_once();
    });
}

#[test]
fn a_thief_evicts_an_owner_that_takes_with_plain_stores() {
    for steals_next in [false, true] {
        check(2, move || {
            let (world, mut owner) = World::new(2);
            world.records.push(&mut owner, [1]);
            assert!(owner.replace_next(world.records.make(2)).is_none());
            // SAFETY: both fences are full ones here.
            unsafe { owner.let_gate() };
            let thief = spawn(&world, move |world| match steals_next {
                true => world.victim.steal_next().into_iter().for_each(|it| world.records.run(it)),
                false => world.steal(),
            });
            world.records.drain(&mut owner);
            thief.join().unwrap();
            world.assert_each_ran_once();
        });
    }
}
