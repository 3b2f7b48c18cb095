//! Space comes back without a call.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use hashidx::{DEFAULT_NAME, Durability, Error, HashIndex};
use pagecache::PageNo;
use pagecache::fs::{SimDisk, Survivors};
use wal::StoreError;

use crate::pages;
use crate::support::{DIR, Model, Setup, assert_sound, fill, hash, key, noise, value};

on_every_arm!(the_file_shrinks_after_a_mass_removal, churn_keeps_the_file_near_its_data);

fn pages(index: &HashIndex) -> u64 {
    index.stats().unwrap().pages
}

fn with_threads(disk: &SimDisk) -> HashIndex {
    let store = Setup::tuned().store_options(disk).background(true).open(DIR).unwrap();
    Setup::tuned().open_in(&store, DEFAULT_NAME).unwrap()
}

fn wait_until(what: &str, is_true: impl Fn() -> bool) {
    let since = Instant::now();
    while !is_true() {
        assert!(since.elapsed() < Duration::from_secs(60), "{what}");
        thread::sleep(Duration::from_millis(20));
    }
}

fn the_file_shrinks_after_a_mass_removal(setup: Setup) {
    for (rows, value_bytes) in [(100_000, 8), (20_000, 200), (2000, 3000), (100, 70_000)] {
        let index = setup.create();
        fill(&index, 0..rows, value_bytes);
        let full = pages(&index);
        // What stays is spread over the whole file.
        (0..rows).filter(|row| row % 20 != 0).for_each(|row| _ = index.remove(&key(row)).unwrap());
        assert!(pages(&index) < full / 6 + 70, "{value_bytes}: {full} to {:?}", index.stats());
        setup.assert_holds(&index, &Model::numbered((0..rows).step_by(20), value_bytes));
        assert_eq!(index.stats().unwrap().failed_upkeep, 0);
    }
}

fn churn_keeps_the_file_near_its_data(setup: Setup) {
    let (index, mut rng) = (setup.cache_pages(200).create(), Rng::with_seed(1));
    let mut sizes = vec![0; 3000];
    for _ in 0..15_000 {
        let (row, size) = (rng.usize(..sizes.len()), [100, 700, 1500, 5000, 9000][rng.usize(..5)]);
        index.put(&key(row as u64), &value(row as u64, size)).unwrap();
        sizes[row] = size;
    }
    assert!(
        pages(&index) * 8192 < sizes.iter().sum::<usize>() as u64 * 16 / 10,
        "{:?}",
        index.stats()
    );
    let rows = (0..).zip(sizes).filter(|&(_, size)| size > 0);
    setup.assert_holds(&index, &rows.map(|(row, size)| (key(row), value(row, size))).collect());
}

#[test]
fn values_fill_their_pages_though_their_keys_exist_or_refuse_them() {
    let (index, mut batch) = (Setup::tuned().create(), hashidx::Batch::new());
    for number in 0..400 {
        index.insert(&key(number % 200), &value(number, 4200)).unwrap();
        assert!(index.insert_unique(&key(0), &value(number, 4200)).is_err());
        batch.clear();
        index.commit(batch.insert(&key(number % 200), &value(number, 1000))).unwrap();
    }
    let stats = index.stats().unwrap();
    assert!(stats.value_pages * 8192 < 400 * 5200 * 11 / 10, "{stats:?}");
}

#[test]
fn keys_that_shrink_to_one_value_give_their_trees_back() {
    let index = Setup::tuned().create();
    for number in 0..30_000 {
        index.insert(&key(number % 1000), &value(number, 50)).unwrap();
    }
    assert_eq!(index.stats().unwrap().list_pages, 1000);
    for number in 1000..30_000 {
        index.remove_value(&key(number % 1000), &value(number, 50)).unwrap();
    }
    // About 40 pages are in use, and a file may keep 32 and a quarter of itself free.
    assert!(pages(&index) < 100, "{:?}", index.stats());
    Setup::tuned().assert_holds(&index, &Model::numbered(0..1000, 50));
}

