//! The values that a context carries: a list that is shared with its ancestors, newest first.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::{iter, ptr};

type Value = dyn Any + Send + Sync;

#[derive(Clone, Default)]
pub struct Values(Option<Arc<Entry<Value>>>);

struct Entry<T: ?Sized> {
    older: Values,
    key: TypeId,
    /// Of the type that the key names, or a [`Borrowed`] one.
    value: T,
}

/// Stands for the newest value of another list.
struct Borrowed(Arc<Entry<Value>>);

impl Values {
    pub fn with<T: Any + Send + Sync>(&self, value: T) -> Self {
        self.clone().push(TypeId::of::<T>(), value)
    }

    fn push(self, key: TypeId, value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(Entry { older: self, key, value })))
    }

    fn entries(&self) -> impl Iterator<Item = &Arc<Entry<Value>>> {
        iter::successors(self.0.as_ref(), |entry| entry.older.0.as_ref())
    }

    fn find(&self, key: TypeId) -> Option<&Arc<Entry<Value>>> {
        self.entries().find(|entry| entry.key == key).map(Entry::original)
    }

    pub fn get<T: Any>(&self) -> Option<&T> {
        self.find(TypeId::of::<T>())?.value.downcast_ref()
    }

    /// Whether both are the very same list.
    pub fn is(&self, other: &Self) -> bool {
        let address = |values: &Self| values.0.as_ref().map(|entry| Arc::as_ptr(entry).addr());
        address(self) == address(other)
    }

    /// These values, and those of `fallback` whose type is not among them.
    pub fn or(&self, fallback: &Self) -> Self {
        let Some(newest) = &fallback.0 else { return self.clone() };
        if self.0.is_none() {
            return fallback.clone();
        }
        if self.entries().any(|entry| ptr::addr_eq(&**entry, &**newest)) {
            return self.clone();
        }
        fallback.entries().fold(self.clone(), |values, entry| match values.find(entry.key) {
            Some(_) => values,
            None => values.push(entry.key, Borrowed(Entry::original(entry).clone())),
        })
    }
}

impl Entry<Value> {
    fn original(entry: &Arc<Self>) -> &Arc<Self> {
        entry.value.downcast_ref::<Borrowed>().map_or(entry, |borrowed| &borrowed.0)
    }
}

/// Unlinks the entries that go with this one first, or a long list would overflow the stack.
impl<T: ?Sized> Drop for Entry<T> {
    fn drop(&mut self) {
        let mut next = self.older.0.take();
        while let Some(mut entry) = next {
            next = Arc::get_mut(&mut entry).and_then(|entry| entry.older.0.take());
        }
    }
}
