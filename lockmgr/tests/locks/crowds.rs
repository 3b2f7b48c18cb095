//! Thousands of waiters cost work in proportion to their number. Work is counted, not timed.

use std::task::{Poll, Waker};

use lockmgr::{CancelToken, Handle, LockError, LockFuture, LockManager, LockOptions, Mode, Tag};

use crate::scene::{Answer, poll, queued};
use crate::support::*;

on_every_arm!(
    a_queue_is_joined_and_granted_in_linear_work,
    a_queue_is_left_in_any_order_in_linear_work,
    a_queue_of_waiters_who_are_waited_for_takes_linear_work,
    many_readers_upgrade_ahead_of_a_writer_in_linear_work,
    a_chain_is_built_and_granted_in_linear_work_from_either_end,
    a_chain_is_built_in_any_order_in_nearly_linear_work,
    a_cycle_is_found_by_either_search_however_long_the_other_is,
    earlier_waits_cost_a_search_nothing,
);

const CROWD: u32 = 2000;
/// Work that grows with the square would take about a thousand.
const STEPS_EACH: u64 = 40;

fn handles(locks: &LockManager, count: u32) -> Vec<Handle> {
    (0..count).map(|_| locks.handle()).collect()
}

/// Handle `n` holds row `n`.
fn row_holders(locks: &LockManager, count: u32) -> Vec<Handle> {
    let mut handles = handles(locks, count);
    handles.iter_mut().zip(0..).for_each(|(handle, own)| handle.lock(row(own), E).unwrap());
    handles
}

fn answer(future: &mut LockFuture<'_>) -> Poll<Answer> {
    poll(future, Waker::noop().clone())
}

/// Takes the lock, and then releases all that the handle has.
fn visit(mut handle: Handle, tag: Tag, mode: Mode) -> impl FnMut() -> bool {
    let mut future = Box::pin(async move { handle.request(tag, mode).await.unwrap() });
    let mut is_done =
        move || future.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_ready();
    assert!(!is_done());
    is_done
}

#[track_caller]
fn assert_steps(locks: &LockManager, each: u64) {
    let stats = locks.stats();
    assert!(stats.steps >= stats.waits && stats.steps <= each * stats.waits, "{stats:?}");
}

fn a_queue_is_joined_and_granted_in_linear_work(options: LockOptions) {
    for holder_waits in [false, true] {
        for modes in [&[E][..], &[S], &[S, S, E, RE]] {
            let locks = options.build().unwrap();
            let [mut holder, far] = row_holders(&locks, 2).try_into().unwrap();
            let wait = holder_waits.then(|| queued(holder.request(row(1), E)));
            let crowd = handles(&locks, CROWD).into_iter().zip(modes.iter().cycle());
            let crowd: Vec<_> = crowd.map(|(handle, &mode)| visit(handle, row(0), mode)).collect();
            drop(wait);
            drop((holder, far));
            assert!(crowd.into_iter().all(|mut is_done| is_done()));
            assert_steps(&locks, STEPS_EACH);
        }
    }
}

fn a_queue_is_left_in_any_order_in_linear_work(options: LockOptions) {
    let shuffle = |order: &mut [usize]| fastrand::Rng::with_seed(1).shuffle(order);
    for rearrange in [|_: &mut [usize]| {}, <[usize]>::reverse, shuffle] {
        let locks = options.build().unwrap();
        let (_holder, mut crowd) = (row_holders(&locks, 1), handles(&locks, CROWD));
        let requests = crowd.iter_mut().zip([S, E].into_iter().cycle());
        let mut waits: Vec<_> =
            requests.map(|(handle, mode)| Some(queued(handle.request(row(0), mode)))).collect();
        let mut order = Vec::from_iter(0..waits.len());
        rearrange(&mut order);
        order.into_iter().for_each(|number| waits[number] = None);
        assert_eq!(locks.snapshot().locks().len(), 1);
        assert_steps(&locks, STEPS_EACH);
    }
}

fn a_queue_of_waiters_who_are_waited_for_takes_linear_work(options: LockOptions) {
    let locks = options.build().unwrap();
    let (mut crowd, mut behind) = (row_holders(&locks, CROWD), handles(&locks, CROWD));
    let _behind: Vec<_> =
        behind.iter_mut().zip(0..).map(|(it, own)| queued(it.request(row(own), E))).collect();
    let _waits: Vec<_> = crowd[1..].iter_mut().map(|it| queued(it.request(row(0), E))).collect();
    assert_steps(&locks, STEPS_EACH);
}

fn many_readers_upgrade_ahead_of_a_writer_in_linear_work(options: LockOptions) {
    let locks = options.build().unwrap();
    let (mut sharer, mut readers) = (locks.handle(), handles(&locks, CROWD));
    sharer.lock(row(0), S).unwrap();
    readers.iter_mut().for_each(|reader| reader.lock(row(0), AS).unwrap());
    let mut writer_is_done = visit(locks.handle(), row(0), AE);
    let upgrades: Vec<_> = readers.into_iter().map(|reader| visit(reader, row(0), RE)).collect();
    drop(sharer);
    assert!(upgrades.into_iter().all(|mut is_done| is_done()) && writer_is_done());
    assert_steps(&locks, STEPS_EACH);
}

