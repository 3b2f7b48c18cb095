//! The optional limit on locks.

use std::time::Duration;

use lockmgr::{Handle, LockError, LockOptions};

use crate::scene::Scene;
use crate::support::*;

on_every_arm!(
    the_limit_is_reported_at_once_whatever_the_deadline,
    every_handle_can_reach_the_whole_limit,
    waiters_count_and_repeats_do_not,
    a_downgrade_succeeds_at_the_limit,
);

/// How many more locks `handle` can take.
fn room(handle: &mut Handle) -> usize {
    let mut txn = handle.begin();
    (100..).take_while(|&number| txn.try_lock(relation(number), AS).is_ok()).count()
}

fn the_limit_is_reported_at_once_whatever_the_deadline(options: LockOptions) {
    let locks = options.locks_max(1).build().unwrap();
    let (mut t1, mut t2) = (locks.handle(), locks.handle());
    t1.lock(row(1), E).unwrap();
    for timeout in [Duration::ZERO, Duration::from_micros(1), Duration::MAX] {
        let answer = t2.request(row(2), E).wait_for(timeout);
        assert_eq!(answer, Err(LockError::LimitReached { limit: 1 }));
    }
}

fn every_handle_can_reach_the_whole_limit(options: LockOptions) {
    for limit in [0, 1, 64, 200] {
        let locks = options.clone().locks_max(limit).build().unwrap();
        let mut handles = vec![locks.handle(), locks.handle(), locks.handle()];
        while !handles.is_empty() {
            handles.iter_mut().for_each(|handle| assert_eq!(room(handle), limit));
            handles.pop();
        }
        assert_eq!(room(&mut locks.handle()), limit);
    }
}

fn waiters_count_and_repeats_do_not(options: LockOptions) {
    let (mut scene, [holder, waiter, other]) = Scene::new(options.locks_max(2));
    scene.gets(holder, A, AE);
    scene.waits(waiter, A, AS);
    scene.gets(holder, A, AE);
    assert_eq!(room(scene.handle(other)), 0);
    scene.cancel(waiter);
    assert_eq!(room(scene.handle(other)), 1);
}

fn a_downgrade_succeeds_at_the_limit(options: LockOptions) {
    let locks = options.locks_max(1).build().unwrap();
    let mut handle = locks.handle();
    handle.lock(A, AE).unwrap();
    handle.downgrade(&A, AE, S).unwrap();
    assert_eq!((held(&locks), room(&mut handle)), (vec![(A, S)], 0));
    handle.unlock(&A, S).unwrap();
    assert_eq!(room(&mut locks.handle()), 1);
}
