//! Every deadlock is found, and nothing else is called one.

use std::time::Instant;

use lockmgr::{LockError, LockOptions};

use crate::scene::Scene;
use crate::support::*;

on_every_arm!(
    an_upgrade_does_not_deadlock_with_itself,
    a_cycle_through_a_later_holder_is_found,
    a_waiter_that_was_granted_but_has_not_run_is_in_no_cycle,
    one_victim_breaks_two_cycles,
    a_request_that_may_not_wait_is_no_victim,
    reordering_passes_nobody_outside_the_cycle,
    a_group_does_not_conflict_with_itself,
    a_cycle_through_different_handles_of_a_group_is_found,
    overtaking_makes_no_cycle_through_a_waiting_worker,
    a_cycle_is_found_behind_a_long_queue,
);

fn an_upgrade_does_not_deadlock_with_itself(options: LockOptions) {
    let (mut scene, [t1, t2]) = Scene::new(options);
    scene.gets(t1, row(1), S);
    scene.gets(t2, row(1), S);
    scene.waits(t1, row(1), E);
    scene.finish_in_order(&[t2, t1]);
}

fn a_cycle_through_a_later_holder_is_found(options: LockOptions) {
    let (mut scene, [a, b, c]) = Scene::new(options);
    scene.gets(a, row(2), E);
    scene.gets(b, row(1), E);
    scene.waits(c, row(1), E);
    scene.waits(a, row(1), E);
    assert_eq!(scene.end(b), [c]);
    let holders: Vec<_> = scene.deadlocks(c, row(2), E).iter().map(|wait| wait.holder()).collect();
    assert_eq!(holders, [scene.id(a), scene.id(c)]);
    scene.finish_in_order(&[c, a]);
}

fn a_waiter_that_was_granted_but_has_not_run_is_in_no_cycle(options: LockOptions) {
    let (mut scene, [t1, t2]) = Scene::new(options);
    scene.gets(t1, row(1), E);
    scene.gets(t1, row(1), S);
    scene.gets(t2, row(2), E);
    scene.waits(t2, row(1), S);
    scene.handle(t1).unlock(&row(1), E).unwrap();
    scene.waits(t1, row(2), E);
    assert_eq!(scene.granted(), [t2]);
    scene.finish_in_order(&[t2, t1]);
}

fn one_victim_breaks_two_cycles(options: LockOptions) {
    let (mut scene, [victim, left, right]) = Scene::new(options);
    scene.gets(victim, A, AE);
    for who in [left, right] {
        scene.gets(who, B, AS);
        scene.waits(who, A, AS);
    }
    scene.deadlocks(victim, B, AE);
    assert_eq!(scene.end(victim), [left, right]);
    assert_eq!(scene.locks.stats().deadlocks, 1);
}

fn a_request_that_may_not_wait_is_no_victim(options: LockOptions) {
    let (mut scene, [t1, t2]) = Scene::new(options);
    scene.gets(t1, A, AE);
    scene.gets(t2, B, AE);
    scene.waits(t1, B, AE);
    assert_eq!(scene.handle(t2).try_lock(A, AE), Err(LockError::WouldBlock));
    let late = scene.handle(t2).request(A, AE).wait_until(Instant::now());
    assert!(matches!(late, Err(LockError::TimedOut { .. })), "{late:?}");
    assert_eq!(scene.locks.stats().deadlocks, 0);
}

fn reordering_passes_nobody_outside_the_cycle(options: LockOptions) {
    let (mut scene, [holder, bystander, reader, dropper, writer]) = Scene::new(options);
    scene.gets(holder, A, RE);
    scene.gets(reader, A, AS);
    scene.gets(writer, B, AE);
    scene.waits(bystander, A, S);
    scene.waits(dropper, A, AE);
    scene.waits(reader, B, AS);
    // The writer must pass the dropper, which waits for it through the reader.
    scene.waits(writer, A, RE);
    assert_eq!(scene.locks.snapshot().blockers(scene.id(writer)), [scene.id(bystander)]);
    scene.finish_in_order(&[holder, bystander, writer, reader, dropper]);
}

fn a_group_does_not_conflict_with_itself(options: LockOptions) {
    let (mut scene, [leader, outsider]) = Scene::new(options);
    let worker = scene.worker(leader);
    assert_eq!(scene.handle(worker).group(), scene.handle(leader).group());
    scene.gets(leader, A, AE);
    scene.waits(outsider, A, AS);
    scene.gets(worker, A, AE);
    assert_eq!(scene.end(leader), []);
    assert_eq!(scene.end(worker), [outsider]);
}

fn a_cycle_through_different_handles_of_a_group_is_found(options: LockOptions) {
    let (mut scene, [leader, other]) = Scene::new(options);
    let worker = scene.worker(leader);
    scene.gets(leader, A, AE);
    scene.gets(other, B, AE);
    scene.waits(worker, B, AS);
    let cycle = scene.deadlocks(other, A, AS);
    assert_eq!((cycle[0].holder(), cycle[1].waiter()), (scene.id(leader), scene.id(worker)));
}

fn overtaking_makes_no_cycle_through_a_waiting_worker(options: LockOptions) {
    let (mut scene, [leader, writer, dropper, sharer]) = Scene::new(options);
    let worker = scene.worker(leader);
    scene.gets(leader, A, AS);
    scene.gets(sharer, B, AE);
    scene.gets(sharer, A, AS);
    scene.gets(writer, A, RE);
    scene.waits(dropper, A, AE);
    scene.waits(sharer, A, S);
    scene.waits(worker, B, AS);
    // Granted ahead of the sharer, the leader would block the one whom its worker waits for.
    scene.waits(leader, A, RE);
    assert_eq!(scene.end(writer), [sharer]);
    assert_eq!(scene.end(sharer), [leader, worker]);
}

fn a_cycle_is_found_behind_a_long_queue(options: LockOptions) {
    let (mut scene, [first, last]) = Scene::new(options);
    scene.gets(first, row(1), E);
    scene.gets(last, row(2), E);
    for _ in 0..1000 {
        let who = scene.actor();
        scene.waits(who, row(1), E);
    }
    scene.waits(last, row(1), E);
    assert_eq!(scene.deadlocks(first, row(2), E).len(), 2);
}
