//! A snapshot goes on showing one state of a store.

use std::io::Read;

use hashidx::{Error, Snapshot};
use wal::StoreError;

use crate::support::{Model, Setup, fill, key, noise};
use crate::ways::{Rows, Way, prefill};
use crate::world::{Stage, World, models_of};

on_every_arm!(a_snapshot_of_several_indexes_outlasts_growth_removal_and_compaction);

/// Asks in every way.
#[track_caller]
fn assert_shows(snapshot: &Snapshot, model: &Model) {
    assert!(snapshot.scan().map(Result::unwrap).collect::<Model>() == *model);
    assert_eq!(snapshot.check().unwrap().problems, []);
    let (keys, mut found) = (Vec::from_iter((0..400).map(key)), 0);
    for key in &keys {
        let values = model.values(key);
        let mut streamed: Vec<_> = snapshot.values(key).unwrap().map(Result::unwrap).collect();
        streamed.sort_unstable();
        assert!(streamed == values);
        assert!(snapshot.get(key).unwrap().map_or(values.is_empty(), |it| values.contains(&it)));
        assert_eq!(snapshot.count(key).unwrap(), values.len() as u64);
        assert_eq!(snapshot.contains(key).unwrap(), !values.is_empty());
        assert!(values.iter().all(|value| snapshot.contains_value(key, value).unwrap()));
    }
    let look = |at: usize, value: &[u8]| {
        found += usize::from(model.values(&keys[at]).iter().any(|it| it == value));
    };
    snapshot.get_many(&keys, look).unwrap();
    assert_eq!(found, keys.iter().filter(|key| !model.values(key).is_empty()).count());
}

fn a_snapshot_of_several_indexes_outlasts_growth_removal_and_compaction(setup: Setup) {
    let world =
        World::with_store(setup.cache_pages(64), |store| store.snapshot_memory_bytes(64 << 10));
    let [first, second] = &world.indexes;
    prefill(&world, 300);
    let changes: [&dyn Fn(); 5] = [
        &|| fill(first, 200..2_000, 100),
        &|| Way::Within.write(&world, &Rows::new(100..600, 1)).unwrap(),
        &|| world.indexes.iter().for_each(|it| _ = it.retain(|key, _| key[0] % 16 == 0).unwrap()),
        &|| world.indexes.iter().for_each(|index| index.compact().unwrap()),
        &|| fill(second, 0..1_000, 300),
    ];
    let mut taken = Vec::new();
    for change in changes {
        taken.push((first.snapshot(), models_of(&world.indexes)));
        change();
    }
    let stats = world.store.stats();
    assert!(stats.snapshot_memory_bytes <= 64 << 10 && stats.snapshot_disk_bytes > 0, "{stats:?}");
    // The others must not lose what one of them has kept.
    for at in [2, 3, 0, 1, 0] {
        let (snapshot, models) = taken.remove(at);
        assert_shows(&snapshot, &models[0]);
        assert_shows(&snapshot.of(second).unwrap(), &models[1]);
        assert!(!setup.counts_exactly() || snapshot.len().unwrap() == models[0].len());
    }
    let stats = world.store.stats();
    assert_eq!(
        (stats.snapshots, stats.snapshot_memory_bytes, stats.snapshot_disk_bytes),
        (0, 0, 0)
    );
}

#[test]
fn a_snapshot_taken_during_a_long_change_never_shows_it() {
    for commits in [false, true] {
        let world = World::new(Setup::tuned());
        let (before, txn) = (prefill(&world, 300), world.begin(Stage::Optimistic));
        (100..400).for_each(|number| txn.put(&key(number), b"new").unwrap());
        world.enter(&txn, Stage::Long).unwrap();
        let snapshot = world.indexes[0].snapshot();
        (0..100).for_each(|number| txn.remove(&key(number)).unwrap());
        if commits {
            txn.commit().unwrap();
        } else {
            drop(txn);
        }
        fill(&world.indexes[0], 0..400, 100);
        assert_shows(&snapshot, &before[0]);
    }
}

#[test]
fn a_snapshot_has_no_index_that_came_later_or_is_gone() {
    let world = World::new(Setup::tuned());
    let snapshot = world.indexes[0].snapshot();
    let later = world.setup.open_in(&world.store, "later").unwrap();
    assert!(matches!(snapshot.of(&later), Err(Error::NotFound { .. })));
    assert!(snapshot.of(&World::new(Setup::tuned()).indexes[0]).is_err());
    world.indexes[0].clone().destroy().unwrap();
    assert!(snapshot.get(b"key").is_err() && world.indexes[0].snapshot().get(b"key").is_err());
}

#[test]
fn a_reader_of_a_snapshot_finishes_a_value_that_is_replaced_meanwhile() {
    let (index, film) = (Setup::tuned().cache_pages(64).create(), noise(1, 1 << 20));
    index.put(b"film", &film).unwrap();
    let snapshot = index.snapshot();
    let (mut reader, mut read) = (snapshot.reader(b"film").unwrap().unwrap(), vec![0; 1_000]);
    reader.read_exact(&mut read).unwrap();
    index.remove(b"film").unwrap();
    index.compact().unwrap();
    index.put(b"film", &noise(2, 1 << 20)).unwrap();
    assert_eq!(snapshot.get_range(b"film", 70_000..70_100).unwrap().unwrap(), film[70_000..70_100]);
    drop(snapshot);
    reader.read_to_end(&mut read).unwrap();
    assert!(read == film);
}

#[test]
fn a_snapshot_on_a_standby_outlasts_the_primarys_compaction() {
    let world = World::new(Setup::tuned().cache_pages(64));
    let before = prefill(&world, 300);
    let (standby, indexes) = world.open_standby(&world.back_up());
    world.ship_to(&standby);
    let snapshot = indexes[0].snapshot();
    for index in &world.indexes {
        fill(index, 200..1_000, 100);
        index.retain(|key, _| key[0] % 16 == 0).unwrap();
        index.compact().unwrap();
    }
    world.ship_to(&standby);
    assert_shows(&indexes[0].snapshot(), &Model::of(&world.indexes[0]));
    standby.promote().unwrap();
    fill(&indexes[1], 0..300, 300);
    assert_shows(&snapshot, &before[0]);
    assert_shows(&snapshot.of(&indexes[1]).unwrap(), &before[1]);
}

#[test]
fn a_transaction_on_a_standby_reads_one_state_and_cannot_write() {
    let world = World::new(Setup::tuned());
    let (standby, [first, second]) = world.open_standby(&world.back_up());
    let mut runs = 0;
    let both = first.transact(|txn| {
        runs += 1;
        let one = txn.get(b"key")?;
        let written = world.indexes[0].transact(|txn| {
            world.indexes.iter().try_for_each(|index| txn.on(index)?.put(b"key", &key(runs)))
        });
        written.unwrap();
        world.ship_to(&standby);
        Ok([one, txn.on(&second)?.get(b"key")?])
    });
    assert_eq!((both.unwrap(), runs), ([Some(key(1)), Some(key(1))], 2));
    for scans in [false, true] {
        let refusal = first.transact(|txn| {
            if scans {
                txn.len()?;
            }
            txn.put(b"key", &key(txn.count(b"key")?))
        });
        assert!(matches!(refusal, Err(Error::Store(StoreError::ReadOnly))), "{refusal:?}");
    }
}
