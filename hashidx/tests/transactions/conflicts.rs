//! What is a conflict and what is none, and how `transact` gets past one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use hashidx::{Error, HashIndex, OnExisting, Transaction};

use crate::support::{FAT, ONE_BUCKET, PER_PAGE, Setup, fill, key, number, value, within_time};
use crate::world::{Stage, World, unless_conflict};

on_every_arm!(upkeep_is_no_conflict);

fn upkeep_is_no_conflict(setup: Setup) {
    let world = World::new(setup);
    let index = &world.indexes[0];
    let mut txns = Vec::new();
    fill(index, (0..50).chain([7; 300]), 300);
    for stage in Stage::SHARING {
        let txn = world.begin(stage);
        (0..25).for_each(|number| assert!(txn.get(&key(number)).unwrap().is_some()));
        assert_eq!((txn.count(&key(7)).unwrap(), txn.get(b"absent").unwrap()), (301, None));
        txns.push(txn);
    }
    let buckets = index.stats().unwrap().buckets;
    fill(index, 1_000..4_000, 300);
    assert!(index.stats().unwrap().buckets > buckets);
    index.retain(|key, _| number(key) < 1_000).unwrap();
    index.compact().unwrap();
    for txn in txns {
        (25..50).for_each(|at| assert_eq!(txn.get(&key(at)).unwrap(), Some(value(at, 300))));
        txn.insert(b"written", b"").unwrap();
        txn.commit().unwrap();
    }
    assert_eq!(world.store.stats().conflicts, 0);
}

#[test]
fn upkeep_is_no_conflict_even_for_a_scan() {
    let world = World::new(Setup::tuned());
    let index = &world.indexes[0];
    fill(index, (0..2_000).chain([7; 300]), 300);
    (0..2_000).filter(|at| at % 4 < 3).for_each(|at| _ = index.remove(&key(at)).unwrap());
    let txn = index.begin();
    assert_eq!(txn.scan().unwrap().count(), 800);
    txn.put(b"count", &key(800)).unwrap();

    let before = index.stats().unwrap();
    index.reserve(10_000, FAT).unwrap();
    assert!(index.stats().unwrap().buckets > before.buckets);
    index.vacuum().unwrap();
    index.compact().unwrap();
    assert!(index.stats().unwrap().value_pages < before.value_pages);
    world.indexes[1].insert(b"another", b"index").unwrap();
    index.remove(b"absent").unwrap();
    txn.commit().unwrap();
}

