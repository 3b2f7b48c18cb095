//! Counts, savepoints, lasting locks, and what dropping releases.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lockmgr::{LockOptions, Mode, ReleaseError, Tag};

use crate::support::*;

on_every_arm!(
    a_lock_is_released_when_its_count_reaches_zero,
    savepoints_of_every_size_hand_up_or_release_only_their_own,
    a_savepoint_cannot_release_its_parents_lock,
    deep_savepoints_add_up_their_counts,
    lasting_locks_outlive_commit_and_abort,
    ending_a_guard_ends_the_owners_inside_it,
    a_panic_releases_the_transaction,
    dropping_a_handle_releases_everything,
    locks_can_be_released_in_any_order,
);

/// Fast-path, strong and row locks in turn, sorted.
fn mixed(numbers: impl Iterator<Item = u32>) -> Vec<(Tag, Mode)> {
    let lock = |n| [(relation(n), AS), (row(n), E), (relation(n), S)][n as usize % 3];
    let mut locks: Vec<_> = numbers.map(lock).collect();
    locks.sort();
    locks
}

fn a_lock_is_released_when_its_count_reaches_zero(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    let mut txn = handle.begin();
    for (tag, mode) in mixed(0..3) {
        txn.lock(tag, mode).unwrap();
        txn.lock(tag, mode).unwrap();
        txn.unlock(&tag, mode).unwrap();
        assert_eq!(held(&locks), [(tag, mode)]);
        txn.unlock(&tag, mode).unwrap();
        assert_eq!(held(&locks), []);
        assert_eq!(txn.unlock(&tag, mode), Err(ReleaseError::NotHeld));
    }
}

fn savepoints_of_every_size_hand_up_or_release_only_their_own(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    for size in [1, 14, 15, 16, 17, 64, 65, 300] {
        for commit in [false, true] {
            let (parents, childs) = (0..size, size / 2..size / 2 + size);
            let mut txn = handle.begin();
            mixed(parents.clone()).into_iter().for_each(|(tag, mode)| txn.lock(tag, mode).unwrap());
            let mut child = txn.begin();
            mixed(childs.clone())
                .into_iter()
                .for_each(|(tag, mode)| child.lock(tag, mode).unwrap());
            if commit {
                child.commit()
            } else {
                child.abort()
            }
            assert_eq!(held(&locks), mixed(0..if commit { childs.end } else { size }));

            // What is left after undoing the parent's own requests is what the child handed up.
            mixed(parents).iter().for_each(|(tag, mode)| txn.unlock(tag, *mode).unwrap());
            assert_eq!(held(&locks), mixed(childs.filter(|_| commit)));
            txn.commit();
            assert_eq!(held(&locks), []);
        }
    }
}

fn a_savepoint_cannot_release_its_parents_lock(options: LockOptions) {
    let mut handle = options.build().unwrap().handle();
    let mut txn = handle.begin();
    txn.lock(A, E).unwrap();
    let mut child = txn.begin();
    assert_eq!(child.unlock(&A, E), Err(ReleaseError::NotHeld));
    assert_eq!(child.downgrade(&A, E, S), Err(ReleaseError::NotHeld));
    child.lock(A, E).unwrap();
    child.unlock(&A, E).unwrap();
    assert!(child.holds(&A, E));
}

fn deep_savepoints_add_up_their_counts(options: LockOptions) {
    const DEPTH: usize = 5000;
    let mut handle = options.build().unwrap().handle();
    for _ in 0..DEPTH {
        handle.open_owner();
        handle.lock(A, RS).unwrap();
    }
    (1..DEPTH).for_each(|_| handle.commit_owner().unwrap());
    assert_eq!(std::iter::from_fn(|| handle.unlock(&A, RS).ok()).count(), DEPTH);
    assert_eq!(handle.commit_owner(), Ok(()));
    assert_eq!(handle.commit_owner(), Err(ReleaseError::NoTransaction));
}

fn lasting_locks_outlive_commit_and_abort(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    handle.lock(A, AS).unwrap();
    let mut txn = handle.begin();
    txn.lock(A, AS).unwrap();
    txn.lock(B, AE).unwrap();
    txn.request(B, AE).lasting().wait().unwrap();
    txn.lock(C, AS).unwrap();
    txn.abort();
    handle.begin().commit();
    assert_eq!(held(&locks), [(A, AS), (B, AE)]);

    let mut txn = handle.begin();
    txn.lock(B, AE).unwrap();
    txn.unlock_lasting(&A, AS).unwrap();
    txn.unlock_all_lasting();
    assert_eq!(held(&locks), [(B, AE)]);
    txn.commit();
    assert_eq!(held(&locks), []);
}

fn ending_a_guard_ends_the_owners_inside_it(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    let mut txn = handle.begin();
    let mut child = txn.begin();
    child.open_owner();
    child.lock(A, AS).unwrap();
    child.commit();
    assert_eq!((txn.depth(), held(&locks)), (1, vec![(A, AS)]));
    std::mem::forget(txn.begin());
    txn.lock(B, AS).unwrap();
    drop(txn);
    assert_eq!((handle.depth(), held(&locks)), (0, vec![]));
}

fn a_panic_releases_the_transaction(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut txn = handle.begin();
        txn.lock(A, AE).unwrap();
        let mut child = txn.begin();
        child.lock(B, AS).unwrap();
        panic!("in a savepoint");
    }));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"in a savepoint"));
    assert_eq!(held(&locks), []);
    assert_eq!(handle.lock(A, AE), Ok(()));
}

fn dropping_a_handle_releases_everything(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    for (tag, mode) in mixed(0..9) {
        handle.lock(tag, mode).unwrap();
        handle.open_owner();
    }
    assert_eq!(held(&locks).len(), 9);
    drop(handle);
    assert_eq!(held(&locks), []);
}

fn locks_can_be_released_in_any_order(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    let mut txn = handle.begin();
    let mut left = mixed(0..10_000);
    left.iter().for_each(|&(tag, mode)| txn.lock(tag, mode).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    while !left.is_empty() {
        rng.shuffle(&mut left);
        left.drain(left.len() / 2..).for_each(|(tag, mode)| txn.unlock(&tag, mode).unwrap());
        left.sort();
        assert_eq!(held(&locks), left);
    }
}
