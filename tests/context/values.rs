//! Typed values.

use goro::context::Context;

use crate::fixtures::{AN_HOUR, Drops};
use crate::support::with_procs;

#[test]
fn the_newest_value_of_a_type_is_found_through_every_derivation() {
    with_procs(&[1], || {
        let older = Context::background().with_value(1u8).with_value("text");
        let newer = older.with_timeout(AN_HOUR).with_value(2u8).with_cancel().0.without_cancel();
        assert_eq!([older.value::<u8>(), newer.value()], [Some(&1), Some(&2)]);
        assert_eq!(newer.value(), Some(&"text"));
        assert_eq!(newer.value::<u16>(), None);
    });
}

#[test]
fn a_value_goes_with_the_last_context_that_has_it() {
    with_procs(&[1], || {
        let drops = Drops::default();
        let (root, _cancel_root) = Context::background().with_cancel();
        let parent = root.with_value(drops.token());
        let (child, _cancel) = parent.with_value(drops.token()).with_cancel();
        drop(parent);
        assert_eq!(drops.count(), 0);
        drop(child);
        assert_eq!(drops.count(), 2);
    });
}
