//! Keys and values of any size.

use std::io::{self, Read, Seek, SeekFrom};

use fastrand::Rng;
use hashidx::{
    Batch, Durability, Error, IndexOptions, KEY_BYTES_MAX, Keys, VALUE_BYTES_MAX, commit_together,
};
use pagecache::fs::{Ios, SimDisk, Survivors};

use crate::support::{DIR, Model, Setup, assert_sound, key, noise, page_requests, sorted_values};

on_every_arm!(each_size_of_key_and_value_comes_back_through_every_call);
when_all_keys_collide!(each_size_of_key_and_value_comes_back_through_every_call);

/// The bytes of one record that a whole page holds.
const PART: usize = 8152;

/// Each side of where a value leaves the bucket, is split, gets parts, and gets a table of those.
const VALUE_SIZES: [usize; 18] = [
    0,
    56,
    57,
    256,
    257,
    1153,
    1154,
    2048,
    5000,
    8105,
    8106,
    PART,
    PART + 1,
    2 * PART - 60,
    2 * PART - 1,
    128 * PART + 7000,
    129 * PART,
    129 * PART + 8100,
];

fn each_size_of_key_and_value_comes_back_through_every_call(setup: Setup) {
    let (index, mut model) = (setup.cache_pages(64).create(), Model::default());
    for key_bytes in [8, 2048, 2049, PART, KEY_BYTES_MAX] {
        for (at, value_bytes) in VALUE_SIZES.into_iter().enumerate() {
            let seed = (key_bytes * 100 + at) as u64;
            let (key, [a, b, c]) =
                (noise(seed, key_bytes), [1, 2, 3].map(|n| noise(seed << n, value_bytes)));
            index.insert_unique(&key, &a).unwrap();
            assert!(matches!(index.insert_unique(&key, &b), Err(Error::KeyExists { .. })));
            assert!(index.get(&key).unwrap().as_ref() == Some(&a));
            assert!(index.compare_and_swap(&key, Some(&a), Some(&b)).unwrap().is_some());
            assert_eq!(index.get_with(&key, |found| found == b).unwrap(), Some(true));
            assert_eq!(index.put_from(&key, &c[..]).unwrap().removed(), 1);
            let mut calls = 0;
            index.get_many(&[&key], |_, found| calls += u8::from(found == c)).unwrap();
            assert!(calls == 1 && index.contains(&key).unwrap());

            index
                .commit(Batch::new().insert(&key, &a).insert(&key, &b).remove_value(&key, &a))
                .unwrap();
            assert_eq!(index.contains_value(&key, &a).unwrap(), a == b);
            assert_eq!(index.remove_value(&key, &c).unwrap().removed(), 1);
            assert!(sorted_values(&index, &key) == [b]);
            assert_eq!(index.put(&key, &a).unwrap().removed(), 1);
            model.insert(&key, &a);
        }
    }
    setup.assert_holds(&index, &model);
    assert_eq!(index.retain(|_, _| false).unwrap(), model.len());
    index.compact().unwrap();
    assert_eq!(index.stats().unwrap().pages, 4);
}

#[test]
fn a_key_or_a_value_past_its_limit_is_refused_at_once() {
    let index = Setup::tuned().create();
    let (long_key, long_value) = (vec![0; KEY_BYTES_MAX + 1], vec![0; VALUE_BYTES_MAX + 1]);
    let position = index.store().position();
    for (key, value, part) in [(&long_key[..], &b""[..], "key"), (b"key", &long_value, "value")] {
        let refusals =
            [index.insert(key, value), index.put(key, value), index.insert_unique(key, value)];
        for refusal in
            refusals.into_iter().map(|it| it.map(drop)).chain([index.bulk_load(0).push(key, value)])
        {
            assert!(matches!(refusal, Err(Error::EntryTooLarge { what, .. }) if what == part));
        }
    }
    assert!(matches!(index.put_from(&long_key, io::empty()), Err(Error::EntryTooLarge { .. })));
    assert_eq!(index.get(&long_key).unwrap(), None);
    assert_eq!(index.store().position(), position);
}

#[test]
fn a_hash_only_index_takes_large_values_under_keys_of_any_length() {
    let store = Setup::tuned().store_options(&SimDisk::new(1)).open(DIR).unwrap();
    let index = Setup::tuned().index_options().keys(Keys::HashOnly).open_in(&store, "a").unwrap();
    let (key, value) = (noise(1, 2 * KEY_BYTES_MAX), noise(2, 50_000));
    index.insert_from(&key, &value[..]).unwrap();
    let mut copy = Vec::new();
    index.reader(&key).unwrap().unwrap().read_to_end(&mut copy).unwrap();
    assert!(copy == value && index.contains_value(&key, &value).unwrap());
    assert!(matches!(index.put_from(&key, &value[..]), Err(Error::NeedsExactKeys)));
}

