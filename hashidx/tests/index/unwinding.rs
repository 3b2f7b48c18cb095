//! Commits beside a panic that has nothing to do with them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hashidx::Batch;

use crate::support::{Model, Setup, fill, key, value};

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
fn commits_in_a_destructor_stand() {
    let (setup, mut failures) = (Setup::tuned(), 0);
    let index = setup.create();
    fill(&index, 0..10, 100);
    while_unwinding(|| {
        failures += usize::from(index.remove(&key(0)).is_err());
        // Enough to split buckets.
        failures += (10..500).filter(|&n| index.insert(&key(n), &value(n, 100)).is_err()).count();
    });
    assert_eq!(failures, 0);
    setup.assert_holds(&index, &Model::numbered(1..500, 100));
}

#[test]
fn a_panic_in_the_closure_of_a_commit_that_lengthened_a_chain_harms_nothing() {
    let setup = Setup::tuned();
    let (index, mut batch) = (setup.create(), Batch::new());
    (0..10).for_each(|number| _ = batch.insert(&key(number), &[0; 2000]));
    let commit = || {
        let panic = |_: &mut _| resume_unwind(Box::new(()));
        hashidx::commit_together(index.store().change(), &[(&index, &batch)], panic)
    };
    assert!(catch_unwind(AssertUnwindSafe(commit)).is_err());
    setup.assert_holds(&index, &Model::default());
}
