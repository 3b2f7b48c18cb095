//! Keys with very many values.

use hashidx::{Batch, HashIndex, KEY_BYTES_MAX};

use crate::support::{Model, Setup, assert_sound, fill, key, noise, number, page_requests, value};

on_every_arm!(
    a_stream_yields_each_lasting_value_once_while_its_tree_is_packed_and_moved,
    a_stream_is_not_confused_by_values_that_move_to_a_tree,
    a_stream_yields_no_other_keys_values_after_its_own_is_removed,
    a_tree_holds_values_of_any_size_and_any_number_of_copies,
);
when_all_keys_collide!(a_tree_holds_values_of_any_size_and_any_number_of_copies);

fn add_values(index: &HashIndex, key: &[u8], numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| _ = index.insert(key, &value(number, 8)).unwrap());
}

#[test]
fn one_of_a_million_values_costs_a_few_pages_and_burdens_no_neighbour() {
    let index = Setup::tuned().cache_pages(8192).create();
    fill(&index, 0..100, 8);
    add_values(&index, b"hot", 0..999_000);
    let last = || (999_000..1_000_000).map(|number| value(number, 8));
    let add = || add_values(&index, b"hot", 999_000..1_000_000);
    assert!(page_requests(&index, add) < 5_200);
    let find = || last().for_each(|it| assert!(index.contains_value(b"hot", &it).unwrap()));
    assert!(page_requests(&index, find) < 4_200);
    let remove =
        || last().for_each(|it| assert_eq!(index.remove_value(b"hot", &it).unwrap().removed(), 1));
    assert!(page_requests(&index, remove) < 7_200);
    assert!(last().all(|it| !index.contains_value(b"hot", &it).unwrap()));
    add();
    assert_eq!(
        page_requests(&index, || (0..100)
            .for_each(|it| assert!(index.contains(&key(it)).unwrap()))),
        100
    );
    let stats = index.stats().unwrap();
    assert!(stats.buckets == 1 && stats.pages * 8192 < 40_000_000, "{stats:?}");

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
    // Among them, the counts that just tip a key into a tree of its own.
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

fn a_stream_yields_each_lasting_value_once_while_its_tree_is_packed_and_moved(setup: Setup) {
    let index = setup.create();
    fill(&index, 0..3_000, 100);
    add_values(&index, b"hot", 0..20_000);
    let mut stream = index.values(b"hot").unwrap().map(|value| number(&value.unwrap()));
    let mut seen: Vec<_> = stream.by_ref().take(5_000).collect();
    index.retain(|key, value| key == b"hot" && number(value).is_multiple_of(5)).unwrap();
    seen.extend(stream.by_ref().take(1_500));
    index.compact().unwrap();
    assert!(index.stats().unwrap().pages < 32);
    add_values(&index, b"hot", 20_000..30_000);
    seen.extend(stream);
    seen.retain(|&number| number % 5 == 0 && number < 20_000);
    seen.sort_unstable();
    assert!(seen.into_iter().eq((0..20_000).step_by(5)));
    assert_sound(&index);
}

fn a_stream_is_not_confused_by_values_that_move_to_a_tree(setup: Setup) {
    let index = setup.create();
    add_values(&index, b"hot", 0..50);
    let (values, scan) = (index.values(b"hot").unwrap(), index.scan());
    add_values(&index, b"hot", 50..5_000);
    assert_eq!((values.count(), scan.count()), (50, 50));
}

fn a_stream_yields_no_other_keys_values_after_its_own_is_removed(setup: Setup) {
    let index = setup.create();
    add_values(&index, b"hot", 0..5_000);
    let mut stream = index.values(b"hot").unwrap().map(|value| number(&value.unwrap()));
    stream.next().unwrap();
    index.remove(b"hot").unwrap();
    // These take over the freed pages.
    add_values(&index, b"other", 10_000..15_000);
    add_values(&index, b"hot", 20_000..25_000);
    assert!(stream.all(|number| !(10_000..15_000).contains(&number)));
}

#[test]
fn a_tree_that_serves_as_a_queue_stays_small() {
    let index = Setup::tuned().create();
    add_values(&index, b"queue", 0..2_000);
    for number in 2_000..22_000 {
        add_values(&index, b"queue", number..number + 1);
        assert_eq!(index.remove_value(b"queue", &value(number - 1_999, 8)).unwrap().removed(), 1);
    }
    assert!(index.stats().unwrap().list_pages <= 16);
    assert_sound(&index);
}

#[test]
fn a_tree_of_three_levels_shrinks_with_its_values_and_goes_with_the_last_few() {
    let (index, values) = (Setup::tuned().create(), |at| value(at, 256));
    (0..25_000).for_each(|at| _ = index.insert(b"hot", &values(at)).unwrap());
    assert!(index.stats().unwrap().list_pages > 1000);
    assert_sound(&index);
    for (gone, pages_max) in [(1000..25_000, 200), (30..1000, 8), (2..30, 0)] {
        gone.for_each(|at| {
            assert_eq!(index.remove_value(b"hot", &values(at)).unwrap().removed(), 1)
        });
        assert!(index.stats().unwrap().list_pages <= pages_max, "{:?}", index.stats());
        assert_sound(&index);
    }
    Setup::tuned().assert_holds(&index, &(0..2).map(|at| (b"hot".into(), values(at))).collect());
}

#[test]
fn a_stream_goes_on_when_its_values_move_back_to_the_bucket() {
    let index = Setup::tuned().create();
    add_values(&index, b"hot", 0..3000);
    let other_opening = Setup::tuned().open_in(index.store(), "index").unwrap();
    let mut stream = other_opening.values(b"hot").unwrap().map(|it| number(&it.unwrap()));
    let mut seen: Vec<_> = stream.by_ref().take(1500).collect();
    index.retain(|_, value| number(value) < 20).unwrap();
    assert_eq!(index.stats().unwrap().list_pages, 0);
    seen.extend(stream);
    seen.retain(|&number| number < 20);
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..20));
}

