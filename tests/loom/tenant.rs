//! A spin lock that is let to a tenant still has one holder at a time.

use std::rc::Rc;

use crate::base::spin::{SpinGuard, SpinLock, Tenant};
use crate::{check, spawn};

/// Adds one as `tenant`, and has the lock let to it if it was not.
fn add_as(lock: &SpinLock<u32>, tenant: &'static Tenant) {
    // SAFETY: each thread has a tenant of its own, and holds one lock at a time.
    let mut guard: SpinGuard<'_, u32> =
        unsafe { lock.enter_as(tenant).unwrap_or_else(|| lock.lock().let_to(tenant)) };
    *guard += 1;
}

fn tenant() -> &'static Tenant {
    Box::leak(Box::default())
}

#[test]
fn a_tenant_is_out_before_its_evictor_is_in() {
    check(3, || {
        let (lock, tenant) = (Rc::new(SpinLock::new(0)), tenant());
        add_as(&lock, tenant);
        let evictor = spawn(&lock, |lock| *lock.lock() += 1);
        add_as(&lock, tenant);
        add_as(&lock, tenant);
        evictor.join().unwrap();
        assert_eq!(*lock.lock(), 4);
    });
}

#[test]
fn tenants_evict_each_other() {
    check(2, || {
        let (lock, tenants) = (Rc::new(SpinLock::new(0)), [tenant(), tenant()]);
        let other = spawn(&lock, move |lock| add_as(lock, tenants[1]));
        (0..2).for_each(|_| add_as(&lock, tenants[0]));
        other.join().unwrap();
        assert_eq!(*lock.lock(), 3);
    });
}

#[test]
fn a_tenant_that_has_moved_on_to_another_lock_has_left_the_first() {
    check(3, || {
        let (locks, tenant) = (Rc::new([SpinLock::new(0), SpinLock::new(0)]), tenant());
        locks.iter().for_each(|lock| add_as(lock, tenant));
        let evictor = spawn(&locks, |locks| *locks[0].lock() += 1);
        locks.iter().for_each(|lock| add_as(lock, tenant));
        evictor.join().unwrap();
        assert_eq!(*locks[0].lock(), 3);
    });
}
