//! Counting, splitting in time, and the reuse and return of pages.

use hashidx::reference::Arm;
use hashidx::{Durability, LAG_BYTES_MAX};
use pagecache::fs::SimDisk;
use wal::Logging;

use crate::pages::{META, PAGES_OFFSET, read};
use crate::support::{FAT, Model, ONE_BUCKET, PER_PAGE, Setup, assert_sound, fill, key, number};

on_every_arm!(
    freed_overflow_pages_are_reused_before_the_file_grows,
    compaction_gives_the_disk_space_back
);

fn freed_overflow_pages_are_reused_before_the_file_grows(setup: Setup) {
    let (index, entries) = (setup.hash_mask(ONE_BUCKET).create(), 20 * PER_PAGE);
    // With so many buckets, the free pages are too few to shrink the file for.
    index.reserve(10 * entries, 8 + FAT).unwrap();
    fill(&index, 0..entries, FAT);
    let grown = index.stats().unwrap();
    assert_eq!(index.retain(|key, _| number(key) < 15 * PER_PAGE).unwrap(), 5 * PER_PAGE);
    let freed = index.stats().unwrap();
    assert_eq!((freed.overflow_pages, freed.free_pages), (14, grown.free_pages + 5));
    fill(&index, 15 * PER_PAGE..entries, FAT);
    assert_eq!(index.stats().unwrap().free_pages, grown.free_pages);
    setup.assert_holds(&index, &Model::numbered(0..entries, FAT));
}

fn compaction_gives_the_disk_space_back(setup: Setup) {
    let disk = SimDisk::new(1);
    let index = setup.open(&disk);
    fill(&index, 0..20_000, 50);
    let file_bytes = || {
        let data =
            disk.files().into_iter().find(|path| path.extension().is_some_and(|it| it == "pages"));
        disk.contents(data.unwrap()).unwrap().len()
    };
    let before = file_bytes();
    index.retain(|key, _| number(key).is_multiple_of(100)).unwrap();
    index.compact().unwrap();
    assert!(file_bytes() < before / 20, "{} of {before}", file_bytes());
    fill(&index, (0..20_000).filter(|number| number % 100 != 0), 50);
    setup.assert_holds(&index, &Model::numbered(0..20_000, 50));
}

#[test]
fn the_overflow_patch_adds_pages_in_batches_and_uses_them_up() {
    let index = Setup::of(Some(Arm::PatchedOverflow)).hash_mask(ONE_BUCKET).create();
    index.reserve(66 * PER_PAGE, 8 + FAT).unwrap();
    let counted = || u32::from_le_bytes(*read(&index, META)[PAGES_OFFSET..].first_chunk().unwrap());
    let (first, mut entries) = (counted(), 0);
    for (overflow_pages, added) in [(0, 0), (1, 64), (64, 64), (65, 128)] {
        let end = overflow_pages * PER_PAGE + 1;
        fill(&index, std::mem::replace(&mut entries, end)..end, FAT);
        assert_eq!(
            (index.stats().unwrap().overflow_pages, counted()),
            (overflow_pages, first + added)
        );
    }
    assert_sound(&index);
}

#[test]
fn only_the_reference_arms_need_the_metapage_for_ordinary_inserts() {
    let arms = [
        (Some(Arm::Baseline), 128),
        (Some(Arm::PatchedCount), 2),
        (Some(Arm::Patched), 2),
        (Some(Arm::PatchedHint), 0),
        (None, 0),
    ];
    for (arm, latches) in arms {
        let index = Setup::of(arm).index_options().timing(true);
        let store = Setup::of(arm).store_options(&SimDisk::new(1)).open("/db").unwrap();
        let index = index.open_in(&store, "index").unwrap();
        fill(&index, [1000], 8);
        index.take_measurements();
        let hits = store.pool().stats().hits;
        fill(&index, 0..128, 8);
        assert_eq!(index.take_measurements().metapage_latches, latches);
        assert_eq!(store.pool().stats().hits - hits, 128 + latches, "nor do they read it");
    }
}

#[test]
fn many_short_lived_writers_lose_no_count_and_keep_the_index_growing() {
    for fill_percent in [10, 75] {
        let setup = Setup::tuned().fill_percent(fill_percent);
        let index = setup.create();
        for wave in 0..40 {
            std::thread::scope(|scope| {
                for first in (0..16).map(|writer| (wave * 16 + writer) * 30) {
                    let handle = index.clone();
                    scope.spawn(move || fill(&handle, first..first + 30, 30));
                }
            });
            assert!(index.stats().unwrap().lag_bytes <= LAG_BYTES_MAX);
        }
        setup.assert_holds(&index, &Model::numbered(0..40 * 16 * 30, 30));
    }
}

