//! Fairness, leaving a queue, futures, and what a snapshot shows.

use std::sync::Arc;
use std::task::{Poll, Wake};
use std::time::Duration;

use lockmgr::{CancelToken, LockError, LockManager, LockOptions, ReleaseError};

use crate::scene::{Flag, Scene, poll, queued};
use crate::support::*;

on_every_arm!(
    a_stream_of_readers_cannot_starve_a_writer,
    a_request_passes_waiters_that_it_does_not_conflict_with,
    many_who_cut_in_at_one_place_keep_their_order,
    a_cancelled_waiter_lets_in_those_behind_it,
    a_victim_strands_nobody,
    a_dropped_future_lets_in_those_behind_it,
    a_future_dropped_after_its_grant_releases_the_lock,
    a_leaked_future_is_withdrawn_by_the_next_call,
    a_future_wakes_the_waker_of_its_latest_poll,
    a_waker_may_call_the_manager,
    a_token_cancelled_beforehand_refuses_even_a_free_lock,
    a_downgrade_lets_in_only_whom_the_new_mode_admits,
    a_snapshot_shows_who_holds_waits_and_blocks,
);

fn a_stream_of_readers_cannot_starve_a_writer(options: LockOptions) {
    for tag in [A, row(1)] {
        let (mut scene, [first, writer, second, third]) = Scene::new(options.clone());
        scene.gets(first, tag, AS);
        scene.waits(writer, tag, AE);
        assert_eq!(scene.handle(second).try_lock(tag, AS), Err(LockError::WouldBlock));
        scene.waits(second, tag, AS);
        scene.waits(third, tag, AS);
        assert_eq!(scene.end(first), [writer]);
        assert_eq!(scene.end(writer), [second, third]);
    }
}

fn a_request_passes_waiters_that_it_does_not_conflict_with(options: LockOptions) {
    let (mut scene, [writer, sharer, reader]) = Scene::new(options);
    scene.gets(writer, A, RE);
    scene.waits(sharer, A, S);
    scene.gets(reader, A, AS);
    assert_eq!(scene.end(writer), [sharer]);
}

fn many_who_cut_in_at_one_place_keep_their_order(options: LockOptions) {
    let (mut scene, [sharer, first, upgrader, last]) = Scene::new(options);
    let writers = [(); 40].map(|()| scene.actor());
    scene.gets(sharer, row(1), S);
    scene.gets(upgrader, row(1), AS);
    writers.iter().for_each(|&writer| scene.gets(writer, row(1), RS));
    scene.waits(first, row(1), SUE);
    scene.waits(last, row(1), AE);
    // The upgrader cuts in ahead of the last, and each writer ahead of the upgrader.
    scene.waits(upgrader, row(1), E);
    writers.iter().for_each(|&writer| scene.waits(writer, row(1), RE));

    let snapshot = scene.locks.snapshot();
    let waiting = snapshot.locks().iter().filter(|lock| !lock.is_granted());
    let order = [&[first][..], &writers, &[upgrader, last]].concat();
    assert!(waiting.map(|lock| lock.handle()).eq(order.into_iter().map(|who| scene.id(who))));
}

fn a_cancelled_waiter_lets_in_those_behind_it(options: LockOptions) {
    let (mut scene, [t1, t2, t3]) = Scene::new(options);
    scene.gets(t1, row(1), S);
    scene.waits(t2, row(1), E);
    scene.waits(t3, row(1), S);
    assert_eq!(scene.cancel(t2), [t3]);
    let stats = scene.locks.stats();
    assert_eq!((stats.waits, stats.cancellations, stats.timeouts), (2, 1, 0));
}

fn a_victim_strands_nobody(options: LockOptions) {
    let (mut scene, [t1, t2, t3]) = Scene::new(options);
    scene.gets(t1, row(1), S);
    scene.gets(t2, row(2), E);
    scene.waits(t1, row(2), E);
    scene.deadlocks(t2, row(1), E);
    scene.gets(t3, row(1), S);
}

fn a_dropped_future_lets_in_those_behind_it(options: LockOptions) {
    let (mut scene, [t1, t3]) = Scene::new(options);
    let mut t2 = scene.locks.handle();
    scene.gets(t1, A, AS);
    let future = queued(t2.request(A, AE));
    scene.waits(t3, A, AS);
    drop(future);
    assert_eq!(scene.granted(), [t3]);
    assert!(fast_path_is_open(&scene.locks, A));
}

fn a_future_dropped_after_its_grant_releases_the_lock(options: LockOptions) {
    let (mut scene, [t1, t3]) = Scene::new(options);
    let mut t2 = scene.locks.handle();
    scene.gets(t1, A, AS);
    let future = queued(t2.request(A, AE));
    scene.waits(t3, A, AS);
    assert_eq!(scene.end(t1), []);
    drop(future);
    assert_eq!(scene.granted(), [t3]);
    assert!(!t2.holds(&A, AE));
}

