//! Weak locks stay with their handle, and strong requests still see them.

use std::time::Duration;

use lockmgr::{LockError, LockManager, LockMode, LockOptions, Mode};

use crate::scene::Scene;
use crate::support::*;

on_every_arm!(
    only_weak_locks_on_hot_tags_take_the_fast_path,
    a_strong_request_sees_every_weak_lock,
    a_strong_request_that_fails_opens_the_fast_path_again,
);

fn only_weak_locks_on_hot_tags_take_the_fast_path(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    for tag in [A, row(1)] {
        for &mode in Mode::ALL {
            let mut txn = handle.begin();
            txn.lock(tag, mode).unwrap();
            let is_fast = locks.snapshot().locks()[0].is_fast_path();
            assert_eq!(is_fast, tag == A && [AS, RS, RE].contains(&mode));
            assert_eq!(fast_path_is_open(&locks, A), tag != A || mode < S);
        }
    }
}

fn a_strong_request_sees_every_weak_lock(options: LockOptions) {
    let locks = options.build().unwrap();
    let [mut reader, mut writer, mut strong] = [(); 3].map(|()| locks.handle());
    let tags = || (0..3000).map(relation);
    for tag in tags() {
        reader.lock(tag, AS).unwrap();
        writer.lock(tag, RE).unwrap();
        writer.lock(tag, RS).unwrap();
    }
    assert!(tags().all(|tag| strong.try_lock(tag, S) == Err(LockError::WouldBlock)));
    drop(writer);
    assert!(tags().all(|tag| strong.try_lock(tag, E) == Ok(())));
    assert!(tags().all(|tag| strong.try_lock(tag, AE) == Err(LockError::WouldBlock)));
    drop(reader);
    assert!(tags().all(|tag| strong.try_lock(tag, AE) == Ok(())));
}

fn a_strong_request_that_fails_opens_the_fast_path_again(options: LockOptions) {
    let (mut scene, [weak, strong]) = Scene::new(options.locks_max(5));
    let check = |scene: &Scene| assert!(fast_path_is_open(&scene.locks, A));
    scene.gets(weak, A, AS);

    assert_eq!(scene.handle(strong).try_lock(A, AE), Err(LockError::WouldBlock));
    check(&scene);

    let late = scene.handle(strong).request(A, AE).wait_for(Duration::from_millis(1));
    assert!(matches!(late, Err(LockError::TimedOut { .. })), "{late:?}");
    check(&scene);

    scene.waits(strong, A, AE);
    assert!(!fast_path_is_open(&scene.locks, A));
    scene.cancel(strong);
    check(&scene);

    scene.gets(strong, row(0), E);
    scene.waits(weak, row(0), E);
    scene.deadlocks(strong, A, AE);
    check(&scene);

    scene.gets(strong, row(1), E);
    scene.gets(strong, row(2), E);
    assert_eq!(scene.handle(strong).lock(A, AE), Err(LockError::LimitReached { limit: 5 }));
    assert_eq!(scene.end(strong), [weak]);
    check(&scene);
}

#[test]
fn the_default_fast_path_holds_any_number_of_locks() {
    let locks = LockManager::new();
    let mut handle = locks.handle();
    (0..100_000).for_each(|number| handle.lock(relation(number), AS).unwrap());
    assert_eq!(locks.snapshot().locks().iter().filter(|lock| lock.is_fast_path()).count(), 100_000);
}