fn a_tree_holds_values_of_any_size_and_any_number_of_copies(setup: Setup) {
    let (index, mut model) = (setup.create(), Model::default());
    let keys = [8, 300, 2048, 2049, KEY_BYTES_MAX].map(|bytes| noise(1, bytes));
    let value =
        |at: u64| noise(at % 45, [0, 8, 256, 257, 1500, 9000, 30_000][at as usize % 45 % 7]);
    for key in &keys {
        let mut batch = Batch::new();
        (0..60).for_each(|at| _ = batch.insert(key, &value(at)));
        index.commit(&batch).unwrap();
        (60..100).for_each(|at| _ = index.insert(key, &value(at)).unwrap());
        index.commit(&batch).unwrap();
        (0..100).chain(0..60).for_each(|at| model.insert(key, &value(at)));
    }
    assert_eq!(index.stats().unwrap().list_pages, keys.len() as u64);
    setup.assert_holds(&index, &model);
    for (key, at) in keys.iter().flat_map(|key| (0..150).map(move |at| (key, at * 7))) {
        assert_eq!(
            index.contains_value(key, &value(at)).unwrap(),
            model.values(key).contains(&value(at))
        );
        assert_eq!(
            index.remove_value(key, &value(at)).unwrap().removed(),
            model.remove_value(key, &value(at))
        );
    }
    index.compact().unwrap();
    setup.assert_holds(&index, &model);
    keys.iter().for_each(|key| assert_eq!(index.remove(key).unwrap().removed(), model.remove(key)));
    index.compact().unwrap();
    assert_eq!(index.stats().unwrap().pages, 4);
}

#[test]
fn equal_values_of_one_key_are_stored_once() {
    let (index, value) = (Setup::tuned().create(), noise(1, 500));
    (0..50_000).for_each(|_| _ = index.insert(b"hot", &value).unwrap());
    assert!(index.stats().unwrap().pages < 12);
    assert_eq!(index.values(b"hot").unwrap().count(), 50_000);
    assert_eq!(index.retain(|_, _| false).unwrap(), 50_000);
    assert_sound(&index);
}
