//! What few goroutines have of their own, such as the values of their goroutine-locals. A plain
//! thread has those values too.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use super::ambient::AmbientSlot;
use super::machine::Machine;
use super::segments::OuterStacks;

thread_local! {
    static OF_THREAD: OfThread = OfThread(Locals::default());
    /// The same table while its values are being dropped, when the above is out of reach.
    static OF_ENDING_THREAD: Cell<Option<NonNull<Locals>>> = const { Cell::new(None) };
}

struct OfThread(Locals);

#[derive(Default)]
pub struct Locals {
    /// In order of first use. A goroutine has few, so a search beats a map.
    values: RefCell<Vec<Local>>,
    pub(super) ambient: AmbientSlot,
    pub(super) outer_stacks: OuterStacks,
}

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
    /// The caller's table, which stays until the caller ends. `None` once a thread's is gone.
    ///
    /// Not inlined, or the thread-local's address could tie a goroutine to its thread.
    #[inline(never)]
    pub fn current() -> Option<NonNull<Self>> {
        match Self::of_goroutine() {
            Some(locals) => Some(locals.get_or_init(Box::default).as_ref().into()),
            None => OF_THREAD.try_with(|own| (&own.0).into()).ok().or(OF_ENDING_THREAD.get()),
        }
    }

    /// Where the calling goroutine keeps its own, if the caller is a goroutine.
    #[inline]
    pub(super) fn of_goroutine<'a>() -> Option<&'a OnceCell<Box<Self>>> {
        let goroutine = Machine::current()?.running.get()?;
        // SAFETY: it is running, so it has started. The result cannot leave it, not being `Sync`.
        Some(&unsafe { goroutine.started() }.locals)
    }

    /// A value that is found stays where it is until [`drop_values`](Self::drop_values).
    pub fn get(&self, key: usize) -> Lookup {
        match self.values.borrow().iter().find(|local| local.key == key).map(|local| &local.value) {
            Some(Some(value)) => Lookup::Found(NonNull::from(&**value)),
            Some(None) => Lookup::Dropped,
            None => Lookup::Missing,
        }
    }

    pub fn insert(&self, key: usize, value: Rc<dyn Any>) {
        self.values.borrow_mut().push(Local { key, value: Some(value) });
    }

    /// Drops the values, the newest first. A destructor may use those that are left, or make more.
    pub fn drop_values(&self) {
        let newest =
            || self.values.borrow_mut().iter_mut().rev().find_map(|local| local.value.take());
        std::iter::from_fn(newest).for_each(drop);
    }

    /// Drops the calling goroutine's values, and lets it make new ones.
    ///
    /// # Safety
    ///
    /// None of them may be borrowed.
    #[inline]
    pub(super) unsafe fn start_afresh() {
        let locals = Self::of_goroutine().and_then(OnceCell::get);
        if let Some(locals) = locals.filter(|locals| !locals.values.borrow().is_empty()) {
            locals.drop_values();
            locals.values.borrow_mut().clear();
        }
    }

    pub fn has_values(&self) -> bool {
        self.values.borrow().iter().any(|local| local.value.is_some())
    }
}

impl Drop for OfThread {
    fn drop(&mut self) {
        OF_ENDING_THREAD.set(Some((&self.0).into()));
        self.0.drop_values();
        OF_ENDING_THREAD.set(None);
    }
}
