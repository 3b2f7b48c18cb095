//! The protocols that span more than one latch, in every interleaving with a few preemptions.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use loom::cell::Cell;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

use crate::{
    CancelToken, FileId, Handle, LockError, LockManager, LockOptions, Mode, Priority, Tag,
};

const TABLE: Tag = Tag::relation(FileId::new(1));
const ROWS: [Tag; 2] = [Tag::advisory(0), Tag::advisory(1)];

/// Runs `body` on each arm, and checks that it leaves no lock and an open fast path behind.
fn model(preemptions: usize, limit: Option<usize>, body: fn(&LockManager)) {
    let tuned = limit.into_iter().fold(LockOptions::new(), LockOptions::locks_max);
    let arms = [crate::reference::Arm::Baseline, crate::reference::Arm::Patched];
    for options in arms.map(|arm| tuned.clone().reference(arm)).into_iter().chain([tuned]) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(preemptions);
        builder.check(move || {
            let locks = options.build().unwrap();
            body(&locks);
            let mut last = locks.handle();
            last.lock(TABLE, Mode::AccessShare).unwrap();
            assert!(matches!(locks.snapshot().locks(), [only] if only.is_fast_path()));
        });
    }
}

/// The handle comes back, so that dropping it adds no interleavings.
fn spawn<R: 'static>(
    mut handle: Handle,
    body: impl FnOnce(&mut Handle) -> R + 'static,
) -> thread::JoinHandle<(R, Box<Handle>)> {
    thread::spawn(move || (body(&mut handle), Box::new(handle)))
}

/// Loom fails the model if two of these calls overlap, or if no ordering lies between them.
fn write_under(handle: &mut Handle, mode: Mode, data: &Cell<u32>) {
    let mut txn = handle.begin();
    txn.lock(TABLE, mode).unwrap();
    data.set(data.get() + 1);
}

#[test]
fn a_weak_and_a_strong_locker_exclude_each_other() {
    model(8, None, |locks| {
        let data = Rc::new(Cell::new(0));
        let (mut strong, shared) = (locks.handle(), Rc::clone(&data));
        let weak = spawn(locks.handle(), move |weak| write_under(weak, Mode::AccessShare, &shared));
        write_under(&mut strong, Mode::AccessExclusive, &data);
        weak.join().unwrap();
        assert_eq!(data.get(), 2);
    });
}

#[test]
fn a_handle_made_during_a_strong_request_is_not_missed() {
    model(4, None, |locks| {
        let data = Rc::new(Cell::new(0));
        let (mut strong, shared, locks) = (locks.handle(), Rc::clone(&data), locks.clone());
        let weak =
            thread::spawn(move || write_under(&mut locks.handle(), Mode::AccessShare, &shared));
        write_under(&mut strong, Mode::AccessExclusive, &data);
        weak.join().unwrap();
        assert_eq!(data.get(), 2);
    });
}

#[test]
fn a_lock_that_two_strong_lockers_move_during_its_release_is_released() {
    model(3, None, |locks| {
        let data = Rc::new(Cell::new(0));
        let mut weak = locks.handle();
        weak.lock(TABLE, Mode::AccessShare).unwrap();
        let strong = [locks.handle(), locks.handle()].map(|handle| {
            let data = Rc::clone(&data);
            spawn(handle, move |strong| write_under(strong, Mode::AccessExclusive, &data))
        });
        data.set(data.get() + 1);
        weak.unlock(&TABLE, Mode::AccessShare).unwrap();
        drop(strong.map(|thread| thread.join().unwrap()));
        assert_eq!(data.get(), 3);
    });
}

#[test]
fn a_grant_that_races_with_cancellation_is_held_or_gone() {
    model(4, None, |locks| {
        let (mut holder, token) = (locks.handle(), CancelToken::new());
        holder.lock(TABLE, Mode::AccessShare).unwrap();
        let watched = token.clone();
        let waiter = spawn(locks.handle(), move |waiter| {
            waiter.request(TABLE, Mode::AccessExclusive).cancel_on(&watched).wait()
        });
        token.cancel();
        holder.unlock(&TABLE, Mode::AccessShare).unwrap();
        let (result, waiter) = waiter.join().unwrap();
        assert_eq!(waiter.holds(&TABLE, Mode::AccessExclusive), result.is_ok());
        assert_eq!(locks.snapshot().locks().len(), usize::from(result.is_ok()));
    });
}

#[test]
fn two_requests_that_close_a_cycle_together_make_one_victim() {
    model(4, None, |locks| {
        let victims = Rc::new(AtomicUsize::new(0));
        let mut handles = [locks.handle(), locks.handle()];
        for (handle, row) in handles.iter_mut().zip(ROWS) {
            handle.lock(row, Mode::Exclusive).unwrap();
        }
        let threads = handles.into_iter().zip(ROWS.into_iter().rev()).map(|(handle, row)| {
            let victims = Rc::clone(&victims);
            spawn(handle, move |handle| {
                if let Err(LockError::Deadlock { .. }) = handle.lock(row, Mode::Exclusive) {
                    victims.fetch_add(1, Relaxed);
                }
                handle.unlock_all_lasting();
            })
        });
        threads.collect::<Vec<_>>().into_iter().for_each(|thread| drop(thread.join().unwrap()));
        assert_eq!(victims.load(Relaxed), 1);
    });
}

