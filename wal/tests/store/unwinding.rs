//! Commits beside a panic that has nothing to do with them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pagecache::BODY_BYTES;
use pagecache::fs::Survivors;

use crate::support::*;

/// Runs `cleanup` in a destructor, while the thread unwinds from a panic.
fn while_unwinding(cleanup: impl FnOnce()) {
    struct OnDrop<F: FnOnce()>(Option<F>);
    impl<F: FnOnce()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            self.0.take().unwrap()();
        }
    }
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let _cleanup = OnDrop(Some(cleanup));
        resume_unwind(Box::new(()));
    }));
    assert!(outcome.is_err());
}

#[test]
fn a_commit_in_a_destructor_stands() {
    let (disk, store, file) = new_store(3);
    let number = |number: i64| number.to_le_bytes();
    let mut begun_before = store.change();
    let held = begun_before.latch(&file, page(2)).unwrap();
    begun_before.write(held, BODY_BYTES - 8, &number(9));
    begun_before.commit_step().unwrap();
    while_unwinding(|| {
        _ = add(&store, &file, &[(0, 1), (1, 1)]);
        let mut change = store.change();
        if let Some(held) = change.latch_now(&file, file.locate(page(1))) {
            change.write(held, BODY_BYTES - 8, &number(2));
            _ = change.commit();
        }
        begun_before.write(held, BODY_BYTES - 8, &number(3));
        _ = begun_before.commit();
    });
    assert!(store.is_writable());
    let (_store, file) = open(&reboot(&disk, Survivors::none()));
    assert_eq!([0, 1, 2].map(|number| get(&file, number)), [1, 2, 3]);
}

#[test]
fn a_handler_that_panics_in_a_destructor_still_poisons() {
    let (_disk, store, file) = new_store(1);
    while_unwinding(|| _ = catch_unwind(AssertUnwindSafe(|| stir(&store, &file, 0, Stir::PANIC))));
    assert!(!store.is_writable());
}
