//! Keys with very many values.

use std::thread;

use hashidx::HashIndex;
use pagecache::fs::{IoKind, Ios, SimDisk};

use crate::support::{Model, Setup, assert_sound, fill, key, number, value};

on_every_arm!(
    a_stream_yields_each_lasting_value_once_while_its_list_is_packed_and_moved,
    a_stream_is_not_confused_by_values_that_move_to_a_list,
    a_stream_ends_when_its_key_is_removed,
);

fn add_values(index: &HashIndex, key: &[u8], numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| _ = index.insert(key, &value(number, 8)).unwrap());
}

fn page_requests(index: &HashIndex, work: impl FnOnce()) -> u64 {
    let requests = || {
        let stats = index.store().pool().stats();
        stats.hits + stats.misses
    };
    let before = requests();
    work();
    requests() - before
}

#[test]
fn a_million_values_under_one_key_burden_neither_inserts_nor_neighbours() {
    let index = Setup::tuned().create();
    fill(&index, 0..100, 8);
    add_values(&index, b"hot", 0..999_000);
    // The bucket's page for the shortcut and for the plan, and the last page of the list.
    assert!(page_requests(&index, || add_values(&index, b"hot", 999_000..1_000_000)) < 3_100);
    assert_eq!(
        page_requests(&index, || (0..100)
            .for_each(|it| assert!(index.contains(&key(it)).unwrap()))),
        100
    );
    let stats = index.stats().unwrap();
    assert!(stats.buckets == 1 && stats.pages * 8192 < 11_000_000, "{stats:?}");

    let (mut values, mut sum) = (index.values(b"hot").unwrap(), 0);
    let requests = page_requests(&index, || {
        while let Some(value) = values.try_next().unwrap() {
            sum += number(value);
        }
    });
    assert!(sum == 999_999 * 1_000_000 / 2 && requests < 5 * stats.list_pages, "{requests}");

    assert_eq!(index.remove(b"hot").unwrap().removed(), 1_000_000);
    assert_eq!(index.stats().unwrap().list_pages, 0);
    Setup::tuned().assert_holds(&index, &Model::numbered(0..100, 8));
}

#[test]
fn the_file_stays_linear_in_the_data_whatever_the_keys_repeat() {
    // Among them, the counts that just tip a key into a list of its own.
    for (values_per_key, value_bytes) in
        [(1, 8), (88, 8), (89, 8), (100, 0), (2, 790), (1, 2040), (2, 2040), (2000, 8)]
    {
        let (index, entry_bytes) = (Setup::tuned().create(), 8 + value_bytes as u64);
        let entries = 300_000 / entry_bytes;
        for number in 0..entries {
            index.insert(&key(number / values_per_key), &value(number, value_bytes)).unwrap();
        }
        let file_bytes = index.stats().unwrap().pages * 8192;
        assert!(
            file_bytes < 12 * entries * entry_bytes,
            "{values_per_key} x {value_bytes}: {file_bytes}"
        );
        assert_sound(&index);
    }
}

fn a_stream_yields_each_lasting_value_once_while_its_list_is_packed_and_moved(setup: Setup) {
    let index = setup.create();
    fill(&index, 0..3_000, 100);
    add_values(&index, b"hot", 0..20_000);
    let mut stream = index.values(b"hot").unwrap().map(|value| number(&value.unwrap()));
    let mut seen: Vec<_> = stream.by_ref().take(5_000).collect();
    index.retain(|key, value| key == b"hot" && number(value).is_multiple_of(5)).unwrap();
    seen.extend(stream.by_ref().take(1_500));
    index.compact().unwrap();
    assert!(index.stats().unwrap().pages < 16);
    add_values(&index, b"hot", 20_000..30_000);
    seen.extend(stream);
    seen.retain(|number| number % 5 == 0);
    seen.sort_unstable();
    assert!(seen.into_iter().eq((0..20_000).step_by(5)));
    assert_sound(&index);
}

