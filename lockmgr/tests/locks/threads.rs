//! Requests that block real threads.

use std::sync::atomic::{AtomicI32, Ordering};
use std::thread;
use std::time::Duration;

use lockmgr::{CancelToken, Handle, LockError, LockOptions, Mode};

use crate::bank::Bank;
use crate::scene::Scene;
use crate::support::*;

on_every_arm!(
    blocked_threads_are_granted_in_order,
    a_waiter_that_times_out_lets_in_those_behind_it,
    one_token_cancels_several_blocked_threads,
    a_handle_keeps_its_locks_when_it_moves_between_threads,
    a_thread_that_panics_releases_its_handles_locks,
    impatient_strong_lockers_exclude_weak_ones_and_leave_nothing,
    the_bank_keeps_its_total_through_deadlocks,
);

fn blocked_threads_are_granted_in_order(options: LockOptions) {
    let locks = options.build().unwrap();
    let (mut first, turn) = (locks.handle(), &AtomicI32::new(0));
    first.lock(A, AS).unwrap();
    thread::scope(|scope| {
        for place in 0..6 {
            let mut handle = locks.handle();
            let id = handle.id();
            scope.spawn(move || {
                handle.lock(A, if place % 2 == 0 { AE } else { AS }).unwrap();
                assert_eq!(turn.fetch_add(1, Ordering::SeqCst), place);
            });
            until_waiting(&locks, id);
        }
        drop(first);
    });
}

fn a_waiter_that_times_out_lets_in_those_behind_it(options: LockOptions) {
    // A deadline cannot be held back. If it passes before the third has queued, try a longer one.
    for timeout in (0..).map(|attempt| Duration::from_millis(20 << attempt)) {
        let (mut scene, [t1, t3]) = Scene::new(options.clone());
        scene.gets(t1, row(1), S);
        let mut t2 = scene.locks.handle();
        let id = t2.id();
        let waiter = thread::spawn(move || (t2.request(row(1), E).wait_for(timeout), t2));
        while scene.locks.snapshot().blockers(id).is_empty() && !waiter.is_finished() {
            thread::yield_now();
        }
        let was_behind = scene.ask(t3, row(1), S, false).is_none();
        let (answer, _t2) = waiter.join().unwrap();
        assert!(matches!(answer, Err(LockError::TimedOut { .. })), "{answer:?}");
        if was_behind {
            assert_eq!(scene.granted(), [t3]);
            let stats = scene.locks.stats();
            assert_eq!((stats.waits, stats.timeouts), (2, 1));
            return assert!(stats.wait_time > Duration::ZERO);
        }
    }
}

fn one_token_cancels_several_blocked_threads(options: LockOptions) {
    let locks = options.build().unwrap();
    let (mut holder, token) = (locks.handle(), &CancelToken::new());
    holder.lock(A, AE).unwrap();
    thread::scope(|scope| {
        for timeout in [Duration::MAX, Duration::from_secs(3600)] {
            let mut handle = locks.handle();
            let id = handle.id();
            scope.spawn(move || {
                let answer = handle.request(A, AS).cancel_on(token).wait_for(timeout);
                assert_eq!(answer, Err(LockError::Cancelled));
            });
            until_waiting(&locks, id);
        }
        token.cancel();
    });
    assert_eq!(locks.stats().cancellations, 2);
}

fn a_handle_keeps_its_locks_when_it_moves_between_threads(options: LockOptions) {
    let locks = options.build().unwrap();
    let mut handle = locks.handle();
    handle.open_owner();
    for tag in [A, row(1)] {
        let lock = move || handle.lock(tag, RE).map(|()| handle);
        handle = thread::spawn(lock).join().unwrap().unwrap();
    }
    assert_eq!(held(&locks), [(A, RE), (row(1), RE)]);
    handle.commit_owner().unwrap();
    assert_eq!(held(&locks), []);
}

fn a_thread_that_panics_releases_its_handles_locks(options: LockOptions) {
    let locks = options.build().unwrap();
    let (mut doomed, mut survivor) = (locks.handle(), locks.handle());
    let id = survivor.id();
    doomed.lock(A, AE).unwrap();
    let thread = thread::spawn(move || {
        let _handle = doomed;
        until_waiting(&locks, id);
        panic!("while holding a lock");
    });
    assert_eq!(survivor.lock(A, AS), Ok(()));
    assert!(thread.join().is_err());
}

/// Takes `A`, perhaps giving up, and checks that nobody in a conflicting mode is inside.
fn visit(handle: &mut Handle, mode: Mode, timeout: Duration, inside: &AtomicI32) {
    const STRONG: i32 = 1000;
    let mut txn = handle.begin();
    match txn.request(A, mode).wait_for(timeout) {
        Ok(()) => {
            let (weight, others_max) = if mode == AE { (STRONG, 0) } else { (1, STRONG - 1) };
            assert!(inside.fetch_add(weight, Ordering::SeqCst) <= others_max);
            std::hint::spin_loop();
            inside.fetch_sub(weight, Ordering::SeqCst);
        }
        Err(LockError::TimedOut { .. }) => assert!(!txn.holds(&A, mode)),
        Err(error) => panic!("{error}"),
    }
}

fn impatient_strong_lockers_exclude_weak_ones_and_leave_nothing(options: LockOptions) {
    let (locks, inside) = (&options.build().unwrap(), &AtomicI32::new(0));
    thread::scope(|scope| {
        for seed in 0..6 {
            scope.spawn(move || {
                let (mut handle, mut rng) = (locks.handle(), fastrand::Rng::with_seed(seed));
                for _ in 0..5000 {
                    let mode = if rng.u8(..8) == 0 { AE } else { AS };
                    visit(&mut handle, mode, Duration::from_micros(rng.u64(..20)), inside);
                }
            });
        }
    });
    assert_eq!(locks.snapshot().to_string(), "");
    assert!(fast_path_is_open(locks, A));
}

fn the_bank_keeps_its_total_through_deadlocks(options: LockOptions) {
    let locks = options.build().unwrap();
    let bank = Bank::new(locks.clone());
    bank.work(64, 100).unwrap();
    assert_eq!(bank.audit(&mut locks.handle()), Ok(Bank::TOTAL));
    assert!(locks.stats().deadlocks > 0);
    assert_eq!(locks.snapshot().to_string(), "");
}