#[test]
fn any_range_of_a_value_is_read_from_its_own_pages() {
    let (index, mut rng) = (Setup::tuned().create(), Rng::with_seed(1));
    for (key, value) in [(8, 30), (8, 3000), (8, 40_000), (9000, 20_000), (8, 17_000_000)] {
        let (key, value) = (noise(value as u64, key), noise(1, value));
        index.put(&key, &value).unwrap();
        let mut reader = index.reader(&key).unwrap().unwrap();
        assert_eq!(reader.len(), value.len() as u64);
        for _ in 0..200 {
            let start = rng.usize(..=value.len());
            let end = start + rng.usize(..20_000);
            let expected = &value[start..end.min(value.len())];
            let read = || {
                assert!(
                    index.get_range(&key, start as u64..end as u64).unwrap().unwrap() == expected
                )
            };
            assert!(page_requests(&index, read) <= 14);
            let mut copy = Vec::new();
            reader.seek(SeekFrom::Start(start as u64)).unwrap();
            reader.by_ref().take((end - start) as u64).read_to_end(&mut copy).unwrap();
            assert!(copy == expected);
        }
        assert!(index.get_range(&key, ..).unwrap().unwrap() == value);
        assert_eq!(index.get_range(&key, u64::MAX..=u64::MAX).unwrap().unwrap(), b"");
        assert!(reader.seek(SeekFrom::End(i64::MIN)).is_err());
    }
    assert!(index.reader(b"absent").unwrap().is_none());
}

#[test]
fn a_reader_follows_its_value_when_that_moves_and_never_gives_bytes_of_another() {
    let (index, value) = (Setup::tuned().create(), noise(1, 3_000_000));
    index.put(b"before", &value).unwrap();
    index.put(b"film", &value).unwrap();
    let [mut moved, mut replaced] = [(); 2].map(|()| index.reader(b"film").unwrap().unwrap());
    let mut copy = vec![0; 1000];
    moved.read_exact(&mut copy).unwrap();
    index.remove(b"before").unwrap();
    (0..200).for_each(|number| _ = index.insert(b"film", &key(number)).unwrap());
    index.compact().unwrap();
    assert!(index.stats().unwrap().pages < 400);
    moved.read_to_end(&mut copy).unwrap();
    assert!(copy == value);

    index.put(b"film", &noise(2, value.len())).unwrap();
    let error = replaced.read_to_end(&mut copy).unwrap_err();
    assert!(matches!(error.downcast(), Ok(Error::Interrupted)));
}

struct Fails;