fn a_stream_is_not_confused_by_values_that_move_to_a_list(setup: Setup) {
    let index = setup.create();
    add_values(&index, b"hot", 0..50);
    let (values, scan) = (index.values(b"hot").unwrap(), index.scan());
    add_values(&index, b"hot", 50..5_000);
    assert_eq!((values.count(), scan.count()), (50, 5_000));
}

fn a_stream_ends_when_its_key_is_removed(setup: Setup) {
    let index = setup.create();
    add_values(&index, b"hot", 0..5_000);
    let mut stream = index.values(b"hot").unwrap().map(|value| number(&value.unwrap()));
    stream.next().unwrap();
    index.remove(b"hot").unwrap();
    // These take over the freed pages.
    add_values(&index, b"other", 10_000..15_000);
    add_values(&index, b"hot", 20_000..25_000);
    assert!(stream.all(|number| number < 1_000));
}

#[test]
fn a_list_that_serves_as_a_queue_stays_short() {
    let index = Setup::tuned().create();
    add_values(&index, b"queue", 0..2_000);
    // The first value stays, so the pages that empty are not the first.
    for number in 2_000..22_000 {
        add_values(&index, b"queue", number..number + 1);
        assert_eq!(index.remove_value(b"queue", &value(number - 1_999, 8)).unwrap().removed(), 1);
    }
    assert!(index.stats().unwrap().list_pages <= 6);
    assert_sound(&index);
}

fn lists_of_200_values(index: &HashIndex, keys: u64) {
    (0..keys).for_each(|id| add_values(index, &key(id), 0..200));
    assert_eq!(index.stats().unwrap().list_pages, keys);
}

#[test]
fn compaction_returns_the_pages_of_lists_that_have_shrunk() {
    let index = Setup::tuned().create();
    lists_of_200_values(&index, 100);
    index.retain(|_, value| number(value) < 10).unwrap();
    index.compact().unwrap();
    let stats = index.stats().unwrap();
    assert!(stats.list_pages == 0 && stats.lag_bytes == 0 && stats.pages < 12, "{stats:?}");
    let entries = (0..1_000).map(|at| (key(at / 10), value(at % 10, 8)));
    Setup::tuned().assert_holds(&index, &entries.collect());
}

#[test]
fn a_stream_keeps_its_list_from_being_dissolved_or_else_says_so() {
    let index = Setup::tuned().create();
    let other_opening = Setup::tuned().open_in(index.store(), "index").unwrap();
    lists_of_200_values(&index, 1);
    index.retain(|_, value| number(value) < 10).unwrap();
    let [own, other] = [&index, &other_opening].map(|index| index.values(&key(0)).unwrap());
    index.compact().unwrap();
    assert_eq!(own.map(Result::unwrap).count(), 10);
    index.compact().unwrap();
    assert!(matches!(other.collect::<Vec<_>>()[..], [Err(hashidx::Error::Interrupted)]));
}

#[test]
fn a_stream_is_not_interrupted_by_a_compaction_of_its_own_opening() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let index = setup.open(&disk);
    fill(&index, 10..5_000, 8);
    lists_of_200_values(&index, 2);
    (10..200).for_each(|at| _ = index.remove_value(&key(0), &value(at, 8)).unwrap());
    index.close().unwrap();

    // At one of its few reads, the compaction is about to dissolve the small list.
    let dissolves_beside_stream = |read| {
        let disk = disk.fork(0);
        let index = setup.open(&disk);
        (5_000..15_000).for_each(|absent| _ = index.get(&key(absent)).unwrap());
        assert_eq!(index.values(&key(1)).unwrap().count(), 200);
        let pause = disk.pause(Ios::of(IoKind::Read).path_contains(".pages").nth(read));
        let stream = thread::scope(|scope| {
            scope.spawn(|| index.compact().unwrap());
            pause.wait();
            let stream = index.values(&key(1)).unwrap();
            pause.resume();
            stream
        });
        let has_dissolved = index.stats().unwrap().list_pages == 1;
        index.remove(&key(1)).unwrap();
        assert_eq!(stream.map(Result::unwrap).count(), 0);
        has_dissolved
    };
    assert!((0..20).any(dissolves_beside_stream));
}
