//! The deadlock scenarios of PostgreSQL's isolation tests, with its order of grants.

use lockmgr::{LockOptions, Tag};

use crate::scene::Scene;
use crate::support::*;

on_every_arm!(
    the_second_of_two_upgrades_fails_at_once,
    a_ring_of_eight_fails_only_the_request_that_closes_it,
    a_cycle_through_two_queues_is_reordered,
    a_waiter_overtakes_two_to_break_a_cycle,
    parallel_workers_overtake_together,
    a_holder_need_not_wait_behind_those_it_blocks,
);

fn the_second_of_two_upgrades_fails_at_once(options: LockOptions) {
    let (mut scene, [t1, t2]) = Scene::new(options);
    scene.gets(t1, A, AS);
    scene.gets(t2, A, AS);
    scene.waits(t1, A, AE);
    assert_eq!(scene.deadlocks(t2, A, AE).len(), 2);
    scene.finish_in_order(&[t2, t1]);
}

fn a_ring_of_eight_fails_only_the_request_that_closes_it(options: LockOptions) {
    let (mut scene, ring) = Scene::new::<8>(options);
    let own = |who: usize| relation(who as u32 % 8);
    ring.iter().for_each(|&who| scene.gets(who, own(who), AE));
    ring[..7].iter().for_each(|&who| scene.waits(who, own(who + 1), AE));

    let cycle = scene.deadlocks(7, own(0), AE);
    let steps = cycle.iter().map(|wait| (wait.waiter(), *wait.tag(), wait.mode(), wait.holder()));
    let step = |who: usize| (scene.id(who), own(who + 1), AE, scene.id((who + 1) % 8));
    assert_eq!(steps.collect::<Vec<_>>(), [7, 0, 1, 2, 3, 4, 5, 6].map(step));

    scene.finish_in_order(&[7, 6, 5, 4, 3, 2, 1, 0]);
    let stats = scene.locks.stats();
    assert_eq!((stats.waits, stats.deadlocks, stats.reorderings), (7, 1, 0));
}

fn a_cycle_through_two_queues_is_reordered(options: LockOptions) {
    let (mut scene, [d1, d2, e1, e2]) = Scene::new(options);
    scene.gets(d1, A, AS);
    scene.gets(d2, B, AS);
    scene.waits(e1, A, AE);
    scene.waits(e2, B, AE);
    scene.waits(d1, B, AS);
    scene.waits(d2, A, AS);
    assert_eq!(scene.granted(), [d1]);
    scene.finish_in_order(&[d1, e1, d2, e2]);
    let stats = scene.locks.stats();
    assert_eq!((stats.deadlocks, stats.reorderings), (0, 1));
}

fn a_waiter_overtakes_two_to_break_a_cycle(options: LockOptions) {
    let (mut scene, [t1, t2, t3, t4]) = Scene::new(options);
    scene.gets(t1, A, SUE);
    scene.gets(t2, B, AS);
    scene.waits(t2, A, SUE);
    scene.waits(t3, B, AE);
    scene.waits(t4, B, AE);
    scene.gets(t1, B, SUE);
    scene.finish_in_order(&[t1, t2, t3, t4]);
}

fn parallel_workers_overtake_together(options: LockOptions) {
    let [a, b, c] = [1, 2, 3].map(Tag::advisory);
    let (mut scene, [d1, d2, e1, e2]) = Scene::new(options);
    let d1_workers = [(); 3].map(|()| scene.worker(d1));
    let d2_workers = [(); 3].map(|()| scene.worker(d2));
    scene.gets(d1, a, S);
    scene.gets(d1, c, E);
    scene.gets(d2, b, S);
    scene.waits(e1, a, E);
    scene.waits(e2, b, E);
    d1_workers.iter().for_each(|&worker| scene.waits(worker, b, S));
    d2_workers.iter().for_each(|&worker| scene.waits(worker, a, S));

    assert_eq!(scene.granted(), d1_workers);
    d1_workers.iter().for_each(|&worker| assert_eq!(scene.end(worker), []));
    assert_eq!(scene.end(d1), [e1]);
    assert_eq!(scene.end(e1), d2_workers);
    d2_workers.iter().for_each(|&worker| assert_eq!(scene.end(worker), []));
    scene.gets(d2, c, E);
    scene.finish_in_order(&[d2, e2]);
}

fn a_holder_need_not_wait_behind_those_it_blocks(options: LockOptions) {
    let (mut scene, [t1, t2]) = Scene::new(options);
    scene.gets(t1, A, AE);
    scene.waits(t2, A, E);
    assert_eq!(scene.handle(t1).try_lock(A, SRE), Ok(()));
    scene.finish_in_order(&[t1, t2]);
}
