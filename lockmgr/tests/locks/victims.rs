//! The victim is the cheapest to redo, and one that retries wins in the end.

use std::thread;
use std::time::Duration;

use lockmgr::{Age, LockError, LockOptions, Priority};

use crate::scene::{Scene, Who, queued};
use crate::support::*;

on_every_arm!(
    the_one_with_fewer_locks_is_the_victim_whoever_closes_the_cycle,
    among_equals_the_requester_is_the_victim_whoever_began_first,
    a_lock_counts_once_however_often_it_is_taken,
    priority_outranks_age_and_age_outranks_size,
    an_age_moves_to_another_handle_and_ends_with_its_transaction,
    a_small_transaction_that_retries_wins_in_the_end,
    a_handle_that_retries_without_transactions_wins_in_the_end,
    a_group_has_the_locks_and_the_losses_of_its_workers,
    a_requester_that_is_lowest_on_one_cycle_is_the_only_victim,
    a_victim_lets_in_those_behind_it,
    a_blocked_thread_is_woken_as_a_victim,
    a_victim_whose_future_is_dropped_leaves_nothing,
    a_long_transaction_among_short_ones_is_seldom_the_victim,
);

fn take_more(scene: &mut Scene, who: Who, count: u32) {
    (0..count).for_each(|number| scene.gets(who, row(1000 * (who as u32 + 1) + number), E));
}

fn victims(scene: &mut Scene) -> Vec<Who> {
    scene.victims().into_iter().map(|(who, _)| who).collect()
}

/// Deadlocks two actors. The victim aborts and the other commits, and each begins again.
fn duel(scene: &mut Scene, waiter: Who, requester: Who) -> Who {
    scene.gets(waiter, row(1), E);
    scene.gets(requester, row(2), E);
    scene.waits(waiter, row(2), E);
    let refused = scene.ask(requester, row(1), E, false).is_some();
    let (victim, winner) = if refused { (requester, waiter) } else { (waiter, requester) };
    assert_eq!(victims(scene), Vec::from_iter((!refused).then_some(waiter)));
    scene.retry(victim);
    assert_eq!(scene.granted(), [winner]);
    scene.end(winner);
    scene.handle(winner).open_owner();
    victim
}

fn the_one_with_fewer_locks_is_the_victim_whoever_closes_the_cycle(options: LockOptions) {
    let (mut scene, [small, large]) = Scene::new(options);
    take_more(&mut scene, large, 1);
    assert_eq!(duel(&mut scene, large, small), small);

    take_more(&mut scene, large, 1);
    scene.gets(small, A, AE);
    scene.gets(large, B, AE);
    scene.waits(small, B, AS);
    scene.waits(large, A, S);
    let [(victim, cycle)] = &scene.victims()[..] else { panic!("not one victim") };
    let steps = cycle.iter().map(|wait| (wait.waiter(), *wait.tag(), wait.mode(), wait.holder()));
    let [small_id, large_id] = [small, large].map(|who| scene.id(who));
    assert_eq!(*victim, small);
    assert!(steps.eq([(small_id, B, AS, large_id), (large_id, A, S, small_id)]));
    assert!(scene.handle(small).holds(&A, AE));
    scene.finish_in_order(&[small, large]);
    assert_eq!(scene.locks.stats().deadlocks, 2);
}

fn among_equals_the_requester_is_the_victim_whoever_began_first(options: LockOptions) {
    let (mut scene, [first, second]) = Scene::new(options);
    assert_eq!(duel(&mut scene, second, first), first);
    assert_eq!(duel(&mut scene, first, second), second);
}

fn a_lock_counts_once_however_often_it_is_taken(options: LockOptions) {
    let (mut scene, [waiter, requester]) = Scene::new(options);
    take_more(&mut scene, requester, 2);
    scene.handle(requester).unlock(&row(2001), E).unwrap();
    take_more(&mut scene, waiter, 1);
    take_more(&mut scene, requester, 1);
    assert_eq!(duel(&mut scene, waiter, requester), requester);
}

