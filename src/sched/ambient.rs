//! The context that applies to everything a goroutine or plain thread does, whatever its type.

use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::locals::Locals;

pub type Ambient = Arc<dyn Any + Send + Sync>;

thread_local! {
    /// Empty again whenever a thread ends. Without a destructor it can be read at any time, and
    /// reading it registers nothing.
    static OF_THREAD: ManuallyDrop<AmbientSlot> =
        const { ManuallyDrop::new(AmbientSlot(Cell::new(None))) };
}

#[derive(Default)]
pub struct AmbientSlot(Cell<Option<Ambient>>);

impl AmbientSlot {
    #[inline]
    fn get(&self) -> Option<Ambient> {
        let ambient = self.0.take()?;
        self.0.set(Some(ambient.clone()));
        Some(ambient)
    }
}

/// The caller's ambient context. Not inlined, as [`Locals::current`].
#[inline(never)]
pub fn ambient() -> Option<Ambient> {
    match Locals::of_goroutine() {
        Some(locals) => locals.get()?.ambient.get(),
        None => OF_THREAD.with(|slot| slot.get()),
    }
}

#[inline(never)]
fn replace(ambient: Option<Ambient>) -> Option<Ambient> {
    match Locals::of_goroutine() {
        Some(locals) if ambient.is_none() => locals.get()?.ambient.0.take(),
        Some(locals) => locals.get_or_init(Box::default).ambient.0.replace(ambient),
        None => OF_THREAD.with(|slot| slot.0.replace(ambient)),
    }
}

/// Runs `body` with another ambient context.
#[inline]
pub fn with_ambient<T>(ambient: Option<Ambient>, body: impl FnOnce() -> T) -> T {
    struct Restore(Option<Ambient>);
    impl Drop for Restore {
        fn drop(&mut self) {
            replace(self.0.take());
        }
    }
    let _restore = Restore(replace(ambient));
    body()
}
