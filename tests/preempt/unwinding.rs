//! A goroutine that waits in a destructor while it unwinds keeps its panic to itself.

use std::sync::Mutex;
use std::{panic, thread};

use goro::go;

use crate::load::{Hogs, SHORT_SLICE, compute_for, spawn_many, start_with_slice};
use crate::support::on_each_procs;

struct WaitsOnDrop(fn());

impl Drop for WaitsOnDrop {
    fn drop(&mut self) {
        assert!(thread::panicking());
        self.0();
        assert!(thread::panicking());
    }
}

#[test]
fn bystanders_see_no_panic_and_no_poison() {
    const WAITS: [fn(); 6] = [
        goro::yield_now,
        || goro::sleep(SHORT_SLICE),
        || thread::sleep(5 * SHORT_SLICE),
        || goro::blocking(|| thread::sleep(SHORT_SLICE)),
        || compute_for(5 * SHORT_SLICE),
        || assert!(!go!(thread::panicking).join().unwrap()),
    ];
    on_each_procs(|| {
        start_with_slice(SHORT_SLICE);
        let bystanders = Hogs::start(3, |_, _| {
            assert!(!thread::panicking());
            // A guard that is dropped on a thread that has begun to panic poisons its lock.
            let own = Mutex::new(());
            let guard = own.lock().unwrap();
            goro::yield_now();
            drop(guard);
            assert!(!own.is_poisoned());
        });
        bystanders.await_rounds(1);
        let unwinders = spawn_many(60, |number| {
            let _waits = WaitsOnDrop(WAITS[number % WAITS.len()]);
            panic::resume_unwind(Box::new(number));
        });
        for (number, unwinder) in unwinders.into_iter().enumerate() {
            assert_eq!(unwinder.join().unwrap_err().downcast_ref(), Some(&number));
        }
        bystanders.await_rounds(1);
        bystanders.finish();
    });
}