#[test]
fn each_removal_of_a_key_with_a_small_tree_of_large_values_gives_their_space_back() {
    let index = Setup::tuned().create();
    for _ in 0..4 {
        (0..20).for_each(|seed| _ = index.insert(b"hot", &noise(seed, 100_000)).unwrap());
        index.remove(b"hot").unwrap();
        assert!(pages(&index) < 60, "{:?}", index.stats());
    }
}

#[test]
fn compaction_leaves_value_pages_full_however_they_repack() {
    for seed in 0..40 {
        let (index, mut rng) = (Setup::tuned().create(), Rng::with_seed(seed));
        index.insert(b"gap", &noise(seed, 300_000)).unwrap();
        let sizes = Vec::from_iter((0..2000).map(|_| [60, 60, 1100][rng.usize(..3)]));
        (0..).zip(&sizes).for_each(|(row, &size)| fill(&index, [row], size));
        index.remove(b"gap").unwrap();
        index.compact().unwrap();
        let needed = sizes.iter().sum::<usize>() as u64 / 7200;
        assert!(pages(&index) < needed + 25, "seed {seed}: {needed}, {:?}", index.stats());
    }
}

#[test]
fn the_cleaner_keeps_a_value_that_is_overwritten_and_moved_to_a_tree_behind_its_back() {
    let (index, mut model) = (with_threads(&SimDisk::new(1)), Model::default());
    index.reserve(4000, 1000).unwrap();
    let keys = |low_bits| (0..).map(key).filter(move |key| hash(key) % 64 == low_bits);
    let (mut blocked, mut others) = (keys(0), keys(1));
    // Each value page starts with a record of the first bucket, whose latch will stop the cleaner.
    let (mut overwritten, mut doomed) = (Vec::new(), Vec::new());
    for _ in 0..50 {
        let keys = Vec::from_iter(blocked.next().into_iter().chain(others.by_ref().take(7)));
        keys.iter().for_each(|key| _ = index.insert(key, &value(0, 1000)).unwrap());
        model.insert(&keys[0], &value(0, 1000));
        overwritten.push(keys[1].clone());
        doomed.push(keys[2..].to_vec());
    }
    let (file, mut change) = (index.store().file(DEFAULT_NAME).unwrap(), index.store().change());
    change.latch(&file, PageNo::new(pages::FIRST_PRIMARY)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| doomed.iter().flatten().for_each(|key| _ = index.remove(key).unwrap()));
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(200));
            overwritten.iter().for_each(|key| _ = index.put(key, &value(1, 1000)).unwrap());
            for (key, number) in overwritten.iter().flat_map(|it| (1..20).map(move |n| (it, n))) {
                (number > 1).then(|| index.insert(key, &value(number, 1000)).unwrap());
                model.insert(key, &value(number, 1000));
            }
        });
        thread::sleep(Duration::from_millis(500));
        drop(change);
    });
    Setup::tuned().assert_holds(&index, &model);
}

#[test]
fn readers_and_writers_of_an_index_that_is_destroyed_are_told_so() {
    for seed in 0..30 {
        let index = with_threads(&SimDisk::new(seed));
        let work = |row| {
            index.put(&key(row % 100), &value(row, 300 + row as usize % 7))?;
            index.get(&key(row % 100)).map(drop)
        };
        thread::scope(|scope| {
            let users = [(); 3].map(|()| scope.spawn(|| (0..).try_for_each(work).unwrap_err()));
            thread::sleep(Duration::from_millis(3));
            index.clone().destroy().unwrap();
            for error in users.map(|user| user.join().unwrap()) {
                assert!(matches!(error, Error::Store(StoreError::FileRemoved { .. })), "{error}");
            }
        });
    }
}

#[test]
fn what_died_before_the_index_was_opened_is_cleaned_too() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    // Each opening removes too little to clean, and knows nothing of the others.
    for round in 0..40 {
        let index = setup.open(&disk);
        match round {
            0 => fill(&index, 0..8000, 500),
            _ => (round..8000).step_by(40).for_each(|row| _ = index.remove(&key(row)).unwrap()),
        }
    }
    let index = setup.open(&disk);
    // Of 530. The dead bytes and the free pages that a small file may keep come to 120.
    assert!(pages(&index) < 140, "{:?}", index.stats());
    setup.assert_holds(&index, &Model::numbered((0..8000).step_by(40), 500));
}