fn priority_outranks_age_and_age_outranks_size(options: LockOptions) {
    let (mut scene, [one, other]) = Scene::new(options);
    let (older, younger) = (Age::now(), Age::now());
    take_more(&mut scene, one, 5);
    scene.handle(other).set_age(younger);
    assert_eq!(duel(&mut scene, one, other), one);

    take_more(&mut scene, other, 5);
    scene.handle(one).set_age(older);
    scene.handle(other).set_age(younger);
    assert_eq!(duel(&mut scene, other, one), other);

    scene.handle(one).set_priority(Priority::new(1));
    for _ in 0..10 {
        take_more(&mut scene, other, 5);
        assert_eq!(duel(&mut scene, other, one), other);
    }
    assert_eq!(scene.handle(other).age(), Some(younger));
    assert_eq!(scene.handle(one).worker().priority(), Priority::new(1));
}

fn an_age_moves_to_another_handle_and_ends_with_its_transaction(options: LockOptions) {
    let (mut scene, [rival, first, second]) = Scene::new(options);
    while scene.handle(first).age().is_none() {
        assert_eq!(duel(&mut scene, rival, first), first);
    }
    let age = scene.handle(first).age().unwrap();
    scene.handle(second).set_age(age);
    assert_eq!(duel(&mut scene, rival, second), rival);
    assert_eq!(scene.handle(second).age(), None);
    // An abort that no deadlock caused is no retry.
    scene.retry(first);
    assert_eq!(scene.handle(first).age(), None);
}

fn a_small_transaction_that_retries_wins_in_the_end(options: LockOptions) {
    let (mut scene, [small, large]) = Scene::new(options);
    let round = |_| {
        take_more(&mut scene, large, 50);
        duel(&mut scene, small, large)
    };
    let turn = [small, small, small, small, large];
    assert_eq!(Vec::from_iter((0..10).map(round)), [turn, turn].concat());
}

fn a_handle_that_retries_without_transactions_wins_in_the_end(options: LockOptions) {
    let (mut scene, [rival, plain]) = Scene::new(options);
    scene.end(plain);
    for _ in 0..4 {
        scene.gets(rival, row(1), E);
        scene.gets(plain, row(2), E);
        scene.waits(rival, row(2), E);
        scene.deadlocks(plain, row(1), E);
        scene.handle(plain).unlock_all_lasting();
        scene.handle(plain).unlock_all_lasting();
        assert_eq!(scene.granted(), [rival]);
        scene.retry(rival);
    }
    assert!(scene.handle(plain).age().is_some());
    scene.gets(plain, row(2), E);
    scene.handle(plain).unlock(&row(2), E).unwrap();
    assert_eq!(scene.handle(plain).age(), None);
}

fn a_group_has_the_locks_and_the_losses_of_its_workers(options: LockOptions) {
    let (mut scene, [leader, rival]) = Scene::new(options);
    let worker = scene.worker(leader);
    take_more(&mut scene, leader, 2);
    take_more(&mut scene, rival, 1);
    assert_eq!(duel(&mut scene, worker, rival), rival);

    for round in 0..5 {
        let worker = scene.worker(leader);
        take_more(&mut scene, leader, 1);
        take_more(&mut scene, rival, 9);
        assert_eq!(duel(&mut scene, worker, rival), if round < 4 { worker } else { rival });
        scene.retry(leader);
    }
}

fn a_requester_that_is_lowest_on_one_cycle_is_the_only_victim(options: LockOptions) {
    let (mut scene, [small, middle, large]) = Scene::new(options);
    scene.gets(middle, row(1), E);
    take_more(&mut scene, middle, 1);
    take_more(&mut scene, large, 2);
    for who in [small, large] {
        scene.gets(who, row(2), S);
        scene.waits(who, row(1), S);
    }
    assert_eq!(scene.deadlocks(middle, row(2), E)[0].holder(), scene.id(large));
    assert_eq!(scene.end(middle), [small, large]);
}

fn a_victim_lets_in_those_behind_it(options: LockOptions) {
    let (mut scene, [small, large, reader]) = Scene::new(options);
    take_more(&mut scene, large, 1);
    scene.gets(large, A, AS);
    scene.gets(small, B, AE);
    scene.waits(small, A, AE);
    scene.waits(reader, A, AS);
    scene.waits(large, B, AS);
    assert_eq!(victims(&mut scene), [small]);
    assert_eq!(scene.granted(), [reader]);
    assert!(fast_path_is_open(&scene.locks, A));
}