#[test]
fn a_commit_conflicts_only_if_an_answer_is_no_longer_true() {
    type Read = fn(&Transaction<'_>) -> Result<(), Error>;
    // The key has the value `a`. These say whether it may gain `b`, have `b` instead, and be put back.
    let reads: [(Read, [bool; 3]); 8] = [
        (|txn| txn.put(b"key", b"c"), [true, true, true]),
        (|txn| txn.contains(b"key").map(drop), [true, true, true]),
        (|txn| txn.get(b"key").map(drop), [true, false, true]),
        (|txn| txn.remove_value(b"key", b"a").map(drop), [true, false, true]),
        (|txn| txn.contains_value(b"key", b"b").map(drop), [false, false, true]),
        (|txn| txn.count(b"key").map(drop), [false, true, true]),
        (|txn| txn.values(b"key").map(drop), [false, false, true]),
        (|txn| txn.len().map(drop), [false, false, false]),
    ];
    let world = World::new(Setup::tuned());
    let index = &world.indexes[0];
    for stage in Stage::SHARING {
        for (row, (read, expected)) in reads.into_iter().enumerate() {
            let commits = [0, 1, 2].map(|change| {
                index.put(b"key", b"a").unwrap();
                let txn = world.begin(stage);
                read(&txn).unwrap();
                txn.put(b"other", b"").unwrap();
                if change == 0 { index.insert(b"key", b"b") } else { index.put(b"key", b"b") }
                    .unwrap();
                if change == 2 {
                    index.put(b"key", b"a").unwrap();
                }
                unless_conflict(txn.commit()).is_some()
            });
            assert_eq!(commits, expected, "row {row}, {stage:?}");
        }
    }
}

#[test]
fn after_a_conflict_every_call_fails() {
    let world = World::new(Setup::tuned());
    let (index, txn) = (&world.indexes[0], world.begin(Stage::Optimistic));
    assert_eq!(txn.get(b"key").unwrap(), None);
    txn.put(b"written", b"").unwrap();
    index.put(b"key", b"").unwrap();
    let calls = [
        txn.get(b"key").map(drop),
        txn.get(b"written").map(drop),
        txn.put(b"key", b""),
        txn.scan().map(drop),
        txn.on(&world.indexes[1]).map(drop),
        txn.commit().map(drop),
    ];
    assert!(calls.iter().all(|call| matches!(call, Err(Error::Conflict))), "{calls:?}");
    assert_eq!((index.len().unwrap(), world.store.stats().conflicts), (1, 1));
}

#[test]
fn transact_runs_again_even_if_its_work_swallows_the_conflict() {
    let (index, mut runs) = (Setup::tuned().create(), 0);
    let answer = index.transact(|txn| {
        runs += 1;
        txn.get(b"key")?;
        if runs == 1 {
            index.put(b"key", b"new")?;
        }
        Ok(txn.get(b"key").unwrap_or_default())
    });
    assert_eq!((answer.unwrap(), runs), (Some(b"new".to_vec()), 2));
}

#[test]
fn transact_gets_through_against_a_writer_that_never_pauses() {
    within_time(|| {
        let world = World::new(Setup::tuned());
        let (index, writes) = (&world.indexes[0], AtomicU64::new(0));
        let count = || writes.load(Ordering::SeqCst);
        let copy = |part: usize, scans: bool| {
            let mut runs = 0;
            let copied = world.indexes[part].transact(|txn| {
                runs += 1;
                let contended = txn.on(index)?;
                if scans {
                    contended.len()?;
                }
                let seen = contended.get(b"key")?.unwrap_or_default();
                // It loses each time that it can.
                let before = count();
                while count() < before + 2 && !world.is_in_long_change() {
                    thread::yield_now();
                }
                txn.put(b"copy", &seen).map(|()| seen)
            });
            assert_eq!(world.indexes[part].get(b"copy").unwrap(), Some(copied.unwrap()));
            assert!((2..=9).contains(&runs), "{runs}");
        };
        thread::scope(|scope| {
            let loser = scope.spawn(|| (0..4).for_each(|bits| copy(bits % 2, bits >= 2)));
            while !loser.is_finished() {
                index.put(b"key", &key(count())).unwrap();
                writes.fetch_add(1, Ordering::SeqCst);
            }
        });
    });
}

#[test]
fn the_statistics_count_commits_and_conflicts() {
    let world = World::new(Setup::tuned());
    let index = &world.indexes[0];
    let counted = |work: &dyn Fn()| {
        let before = world.store.stats();
        work();
        let after = world.store.stats();
        (after.commits - before.commits, after.conflicts - before.conflicts)
    };
    assert_eq!(counted(&|| fill(index, 0..500, 300)), (500, 0));
    for stage in Stage::ALL {
        let write = || {
            let txn = world.begin(stage);
            (0..200).for_each(|number| txn.insert(&key(number), &value(number, 300)).unwrap());
            txn
        };
        assert_eq!(counted(&|| _ = write().commit().unwrap()), (1, 0), "{stage:?}");
        assert_eq!(counted(&|| drop(write())), (0, 0), "{stage:?}");
    }
    for stage in Stage::SHARING {
        let lose = || {
            let txn = world.begin(stage);
            txn.put(b"count", &key(txn.count(b"key").unwrap())).unwrap();
            index.insert(b"key", b"").unwrap();
            assert!(unless_conflict(txn.commit()).is_none());
        };
        assert_eq!(counted(&lose), (1, 1), "{stage:?}");
    }
    assert_eq!(counted(&|| _ = index.transact(|txn| txn.get(b"key")).unwrap()), (0, 0));
}

#[test]
fn every_kind_of_write_is_noticed_by_a_reader_and_by_a_scan() {
    type Write = fn(&HashIndex, &[u8], &[u8]) -> Result<(), Error>;
    // Each takes the value `old` from the key.
    let writes: [Write; 9] = [
        |index, key, _| index.remove(key).map(drop),
        |index, key, old| index.remove_value(key, old).map(drop),
        |index, key, old| index.put(key, &value(0, old.len())).map(drop),
        |index, key, _| index.put_from(key, &[0; 20_000][..]).map(drop),
        |index, key, old| {
            index.compare_and_swap(key, Some(old), Some(&value(0, old.len()))).map(drop)
        },
        |index, _, old| index.retain(|_, value| value != old).map(drop),
        |index, key, old| index.transact(|txn| txn.put(key, &value(0, old.len()))),
        |index, key, _| {
            let mut load = index.bulk_load(0).on_existing(OnExisting::Replace);
            load.push(key, b"").and_then(|()| load.finish().map(drop))
        },
        |index, key, old| {
            let long = index.store().long_change()?;
            index.within(&long)?.remove_value(key, old)?;
            Ok(long.commit().map(drop)?)
        },
    ];
    // The key lies in a chain of several pages.
    let world = World::new(Setup::tuned().hash_mask(ONE_BUCKET));
    let (index, subject) = (&world.indexes[0], &key(0));
    fill(index, 1_000..1_000 + 2 * PER_PAGE, FAT);
    for (others, bytes) in [(0, 8), (0, 300), (0, 20_000), (400, 40), (400, 300)] {
        for (row, write) in writes.into_iter().enumerate() {
            let old = &value(1, bytes);
            index.put(subject, old).unwrap();
            (0..others).for_each(|at| _ = index.insert(subject, &value(at + 2, bytes)).unwrap());
            let [early, late, scanner] = [0; 3].map(|_| index.begin());
            assert!(early.contains_value(subject, old).unwrap());
            assert!(!late.on(&world.indexes[1]).unwrap().contains(b"mark").unwrap());
            scanner.len().unwrap();

            world.indexes[1].put(b"mark", b"").unwrap();
            write(index, subject, old).unwrap();
            let case = format!("row {row}, {others} others of {bytes} bytes");
            assert_ne!(unless_conflict(late.contains_value(subject, old)), Some(false), "{case}");
            for txn in [early, scanner] {
                txn.put(b"other", b"").unwrap();
                assert!(unless_conflict(txn.commit()).is_none(), "{case}");
            }
            world.indexes[1].remove(b"mark").unwrap();
        }
    }
}

#[test]
fn a_long_change_that_is_rolled_back_is_no_conflict() {
    let world = World::new(Setup::tuned());
    let index = &world.indexes[0];
    for scans in [false, true] {
        let read = || {
            let txn = index.begin();
            assert_eq!(if scans { txn.len() } else { txn.count(&key(0)) }.unwrap(), 0);
            txn.remove(b"absent").unwrap();
            txn
        };
        let (before, long) = (read(), world.store.long_change().unwrap());
        fill(&index.within(&long).unwrap(), 0..500, FAT);
        let during = read();
        drop(long);
        assert_eq!([before, during].map(|txn| txn.commit().is_ok()), [true; 2], "{scans}");
    }
}

#[test]
fn every_value_that_was_read_is_checked_past_the_memory_for_facts() {
    let world = World::new(Setup::tuned());
    let (index, padded) = (&world.indexes[0], |number| value(number, 1_000));
    (0..8).for_each(|number| _ = index.insert(b"key", &padded(number)).unwrap());
    let txn = world.begin(Stage::Optimistic);
    // These absent keys leave 4 KiB of the 8 MiB, so the memory ends amid the values.
    let absent = (0..8).map(|number| value(number, (1 << 20) - 512));
    absent.for_each(|key| assert!(!txn.contains(&key).unwrap()));
    assert_eq!(txn.values(b"key").unwrap().count(), 8);
    txn.put(b"other", b"").unwrap();
    index.insert(b"key", &padded(8)).unwrap();
    assert!(matches!(txn.commit(), Err(Error::Conflict)));
}