/// Gives each of two handles its row, and the second the rank to survive a deadlock.
fn low_and_high(locks: &LockManager) -> [Handle; 2] {
    let mut handles = [locks.handle(), locks.handle()];
    for (handle, row) in handles.iter_mut().zip(ROWS) {
        handle.lock(row, Mode::Exclusive).unwrap();
    }
    handles[1].set_priority(Priority::new(1));
    handles
}

#[test]
fn the_lower_of_two_is_the_victim_whoever_closes_the_cycle() {
    model(4, None, |locks| {
        let [low, mut high] = low_and_high(locks);
        let low = spawn(low, |low| {
            let result = low.lock(ROWS[1], Mode::Exclusive);
            low.unlock_all_lasting();
            result
        });
        high.lock(ROWS[0], Mode::Exclusive).unwrap();
        let (result, _low) = low.join().unwrap();
        assert!(matches!(result, Err(LockError::Deadlock { cycle }) if cycle.len() == 2));
    });
}

#[test]
fn a_refusal_that_races_with_a_withdrawal_is_counted_once() {
    model(4, None, |locks| {
        let [low, mut high] = low_and_high(locks);
        let low = spawn(low, |low| {
            let token = CancelToken::new();
            let mut future = low.request(ROWS[1], Mode::Exclusive).cancel_on(&token).into_future();
            let mut poll = || Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop()));
            let mut result = poll();
            token.cancel();
            if result.is_pending() {
                result = poll();
            }
            drop(future);
            low.unlock_all_lasting();
            result
        });
        high.lock(ROWS[0], Mode::Exclusive).unwrap();
        let (result, _low) = low.join().unwrap();
        let counts = (locks.stats().deadlocks, locks.stats().cancellations);
        match result {
            Poll::Ready(Err(LockError::Deadlock { .. })) => assert_eq!(counts, (1, 0)),
            Poll::Ready(Err(LockError::Cancelled)) => assert_eq!(counts, (0, 1)),
            other => panic!("got {other:?}"),
        }
    });
}

#[test]
fn a_cycle_through_a_waiter_that_is_being_granted_is_found() {
    model(3, None, |locks| {
        let (mut holder, mut leader, mut other) = (locks.handle(), locks.handle(), locks.handle());
        let mut worker = leader.worker();
        holder.lock(ROWS[0], Mode::Exclusive).unwrap();
        other.lock(ROWS[1], Mode::Exclusive).unwrap();
        let mut context = Context::from_waker(Waker::noop());
        let mut waits = [(&mut leader, ROWS[0]), (&mut worker, ROWS[1])]
            .map(|(handle, row)| handle.request(row, Mode::Exclusive).into_future());
        assert!(waits.iter_mut().all(|wait| Pin::new(wait).poll(&mut context).is_pending()));

        let holder = spawn(holder, Handle::unlock_all_lasting);
        let mut request = other.request(ROWS[0], Mode::Exclusive).into_future();
        let first_poll = Pin::new(&mut request).poll(&mut context);
        holder.join().unwrap();
        // Before the grant the cycle is soft, and the request goes first. After it, it is hard.
        let stats = locks.stats();
        assert_eq!(stats.deadlocks + stats.reorderings, 1);
        assert_eq!(matches!(first_poll, Poll::Ready(Err(_))), stats.deadlocks == 1);
    });
}

#[test]
fn a_strong_request_behind_another_misses_no_weak_lock() {
    model(3, None, |locks| {
        let data = Rc::new(Cell::new(0));
        let (mut first, mut second) = (locks.handle(), locks.handle());
        first.lock(TABLE, Mode::Share).unwrap();
        let shared = Rc::clone(&data);
        let weak =
            spawn(locks.handle(), move |weak| write_under(weak, Mode::RowExclusive, &shared));
        let first = spawn(first, Handle::unlock_all_lasting);
        write_under(&mut second, Mode::Share, &data);
        drop([weak, first].map(|thread| thread.join().unwrap()));
        assert_eq!(data.get(), 2);
    });
}

#[test]
fn the_last_lock_under_the_limit_goes_to_one_handle() {
    model(4, Some(1), |locks| {
        let mut first = locks.handle();
        first.begin().lock(TABLE, Mode::AccessShare).unwrap();
        let second = spawn(locks.handle(), |second| second.lock(TABLE, Mode::AccessShare));
        let result = first.lock(TABLE, Mode::AccessShare);
        assert_ne!(result.is_ok(), second.join().unwrap().0.is_ok());
    });
}