/// Each handle waits for the one before it. They begin to in the order that `rearrange` makes.
fn chain(options: &LockOptions, rearrange: fn(&mut [(u32, Handle)]), steps_each: u64) {
    let locks = options.build().unwrap();
    let mut links: Vec<_> = (0..).zip(row_holders(&locks, CROWD)).collect();
    let head = links.remove(0);
    rearrange(&mut links);
    let mut waits: Vec<_> =
        links.into_iter().map(|(own, handle)| (own, visit(handle, row(own - 1), E))).collect();
    waits.sort_by_key(|&(own, _)| own);
    drop(head);
    assert!(waits.into_iter().all(|(_, mut is_done)| is_done()));
    assert_steps(&locks, steps_each);
}

fn a_chain_is_built_and_granted_in_linear_work_from_either_end(options: LockOptions) {
    chain(&options, |_| {}, STEPS_EACH);
    chain(&options, <[_]>::reverse, STEPS_EACH);
}

fn a_chain_is_built_in_any_order_in_nearly_linear_work(options: LockOptions) {
    // Pairs first, which are then joined to a long chain from one end or the other.
    chain(&options, |links| links.sort_by_key(|&(own, _)| (own % 2, own)), STEPS_EACH);
    chain(&options, |links| links.sort_by_key(|&(own, _)| (own % 2, !own)), STEPS_EACH);
    chain(&options, |links| fastrand::Rng::with_seed(1).shuffle(links), 4 * STEPS_EACH);
}

fn a_cycle_is_found_by_either_search_however_long_the_other_is(options: LockOptions) {
    for crowded in [0, 1] {
        let locks = options.build().unwrap();
        let mut sharers = handles(&locks, 200);
        sharers.iter_mut().for_each(|sharer| sharer.lock(row(crowded), S).unwrap());
        let [mut first, mut second] = [0, 1].map(|own| {
            let mut handle = locks.handle();
            handle.lock(row(own), S).unwrap();
            handle
        });
        let _wait = queued(second.request(row(0), E));
        let mut behind = handles(&locks, 200 * (1 - crowded));
        let _behind: Vec<_> = behind.iter_mut().map(|it| queued(it.request(row(0), E))).collect();
        assert!(matches!(first.lock(row(1), E), Err(LockError::Deadlock { .. })));
    }
}

fn earlier_waits_cost_a_search_nothing(options: LockOptions) {
    let locks = options.build().unwrap();
    let (mut veteran, mut crowd) = (locks.handle(), handles(&locks, CROWD));
    for (handle, own) in crowd.iter_mut().zip(1..) {
        veteran.lock(row(own), E).unwrap();
        drop(queued(handle.request(row(own), E)));
    }
    veteran.unlock_all_lasting();
    let _holder = row_holders(&locks, 1);
    let _waits: Vec<_> = crowd.iter_mut().map(|it| queued(it.request(row(0), E))).collect();
    let before = locks.stats().steps;
    drop(queued(veteran.request(row(0), E)));
    assert!(locks.stats().steps - before <= STEPS_EACH);
}

const HUGE: u32 = 100_000;

#[test]
fn a_ring_of_a_hundred_thousand_is_one_deadlock() {
    run(None, |options| {
        let locks = options.build().unwrap();
        let mut ring = row_holders(&locks, HUGE);
        let (head, links) = ring.split_first_mut().unwrap();
        head.lock(A, AS).unwrap();
        let mut waits: Vec<_> =
            links.iter_mut().zip(0..).map(|(it, next)| queued(it.request(row(next), E))).collect();
        let _closing = queued(head.request(row(HUGE - 1), E));
        let ended: Vec<_> = waits.iter_mut().map(answer).filter(Poll::is_ready).collect();
        let [Poll::Ready(Err(LockError::Deadlock { cycle, .. }))] = &ended[..] else {
            panic!("{} waits ended", ended.len())
        };
        assert_eq!(cycle.len(), HUGE as usize);
    });
}

/// Visits to handles and to a token's watchers are not counted. Their square would not end.
#[test]
fn a_hundred_thousand_queue_for_a_hot_tag_with_one_token() {
    run(None, |options| {
        let (locks, token) = (options.build().unwrap(), CancelToken::new());
        let (mut holder, mut crowd) = (locks.handle(), handles(&locks, HUGE));
        holder.lock(A, AS).unwrap();
        let waits: Vec<_> =
            crowd.iter_mut().map(|it| queued(it.request(A, AE).cancel_on(&token))).collect();
        drop(waits);
        assert!(fast_path_is_open(&locks, A));
    });
}

#[test]
fn one_request_makes_fifty_thousand_victims() {
    run(None, |options| {
        let locks = options.build().unwrap();
        let (mut large, mut crowd) = (locks.handle(), handles(&locks, HUGE / 2));
        (1..4).for_each(|own| large.lock(row(own), E).unwrap());
        crowd.iter_mut().for_each(|handle| handle.lock(row(0), S).unwrap());
        let waits: Vec<_> = crowd.iter_mut().map(|it| queued(it.request(row(1), S))).collect();
        let mut closing = queued(large.request(row(0), E));
        for mut wait in waits {
            assert!(matches!(answer(&mut wait), Poll::Ready(Err(LockError::Deadlock { .. }))));
        }
        drop(crowd);
        assert_eq!(answer(&mut closing), Poll::Ready(Ok(())));
    });
}
