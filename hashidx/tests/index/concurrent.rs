//! Many threads at once, with vacuum, compaction and checks beside them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use hashidx::{Batch, HashIndex};
use pagecache::fs::SimDisk;

use crate::support::{
    DIR, FAT, Model, Setup, assert_sound, fill, key, number, sorted_values, value,
};

on_every_arm!(
    each_key_has_a_history_that_a_model_allows,
    contended_swaps_and_unique_inserts_each_have_one_winner,
    batches_from_many_threads_are_seen_whole,
    a_batch_keeps_its_order_while_its_buckets_split_and_move,
    a_check_beside_a_compaction_and_a_bulk_load_finds_nothing,
    two_openings_of_one_index_split_and_merge_side_by_side,
);

/// Runs `work` on `threads` threads, and each of `beside` in a loop until they are done.
fn run(
    index: &HashIndex,
    threads: u64,
    work: impl Fn(&HashIndex, u64) + Sync,
    beside: &[&(dyn Fn() + Sync)],
) {
    let (done, work) = (&AtomicBool::new(false), &work);
    thread::scope(|scope| {
        for task in beside {
            scope.spawn(move || {
                while !done.load(SeqCst) {
                    task();
                    thread::yield_now();
                }
            });
        }
        let spawn = |thread| scope.spawn(move || work(&index.clone(), thread));
        let workers: Vec<_> = (0..threads).map(spawn).collect();
        let outcomes: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
        done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    assert_eq!(index.stats().unwrap().failed_upkeep, 0);
}

/// One writer appends numbers to a key and removes the oldest, so its values are always a range.
/// Each end of the range is announced before it moves, and confirmed after.
#[derive(Default)]
struct History {
    start: [AtomicU64; 2],
    end: [AtomicU64; 2],
}

const ANNOUNCED: usize = 0;
const CONFIRMED: usize = 1;

impl History {
    fn range(&self) -> Range<u64> {
        self.start[CONFIRMED].load(SeqCst)..self.end[CONFIRMED].load(SeqCst)
    }

    fn write(&self, index: &HashIndex, key: &[u8], rng: &mut Rng) {
        let Range { start, end } = self.range();
        let (choice, new) = (rng.u8(..100), value(end, 150));
        let moved = match choice {
            0..72 => start..end + 1,
            72..98 => (start + 1).min(end)..end,
            98 => end..end,
            _ => end..end + 1,
        };
        self.start[ANNOUNCED].store(moved.start, SeqCst);
        self.end[ANNOUNCED].store(moved.end, SeqCst);
        let commit = match choice {
            0..72 => index.insert(key, &new),
            72..98 => index.remove_value(key, &value(start, 150)),
            98 => index.remove(key),
            _ => index.put(key, &new),
        };
        assert_eq!(commit.unwrap().removed(), moved.start - start);
        self.start[CONFIRMED].store(moved.start, SeqCst);
        self.end[CONFIRMED].store(moved.end, SeqCst);
    }

    /// Holds what a read saw against the `earlier` range, from before the read began.
    fn verify(&self, earlier: Range<u64>, mut seen: Vec<u64>, sees_all: bool) {
        let possible = earlier.start..self.end[ANNOUNCED].load(SeqCst);
        let mut lasting = self.start[ANNOUNCED].load(SeqCst)..earlier.end;
        seen.sort_unstable();
        assert!(
            seen.is_sorted_by(|a, b| a < b) && seen.iter().all(|it| possible.contains(it)),
            "{seen:?} {possible:?}"
        );
        assert!(lasting.is_empty() || !seen.is_empty(), "a false miss");
        assert!(
            !sees_all || lasting.all(|it| seen.binary_search(&it).is_ok()),
            "{seen:?} {lasting:?}"
        );
    }
}

fn each_key_has_a_history_that_a_model_allows(setup: Setup) {
    const WRITERS: u64 = 6;
    for (setup, keys, writes) in
        [(setup.cache_pages(64), 600, 3_000), (setup.hash_mask(0).cache_pages(96), 60, 700)]
    {
        let index = setup.create();
        let histories: Vec<History> = (0..keys).map(|_| History::default()).collect();
        let write = |index: &HashIndex, writer| {
            let mut rng = Rng::with_seed(writer);
            for _ in 0..writes {
                // Each writer's first key is hot.
                let id = writer + WRITERS * rng.u64(..keys / WRITERS) * u64::from(rng.u8(..4) > 0);
                histories[id as usize].write(index, &key(id), &mut rng);
            }
        };
        let read = || {
            for (id, history) in (0..).zip(&histories) {
                let (earlier, one) = (history.range(), index.get_with(&key(id), number).unwrap());
                history.verify(earlier, one.into_iter().collect(), false);
                let (earlier, all) = (history.range(), index.values(&key(id)).unwrap());
                history.verify(earlier, all.map(|value| number(&value.unwrap())).collect(), true);
            }
        };
        let scan = || {
            let (earlier, seen) =
                (histories.iter().map(History::range).collect::<Vec<_>>(), Model::of(&index));
            for ((id, history), earlier) in (0..).zip(&histories).zip(earlier) {
                history.verify(
                    earlier,
                    seen.values(&key(id)).iter().map(|it| number(it)).collect(),
                    true,
                );
            }
        };
        let maintain = || {
            fill(&index, 10_000..10_100, 300);
            assert_eq!(index.retain(|key, _| number(key) < 10_000).unwrap(), 100);
            index.compact().unwrap();
            assert_eq!(index.check().unwrap().problems, []);
        };
        run(&index, WRITERS, write, &[&read, &scan, &maintain]);
        let entries = (0..)
            .zip(&histories)
            .flat_map(|(id, it)| it.range().map(move |at| (key(id), value(at, 150))));
        setup.assert_holds(&index, &entries.collect());
    }
}

fn contended_swaps_and_unique_inserts_each_have_one_winner(setup: Setup) {
    let index = setup.cache_pages(128).create();
    index.insert(b"counter", &key(0)).unwrap();
    let claim_keys = |index: &HashIndex, thread| {
        for id in 0..2_000 {
            if index.compare_and_swap(&key(id), None, Some(&value(thread, 100))).unwrap().is_none()
            {
                continue;
            }
            // The length varies, so that the value moves between pages.
            while let Some(old) = index.get(b"counter").unwrap().or_else(|| panic!("a false miss"))
                && let new = value(number(&old) + 1, 8 + id as usize % 500)
                && index.compare_and_swap(b"counter", Some(&old), Some(&new)).unwrap().is_none()
            {
            }
        }
    };
    run(&index, 16, claim_keys, &[]);
    assert_eq!(
        sorted_values(&index, b"counter").iter().map(|it| number(it)).collect::<Vec<_>>(),
        [2_000]
    );
    assert_eq!(index.scan().count(), 2_001);
    assert_sound(&index);
}

fn batches_from_many_threads_are_seen_whole(setup: Setup) {
    const KEYS: u64 = 60;
    let (index, commits) = (setup.cache_pages(1200).create(), AtomicU64::new(0));
    let write = |index: &HashIndex, thread| {
        let mut rng = Rng::with_seed(thread);
        for _ in 0..40 {
            let (mut batch, mut ids) = (Batch::new(), (0..KEYS).collect::<Vec<_>>());
            let stamp = commits.fetch_add(1, SeqCst);
            rng.shuffle(&mut ids);
            for id in ids {
                batch.insert(&key(id), &key(stamp)).insert(&key(KEYS * (stamp + 1) + id), &[0; 30]);
            }
            index.commit(&batch).unwrap();
        }
    };
    // Whatever one key shows, a key that is read later shows too.
    let read = || {
        let mut seen = Vec::new();
        for id in 0..KEYS {
            let later = sorted_values(&index, &key(id));
            assert!(seen.iter().all(|stamp| later.binary_search(stamp).is_ok()));
            seen = later;
        }
    };
    run(&index, 8, write, &[&read, &|| index.compact().unwrap()]);
    assert_eq!(index.check().unwrap().entries, 8 * 40 * 2 * KEYS);
    assert_sound(&index);
}

fn two_openings_of_one_index_split_and_merge_side_by_side(setup: Setup) {
    let store = setup.store_options(&SimDisk::new(1)).open(DIR).unwrap();
    let open = || setup.open_in(&store, "index").unwrap();
    let index = open();
    let churn = |_: &HashIndex, thread| {
        let (index, first) = (open(), thread * 1_280);
        for _ in 0..3 {
            fill(&index, first..first + 1_280, 100);
            (first..first + 1_280)
                .for_each(|it| assert_eq!(index.remove(&key(it)).unwrap().removed(), 1));
            index.compact().unwrap();
        }
        fill(&index, first..first + 1_280, 100);
    };
    run(&index, 4, churn, &[]);
    setup.assert_holds(&index, &Model::numbered(0..4 * 1_280, 100));
}

fn a_batch_keeps_its_order_while_its_buckets_split_and_move(setup: Setup) {
    let index = setup.fill_percent(10).create();
    let write = |index: &HashIndex, thread| {
        let ids = thread * 100..(thread + 1) * 100;
        for round in 0..150 {
            // A key's two edits lie far apart, so that its bucket can change between them.
            let mut batch = Batch::new();
            ids.clone().for_each(|id| _ = batch.remove(&key(id)));
            ids.clone().for_each(|id| _ = batch.insert_unique(&key(id), &key(round)));
            assert_eq!(index.commit(&batch).unwrap().removed(), round.min(1) * 100);
        }
    };
    let reshape = || {
        fill(&index, 1_000..2_280, FAT);
        (1_000..2_280).for_each(|id| _ = index.remove(&key(id)).unwrap());
        index.compact().unwrap();
    };
    run(&index, 3, write, &[&reshape]);
    assert_eq!(Model::of(&index), (0..300).map(|id| (key(id), key(149))).collect());
}

fn a_check_beside_a_compaction_and_a_bulk_load_finds_nothing(setup: Setup) {
    let index = setup.create();
    let churn = |index: &HashIndex, thread| {
        let ids = thread * 1_000..(thread + 1) * 1_000;
        for _ in 0..8 {
            let mut load = index.bulk_load(0);
            ids.clone().for_each(|id| load.push(&key(id), &value(id, 300)).unwrap());
            load.finish().unwrap();
            ids.clone().for_each(|id| assert_eq!(index.remove(&key(id)).unwrap().removed(), 1));
            index.compact().unwrap();
        }
    };
    run(&index, 2, churn, &[&|| assert_eq!(index.check().unwrap().problems, [])]);
    setup.assert_holds(&index, &Model::default());
}