#[test]
fn processes_that_each_add_little_and_die_lose_no_count_and_keep_the_index_growing() {
    let mut disk = SimDisk::new(1);
    for first in (0..1_500).step_by(30) {
        let index = Setup::tuned().open(&disk).with_durability(Durability::Written);
        assert_eq!(index.len().unwrap(), first);
        assert!(index.stats().unwrap().lag_bytes < 1024);
        fill(&index, first..first + 30, 8);
        disk.kill();
        disk = disk.restart();
    }
}

#[test]
fn the_count_patch_loses_what_a_handle_has_not_published_until_a_vacuum() {
    let index = Setup::of(Some(Arm::Patched)).create();
    fill(&index.clone(), 0..100, 8);
    assert_eq!(index.len().unwrap(), 64);
    index.vacuum().unwrap();
    assert_eq!(index.len().unwrap(), 100);
}

#[test]
fn a_count_that_is_a_hint_reaches_the_log_with_a_split_or_a_vacuum() {
    let index = Setup::of(Some(Arm::PatchedHint)).create();
    fill(&index, 0..128, 8);
    assert_eq!(index.len().unwrap(), 0);
    fill(&index, 128..6_400, 8);
    let (counted, stats) = (index.len().unwrap(), index.stats().unwrap());
    assert!((5_900..=6_400).contains(&counted) && stats.lag_bytes < 8192, "{counted}, {stats:?}");
    index.vacuum().unwrap();
    Setup::tuned().assert_holds(&index, &Model::numbered(0..6_400, 8));
}

#[test]
fn every_arm_continues_an_index_that_another_wrote() {
    let disk = SimDisk::new(1);
    let arms = [Some(Arm::Baseline), None, Some(Arm::Patched), Some(Arm::PatchedOverflow), None];
    for (round, arm) in (0..).zip(arms) {
        let index = Setup::of(arm).open(&disk);
        fill(&index, round * 1_280..(round + 1) * 1_280, 40);
        Setup::tuned().assert_holds(&index, &Model::numbered(0..(round + 1) * 1_280, 40));
    }
}

#[test]
fn the_tuned_arm_splits_in_time_for_entries_that_the_baseline_counted() {
    let disk = SimDisk::new(1);
    fill(&Setup::of(Some(Arm::Baseline)).open(&disk), 0..1_000, FAT);
    let index = Setup::tuned().open(&disk);
    fill(&index, 1_000..2_000, FAT);
    assert!(index.stats().unwrap().lag_bytes < 8_192);
    Setup::tuned().assert_holds(&index, &Model::numbered(0..2_000, FAT));
}

#[test]
fn handles_keep_splitting_in_time_beside_a_later_opening_and_after_a_promotion() {
    let (disk, baseline) = (SimDisk::new(1), Setup::of(Some(Arm::Baseline)));
    let first = baseline.open(&disk);
    fill(&first, 0..1_000, FAT);
    first.store().backup("/copy").unwrap();
    drop(Setup::tuned().open_in(first.store(), hashidx::DEFAULT_NAME).unwrap());

    let standby = baseline.store_options(&disk).open_standby("/copy").unwrap();
    let promoted = Setup::tuned().open_in(standby.store(), hashidx::DEFAULT_NAME).unwrap();
    standby.promote().unwrap();
    for index in [first, promoted] {
        fill(&index, 1_000..1_900, FAT);
        assert!(index.stats().unwrap().lag_bytes < 8_192);
    }
}

#[test]
fn an_index_grows_past_its_second_bitmap_page_and_shrinks_back() {
    for setup in [Setup::tuned(), Setup::of(Some(Arm::Patched))] {
        let dir = tempfile::tempdir().unwrap();
        let options = setup.index_options().cache_bytes(640 << 20).logging(Logging::Unlogged);
        let index = options.durability(Durability::Buffered).open(dir.path()).unwrap();
        index.reserve(66_000 * 72, 8 + FAT).unwrap();
        fill(&index, 0..128, FAT);
        assert!(index.stats().unwrap().pages > 66_000);
        assert_sound(&index);
        index.compact().unwrap();
        assert!(index.stats().unwrap().pages < 10);
        setup.assert_holds(&index, &Model::numbered(0..128, FAT));
    }
}

#[test]
fn a_scan_yields_each_lasting_entry_once_across_splits_and_merges() {
    let index = Setup::tuned().create();
    fill(&index, 0..3_000, 20);
    let (mut scan, mut seen) = (index.scan().map(|entry| number(&entry.unwrap().0)), Vec::new());
    for _ in 0..4 {
        seen.extend(scan.by_ref().take(300));
        fill(&index, 10_000..20_000, 20);
        seen.extend(scan.by_ref().take(700));
        (10_000..20_000).for_each(|number| _ = index.remove(&key(number)).unwrap());
        index.compact().unwrap();
    }
    seen.extend(scan);
    seen.retain(|&number| number < 3_000);
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..3_000));
}