fn a_leaked_future_is_withdrawn_by_the_next_call(options: LockOptions) {
    let (mut scene, [holder]) = Scene::new(options);
    scene.gets(holder, A, AS);
    let mut handle = scene.locks.handle();
    std::mem::forget(queued(handle.request(A, AE)));
    handle.lock(B, AS).unwrap();
    assert!(fast_path_is_open(&scene.locks, A));
    std::mem::forget(queued(handle.request(A, AE)));
    drop(handle);
    assert_eq!(scene.locks.snapshot().locks().len(), 1);
}

fn a_future_wakes_the_waker_of_its_latest_poll(options: LockOptions) {
    let (mut scene, [holder]) = Scene::new(options);
    scene.gets(holder, A, AE);
    let mut handle = scene.locks.handle();
    let mut future = handle.request(A, AS).into_future();
    let [old, new] = [(); 2].map(|()| Arc::new(Flag::default()));
    assert_eq!(poll(&mut future, Arc::clone(&old)), Poll::Pending);
    assert_eq!(poll(&mut future, Arc::clone(&new)), Poll::Pending);
    scene.end(holder);
    assert_eq!((old.take(), new.take()), (false, true));
    assert_eq!(poll(&mut future, new), Poll::Ready(Ok(())));
}

fn a_waker_may_call_the_manager(options: LockOptions) {
    /// A snapshot takes every latch, so it hangs if its caller holds one.
    struct Inspect(LockManager, Arc<Flag>);

    impl Wake for Inspect {
        fn wake(self: Arc<Self>) {
            self.0.snapshot();
            self.1.wake_by_ref();
        }
    }

    let (mut scene, [holder]) = Scene::new(options);
    scene.gets(holder, B, AS);
    scene.gets(holder, A, AS);
    let (mut handle, woken) = (scene.locks.handle(), Arc::new(Flag::default()));
    let mut future = handle.request(A, AE).into_future();
    let waker = Arc::new(Inspect(scene.locks.clone(), Arc::clone(&woken)));
    assert_eq!(poll(&mut future, waker), Poll::Pending);
    scene.end(holder);
    assert!(woken.take());
}

fn a_token_cancelled_beforehand_refuses_even_a_free_lock(options: LockOptions) {
    let (mut handle, token) = (options.build().unwrap().handle(), CancelToken::new());
    assert_eq!(handle.request(A, AE).cancel_on(&token).wait_for(Duration::MAX), Ok(()));
    token.cancel();
    assert_eq!(handle.request(B, AE).cancel_on(&token).wait(), Err(LockError::Cancelled));
    assert!(handle.holds(&A, AE) && !handle.holds(&B, AE));
}

fn a_downgrade_lets_in_only_whom_the_new_mode_admits(options: LockOptions) {
    let (mut scene, [holder, reader, writer]) = Scene::new(options);
    scene.gets(holder, row(1), E);
    scene.waits(reader, row(1), S);
    scene.waits(writer, row(1), E);
    assert_eq!(scene.handle(holder).downgrade(&row(1), E, AE), Err(ReleaseError::NotWeaker));
    assert_eq!(scene.handle(holder).downgrade(&row(1), AE, S), Err(ReleaseError::NotHeld));
    assert_eq!(scene.handle(holder).downgrade(&row(1), E, S), Ok(()));
    assert_eq!(scene.granted(), [reader]);
    assert_eq!(scene.end(reader), []);
    scene.finish_in_order(&[holder, writer]);
}

fn a_snapshot_shows_who_holds_waits_and_blocks(options: LockOptions) {
    let (mut scene, [t1, t2, t3]) = Scene::new(options);
    scene.gets(t1, A, RE);
    scene.waits(t2, A, S);
    scene.waits(t3, A, E);
    let snapshot = scene.locks.snapshot();
    assert_eq!(
        snapshot.to_string(),
        "handle 1 holds RowExclusive on relation 1\n\
         handle 2 waits for Share on relation 1, blocked by handle 1\n\
         handle 3 waits for Exclusive on relation 1, blocked by handle 1, handle 2\n"
    );
    assert_eq!(snapshot.blockers(scene.id(t1)), []);
    assert_eq!(snapshot.blockers(scene.id(t3)), [scene.id(t1), scene.id(t2)]);
    let waited: Vec<_> = snapshot.locks().iter().map(|lock| lock.waited()).collect();
    assert!(matches!(waited[..], [None, Some(first), Some(second)] if first >= second));
}
