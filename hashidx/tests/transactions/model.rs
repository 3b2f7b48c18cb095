//! One transaction at a time against a model, through all its stages.

use fastrand::Rng;
use hashidx::{IndexOptions, Keys};
use wal::Logging;

use crate::calls::{Call, key_of, modelled, scanned, value_of};
use crate::support::{Model, Setup, assert_sound};
use crate::world::{Stage, World};

on_every_arm!(
    a_transaction_reads_its_own_writes_and_commits_all_of_them_or_none,
    so_does_one_in_a_tiny_cache,
    so_does_one_on_a_hash_only_index,
    so_does_one_on_an_unlogged_index,
);

when_all_keys_collide!(a_transaction_reads_its_own_writes_and_commits_all_of_them_or_none);

const TRANSACTIONS: u64 = 40;
const VALUES_OF_A_TREE: u64 = 400;

/// Gives the first key a tree, unless it has kept its last.
fn plant_tree(world: &World, part: usize, model: &mut Model) {
    if model.values(&key_of(0)).len() < 100 {
        for value in (10..10 + VALUES_OF_A_TREE).chain(0..10).map(value_of) {
            world.indexes[part].insert(&key_of(0), &value).unwrap();
            model.insert(&key_of(0), &value);
        }
        assert!(world.indexes[part].stats().unwrap().list_pages > 0);
    }
}

/// The stages of a transaction, each before one of its calls.
fn plan(round: u64, calls: usize, rng: &mut Rng) -> Vec<(usize, Stage)> {
    let stages: &[Stage] = match round % 20 {
        1 | 11 | 15 => &[Stage::Snapshot],
        3 | 13 => &[Stage::Scanned],
        5 => &[Stage::Snapshot, Stage::Long],
        7 => &[Stage::Long, Stage::Long],
        _ => &[],
    };
    let mut places: Vec<_> = stages.iter().map(|_| rng.usize(..calls)).collect();
    places.sort_unstable();
    places.into_iter().zip(stages.iter().copied()).collect()
}

fn check(setup: Setup, options: IndexOptions, seed: u64) {
    let (world, mut rng) = (World::with(setup, options), Rng::with_seed(seed));
    let (keys, mut stored) = (world.indexes[0].keys(), [Model::default(), Model::default()]);
    let assert_stored = |stored: &[Model; 2]| {
        for (index, model) in world.indexes.iter().zip(stored) {
            assert!(scanned(keys, index.scan()) == modelled(keys, model), "the index differs");
        }
    };
    for round in 0..TRANSACTIONS {
        if round % 5 == 0 {
            plant_tree(&world, 0, &mut stored[0]);
        }
        let calls = if round % 2 == 0 { rng.usize(1..8) } else { rng.usize(20..120) };
        let (plan, key_count) = (plan(round, calls, &mut rng), [2, 8, 40][rng.usize(..3)]);
        let (parts, may_scan) = (rng.usize(1..=2), rng.bool());
        let (txn, mut draft, mut stream) = (world.indexes[0].begin(), stored.clone(), None);
        for at in 0..calls {
            for (_, stage) in plan.iter().filter(|(place, _)| *place == at) {
                world.enter(&txn, *stage).unwrap();
            }
            let (part, call) = (
                rng.usize(..parts),
                Call::random(&mut rng, key_count, 14, may_scan).suited_to(setup),
            );
            let index = txn.on(&world.indexes[part]).unwrap();
            let answer = call.run(index, keys).unwrap();
            assert!(call.fits(&answer, &mut draft[part], keys), "round {round}, {at}: {call:?}");
            if may_scan && at == calls / 3 {
                stream = Some((index.scan().unwrap(), modelled(keys, &draft[part])));
            }
        }
        if let Some((scan, expected)) = stream {
            assert!(scanned(keys, scan) == expected, "round {round}: a later write shows");
        }
        assert_stored(&stored);
        if rng.u8(..4) == 0 {
            drop(txn);
        } else {
            let commit = txn.commit().unwrap();
            let len = |models: &[Model; 2]| models[0].len() + models[1].len();
            assert_eq!(len(&stored) + commit.inserted(), len(&draft) + commit.removed());
            stored = draft;
        }
        assert_stored(&stored);
        world.indexes.iter().for_each(assert_sound);
        assert_eq!(world.store.stats().snapshots, 0);
    }
    assert!(world.indexes.iter().all(|index| index.stats().unwrap().failed_upkeep == 0));
}

/// Each arm gets other calls.
fn seed(setup: Setup, test: u64) -> u64 {
    setup.arm.map_or(0, |arm| arm as u64 + 1) * 10 + test
}

fn a_transaction_reads_its_own_writes_and_commits_all_of_them_or_none(setup: Setup) {
    check(setup, setup.index_options(), seed(setup, 0));
}

fn so_does_one_in_a_tiny_cache(setup: Setup) {
    check(setup.cache_pages(32), setup.index_options().fill_percent(10), seed(setup, 1));
}

fn so_does_one_on_a_hash_only_index(setup: Setup) {
    check(setup, setup.index_options().keys(Keys::HashOnly), seed(setup, 2));
}

fn so_does_one_on_an_unlogged_index(setup: Setup) {
    check(setup, setup.index_options().logging(Logging::Unlogged), seed(setup, 3));
}