impl Read for Fails {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

#[test]
fn a_source_that_fails_leaves_the_old_value_and_takes_no_space() {
    let index = Setup::tuned().create();
    index.put(b"film", b"old").unwrap();
    let outcome = index.put_from(b"film", io::repeat(1).take(5_000_000).chain(Fails));
    assert!(
        matches!(outcome, Err(Error::Source(it)) if it.kind() == io::ErrorKind::ConnectionReset)
    );
    assert_eq!(index.get(b"film").unwrap().unwrap(), b"old");
    assert!(index.stats().unwrap().pages < 10);
    assert_sound(&index);
}

#[test]
fn a_value_larger_than_the_cache_is_whole_or_absent_after_a_power_cut_at_any_io() {
    let (setup, disk) = (Setup::tuned().cache_pages(16), SimDisk::new(1));
    let index = setup.open(&disk).with_durability(Durability::Sync);
    let [old, new] = [1, 2].map(|seed| noise(seed, 300_000));
    index.put(b"film", &old).unwrap();
    let forks = disk.fork_before(Ios::changes());
    index.put_from(b"film", &new[..]).unwrap();
    let found_new = |fork: SimDisk| {
        fork.cut_power(Survivors::random());
        let index = setup.open(&fork.restart());
        assert_sound(&index);
        let found = index.get(b"film").unwrap().unwrap();
        assert!(found == old || found == new);
        found == new
    };
    assert!(forks.try_iter().map(found_new).filter(|&is_new| !is_new).count() > 20);
    assert!(found_new(disk.fork(0)));
}

#[test]
fn large_values_commit_together_with_other_indexes_or_not_at_all() {
    let a = Setup::tuned().create();
    let b = Setup::tuned().open_in(a.store(), "b").unwrap();
    let (value, mut to_a, mut to_b) = (noise(1, 100_000), Batch::new(), Batch::new());
    to_a.insert(b"x", &value);
    to_b.insert_unique(b"y", &value).insert(b"z", &value[..3000]);
    let commit = || commit_together(a.store().change(), &[(&a, &to_a), (&b, &to_b)], |_| ());
    assert_eq!(commit().unwrap().inserted(), 3);
    assert!(matches!(commit(), Err(Error::KeyExists { .. })));
    assert!(sorted_values(&a, b"x") == [value.clone()] && b.get(b"y").unwrap() == Some(value));
    [a, b].iter().for_each(assert_sound);
}

#[test]
fn a_put_to_each_of_two_indexes_commits_together_in_a_tiny_cache() {
    let options = hashidx::store_options(24 * pagecache::PAGE_BYTES);
    let store = options.file_system(SimDisk::new(0).file_system()).open(DIR).unwrap();
    let [a, b] = ["a", "b"].map(|name| IndexOptions::new().open_in(&store, name).unwrap());
    let mut batch = Batch::new();
    batch.put(b"key", b"value");
    let commit = commit_together(store.change(), &[(&a, &batch), (&b, &batch)], |_| ());
    assert_eq!(commit.unwrap().inserted(), 2);
}

#[test]
fn values_of_any_one_size_take_little_more_than_that() {
    for value_bytes in [150, 1000, 1150, 1200, 2800, 4200, 8200, 12_000, 100_000] {
        let index = Setup::tuned().create();
        let (rows, value) = (4_000_000 / value_bytes as u64, noise(1, value_bytes));
        (0..rows).for_each(|row| _ = index.insert(&noise(row, 24), &value).unwrap());
        let stats = index.stats().unwrap();
        let ratio = ((stats.pages - stats.free_pages) * 8192) as f64
            / (rows * (24 + value_bytes as u64)) as f64;
        assert!(ratio < 1.3, "{value_bytes}: {ratio}");
    }
}

#[test]
fn an_index_with_direct_io_recovers_and_reads_many_pages_at_once() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let options =
        IndexOptions::new().cache_bytes(8 << 20).direct_io(true).durability(Durability::Buffered);
    let value = |number| noise(number, if number % 1000 == 0 { 300_000 } else { 1000 });
    let index = options.open(dir.path().join("db")).unwrap();
    (0..20_000).for_each(|number| _ = index.put(&key(number), &value(number)).unwrap());
    index.store().backup(dir.path().join("copy")).unwrap();

    let index = options.open(dir.path().join("copy")).unwrap();
    let numbers: Vec<_> = (0..3_000).map(|at| at * 7919 % 20_000).collect();
    let (keys, before) =
        (Vec::from_iter(numbers.iter().map(|&it| key(it))), index.store().pool().stats());
    let mut found = 0;
    index.get_many(&keys, |at, bytes| found += u64::from(bytes == value(numbers[at]))).unwrap();
    let after = index.store().pool().stats();
    assert!(
        found == 3_000 && after.read_ahead - before.read_ahead > 5 * (after.misses - before.misses)
    );
    assert_sound(&index);
}

#[test]
fn a_standby_and_a_backup_follow_large_values_and_the_space_that_they_free() {
    let (setup, disk, mut model) =
        (Setup::tuned().cache_pages(64), SimDisk::new(1), Model::default());
    let index = setup.open(&disk);
    index.store().keep_log("standby", index.store().position()).unwrap();
    index.store().backup("/standby").unwrap();
    let standby = setup.store_options(&disk).open_standby("/standby").unwrap();
    let replica = setup.open_in(standby.store(), hashidx::DEFAULT_NAME).unwrap();
    let mut peak = 0;
    for (round, bytes) in (0..).zip([900_000, 5_000, 70_000, 300, 8]) {
        for number in 0..8 {
            let value = noise(round * 8 + number, bytes);
            index.put(&key(number), &value).unwrap();
            model.remove(&key(number));
            model.insert(&key(number), &value);
        }
        standby.apply(index.store().ship(standby.position().unwrap()).unwrap()).unwrap();
        setup.assert_holds(&replica, &model);
        let copy = format!("/backup-{round}");
        index.store().backup(&copy).unwrap();
        let copy = setup.store_options(&disk).open(copy).unwrap();
        setup.assert_holds(&setup.open_in(&copy, hashidx::DEFAULT_NAME).unwrap(), &model);
        peak = peak.max(replica.stats().unwrap().pages);
    }
    assert!(replica.stats().unwrap().pages < peak / 5);
}
