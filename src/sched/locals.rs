//! The values of one goroutine's, or one plain thread's, goroutine-locals.

use std::any::Any;
use std::cell::RefCell;
use std::ptr::NonNull;
use std::rc::Rc;

use super::machine::Machine;

thread_local! {
    static OF_THREAD: Locals = Locals::default();
}

/// In order of first use. A goroutine has few, so a search beats a map.
#[derive(Default)]
pub struct Locals(RefCell<Vec<Local>>);

struct Local {
    key: usize,
    /// `None` once it has been dropped. An `Rc`, since moving a `Box` would invalidate borrows.
    value: Option<Rc<dyn Any>>,
}

pub enum Lookup {
    Found(NonNull<dyn Any>),
    Missing,
    Dropped,
}

impl Locals {
    /// The caller's table, which stays until the caller ends. `None` while a thread is ending.
    ///
    /// Not inlined, or the thread-local's address could tie a goroutine to its thread.
    #[inline(never)]
    pub fn current() -> Option<NonNull<Self>> {
        let Some(goroutine) = Machine::current().and_then(|machine| machine.running.get()) else {
            return OF_THREAD.try_with(|locals| locals.into()).ok();
        };
        // SAFETY: it is running, so it has started.
        Some(unsafe { goroutine.started() }.locals.get_or_init(Box::default).as_ref().into())
    }

    /// A value that is found stays where it is until [`drop_values`](Self::drop_values).
    pub fn get(&self, key: usize) -> Lookup {
        match self.0.borrow().iter().find(|local| local.key == key).map(|local| &local.value) {
            Some(Some(value)) => Lookup::Found(NonNull::from(&**value)),
            Some(None) => Lookup::Dropped,
            None => Lookup::Missing,
        }
    }

    pub fn insert(&self, key: usize, value: Rc<dyn Any>) {
        self.0.borrow_mut().push(Local { key, value: Some(value) });
    }

    /// Drops the values, the newest first. A destructor may use those that are left, or make more.
    pub fn drop_values(&self) {
        let newest = || self.0.borrow_mut().iter_mut().rev().find_map(|local| local.value.take());
        std::iter::from_fn(newest).for_each(drop);
    }

    pub fn has_values(&self) -> bool {
        self.0.borrow().iter().any(|local| local.value.is_some())
    }
}

impl Drop for Locals {
    fn drop(&mut self) {
        self.drop_values();
    }
}