fn a_blocked_thread_is_woken_as_a_victim(options: LockOptions) {
    for timeout in [Duration::MAX, Duration::from_secs(3600)] {
        let locks = options.build().unwrap();
        let (mut small, mut large) = (locks.handle(), locks.handle());
        let id = small.id();
        small.lock(row(0), E).unwrap();
        (1..3).for_each(|number| large.lock(row(number), E).unwrap());
        let victim = thread::spawn(move || small.request(row(1), E).wait_for(timeout));
        until_waiting(&locks, id);
        assert_eq!(large.lock(row(0), E), Ok(()));
        assert!(matches!(victim.join().unwrap(), Err(LockError::Deadlock { .. })));
    }
}

fn a_victim_whose_future_is_dropped_leaves_nothing(options: LockOptions) {
    let (mut scene, [large]) = Scene::new(options.locks_max(5));
    let mut small = scene.locks.handle();
    take_more(&mut scene, large, 1);
    scene.gets(large, A, AS);
    small.lock(row(1), E).unwrap();
    let refused = queued(small.request(A, AE));
    scene.waits(large, row(1), E);
    // The tag that the victim wanted leaves the table before the victim learns its fate.
    scene.cancel(large);
    scene.end(large);
    drop(refused);
    assert_eq!(held(&scene.locks), [(row(1), E)]);
    assert!(fast_path_is_open(&scene.locks, A));
    take_more(&mut scene, large, 4);
    let stats = scene.locks.stats();
    assert_eq!((stats.deadlocks, stats.cancellations), (1, 1));
}

/// One locks 200 accounts in order, among eight that lock two at random. All retry. Returns how
/// often the long one was the victim, and how often a short one was.
fn audit_among_transfers(options: LockOptions, seed: u64) -> (usize, usize) {
    const ACCOUNTS: u32 = 200;
    let (mut scene, actors) = Scene::new::<9>(options);
    let (long, mut rng) = (actors[0], fastrand::Rng::with_seed(seed));
    let mut plans = actors.map(|_| vec![rng.u32(..ACCOUNTS), rng.u32(..ACCOUNTS)]);
    plans[long] = (0..ACCOUNTS).collect();
    let (mut asked, mut is_waiting, mut losses) = ([0; 9], [false; 9], [0; 9]);
    loop {
        // A transfer is done many times over while the audit takes a step.
        let who = if rng.u32(..50) == 0 { long } else { rng.usize(1..9) };
        let mut refused = Vec::new();
        match plans[who].get(asked[who]) {
            _ if is_waiting[who] => continue,
            None if who == long => return (losses[long], losses[1..].iter().sum()),
            None => {
                scene.handle(who).commit_owner().unwrap();
                scene.handle(who).open_owner();
                (plans[who], asked[who]) = (vec![rng.u32(..ACCOUNTS), rng.u32(..ACCOUNTS)], 0);
            }
            Some(&account) => {
                asked[who] += 1;
                let answer = scene.ask(who, row(account), E, false);
                is_waiting[who] = answer.is_none();
                refused.extend(matches!(answer, Some(Err(_))).then_some(who));
            }
        }
        for victim in refused.into_iter().chain(victims(&mut scene)) {
            scene.retry(victim);
            (asked[victim], is_waiting[victim]) = (0, false);
            losses[victim] += 1;
            assert!(losses[long] < 100, "the long transaction starves");
        }
        scene.granted().into_iter().for_each(|who| is_waiting[who] = false);
    }
}

fn a_long_transaction_among_short_ones_is_seldom_the_victim(options: LockOptions) {
    let runs = (0..20).map(|seed| audit_among_transfers(options.clone(), seed));
    let (long, short) = runs.fold((0, 0), |sum, run| (sum.0 + run.0, sum.1 + run.1));
    assert!(long <= 2 && short > 50, "the long one lost {long} times, and short ones {short}");
}