#[test]
fn the_background_gives_back_the_file_and_the_log() {
    let disk = SimDisk::new(1);
    let index = with_threads(&disk);
    index.put(b"film", &noise(1, 20_000_000)).unwrap();
    (0..50_000).for_each(|number| _ = index.insert(b"hot", &value(number, 8)).unwrap());
    fill(&index, 0..20_000, 300);
    index.remove(b"film").unwrap();
    index.remove(b"hot").unwrap();
    (100..20_000).for_each(|row| _ = index.remove(&key(row)).unwrap());
    wait_until("the space stays taken", || disk.used_bytes() < 3 << 20);
    Setup::tuned().assert_holds(&index, &Model::numbered(0..100, 300));
    assert_eq!(index.stats().unwrap().failed_upkeep, 0);
}

#[test]
fn an_open_takes_up_what_a_crash_left_of_a_removal() {
    let disk = SimDisk::new(1);
    let index = with_threads(&disk);
    (0..400).for_each(|number| _ = index.insert(b"hot", &value(number, 20_000)).unwrap());
    index.with_durability(Durability::Sync).remove(b"hot").unwrap();
    disk.cut_power(Survivors::random());
    drop(index);
    let index = with_threads(&disk.restart());
    wait_until("the file stays long", || pages(&index) < 80);
    Setup::tuned().assert_holds(&index, &Model::default());
}

#[test]
fn readers_and_writers_see_their_values_while_the_background_moves_them() {
    let index = with_threads(&SimDisk::new(1));
    let model = thread::scope(|scope| {
        let churn = |seed: u64| {
            let (index, mut rng, mut model) = (&index, Rng::with_seed(seed), Model::default());
            for round in 0..6000 {
                let key = key(seed << 32 | rng.u64(..300));
                let value = value(rng.u64(..50), [8, 100, 900, 3000, 20_000][rng.usize(..5)]);
                let is_shrinking = round % 3000 > 2000;
                match rng.u8(..10) {
                    0..3 if !is_shrinking => {
                        (index.insert(&key, &value).map(drop), model.insert(&key, &value)).0
                    }
                    3..6 if !is_shrinking => {
                        model.remove(&key);
                        model.insert(&key, &value);
                        index.put(&key, &value).map(drop)
                    }
                    0..7 => {
                        index.remove(&key).map(|it| assert_eq!(it.removed(), model.remove(&key)))
                    }
                    _ => index.get(&key).map(|found| {
                        let values = model.values(&key);
                        assert!(found.map_or(values.is_empty(), |it| values.contains(&it)));
                    }),
                }
                .unwrap();
            }
            model.0
        };
        let threads = [1, 2, 3, 4].map(|seed| scope.spawn(move || churn(seed)));
        Model(threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect())
    });
    Setup::tuned().assert_holds(&index, &model);
    assert_eq!(index.stats().unwrap().failed_upkeep, 0);
}

#[test]
fn an_index_that_is_told_its_size_splits_no_more_and_keeps_its_buckets() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    for value_bytes in [8, 150] {
        let index = setup.open(&disk);
        index.reserve(30_000, 8 + value_bytes).unwrap();
        let buckets = index.stats().unwrap().buckets;
        drop(index);
        let index = setup.open(&disk);
        fill(&index, 0..30_000, value_bytes);
        let stats = index.stats().unwrap();
        assert!(stats.buckets == buckets && stats.fill > 0.7, "{stats:?}");
        index.retain(|_, _| false).unwrap();
        assert_eq!(index.stats().unwrap().buckets, buckets);
        index.compact().unwrap();
        assert_eq!(index.stats().unwrap().buckets, 1);
        assert!(matches!(index.reserve(u64::MAX, usize::MAX), Err(Error::Full)));
        assert_sound(&index);
    }
}
