//! A panic poisons the pool only if it interrupts a change.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::support::{Rig, page};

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
fn a_change_made_while_unwinding_stands() {
    let rig = Rig::new(4, 4);
    let mut latched_before = rig.write(page(2)).unwrap();
    while_unwinding(|| rig.put(1, 99));
    while_unwinding(move || latched_before.body_mut()[100] = 7);
    assert_eq!((rig.poison_cause(), rig.get(1)), (None, 99));
    assert_eq!(rig.read(page(2)).unwrap()[100], 7);
}

#[test]
fn a_destructor_cannot_vouch_for_a_change_that_the_panic_interrupted() {
    let rig = Rig::new(4, 4);
    let mut guard = rig.write(page(1)).unwrap();
    guard.body_mut()[100] = 1;
    while_unwinding(move || guard.body_mut()[101] = 2);
    assert!(rig.is_poisoned());
}
