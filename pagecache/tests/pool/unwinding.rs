//! A panic poisons the pool only if it interrupts a change.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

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

#[test]
fn a_pool_dropped_by_an_unrelated_panic_keeps_its_finished_changes() {
    let disk = pagecache::fs::SimDisk::new(0);
    let open = |access| {
        let pool = options(&disk, 4).build().unwrap();
        pool.open_file(FILE, PATH, access).map(|()| pool).unwrap()
    };
    let pool = open(pagecache::fs::Access::CreateNew);
    pool.extend(FILE, 1).unwrap();
    put(&pool, page(0), 7).unwrap();
    let panics = move || {
        let _owned = pool;
        std::panic::resume_unwind(Box::new(()));
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
    assert_eq!(get(&open(pagecache::fs::Access::Read), page(0)).unwrap(), 7);
}
