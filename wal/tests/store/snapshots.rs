//! A snapshot shows its files as they were, whatever happens to them.

use std::thread;

use fastrand::Rng;
use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use pagecache::{BODY_BYTES, PAGE_BYTES};
use wal::{Durability, Logging, Store, StoreError, StoreFile};

use crate::contents::Contents;
use crate::long_workload::{OUTCOMES, spilling};
use crate::standby::{catch_up, standby_of};
use crate::support::*;

/// The open snapshots, and the pages that are kept for them in memory and on disk.
fn kept(store: &Store) -> (u64, u64, u64) {
    let (stats, page) = (store.stats(), PAGE_BYTES as u64);
    (stats.snapshots, stats.snapshot_memory_bytes / page, stats.snapshot_disk_bytes / page)
}

fn add_to_each(file: &StoreFile, amount: i64) {
    (0..file.page_count()).for_each(|number| _ = bump(file, number, amount).unwrap());
}

#[test]
fn overlapping_snapshots_match_a_model_and_end_in_any_order() {
    for seed in 0..16 {
        let (disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let options = if seed % 2 == 0 { options(&disk) } else { spilling(&disk) };
        let store = options.open(DIR).unwrap();
        let mut files = [("logged", Logging::Logged), ("unlogged", Logging::Unlogged)]
            .map(|(name, logging)| Contents::create(&store, name, logging, rng));
        let mut open: Vec<(StoreFile, Contents)> = Vec::new();
        for step in 0..400 {
            let (file, contents) = &mut files[rng.usize(..2)];
            match rng.u8(..24) {
                0..3 => open.push((file.snapshot(), contents.clone())),
                3 => {
                    let snapshot = store.snapshot();
                    open.extend(files.iter().map(|it| (snapshot.of(&it.0).unwrap(), it.1.clone())));
                }
                4..8 if !open.is_empty() => {
                    let (snapshot, then) = open.swap_remove(rng.usize(..open.len()));
                    assert_eq!(Contents::of(&snapshot), then, "seed {seed}, step {step}");
                }
                8 => store.checkpoint().unwrap(),
                9 => {
                    let (long, mut written) = (store.long_change().unwrap(), contents.clone());
                    written.steps(&long.join(file).unwrap(), rng, 5);
                    open.push((file.snapshot(), contents.clone()));
                    if rng.bool() {
                        *contents = long.commit().map(|_| written).unwrap();
                    }
                }
                _ => contents.step_or_cut(file, rng).unwrap(),
            }
        }
        for (file, contents) in open.into_iter().chain(files) {
            assert_eq!(Contents::of(&file), contents, "seed {seed}");
        }
        assert_eq!(kept(&store), (0, 0, 0), "seed {seed}");
    }
}

#[test]
fn a_snapshot_keeps_a_page_that_is_blanked_while_it_is_not_cached() {
    let (disk, store, file) = new_store(1);
    bump(&file, 0, 7).unwrap();
    store.close().unwrap();
    let (_store, file) = open(&disk);
    let (past, mut change) = (file.snapshot(), file.change());
    change.latch_blank(&file, page(0)).unwrap();
    change.commit().unwrap();
    assert_eq!((get(&past, 0), get(&file, 0)), (7, 0));
}

#[test]
fn a_snapshot_keeps_a_page_that_is_freed_and_reused_but_no_copy_of_one_that_was_free() {
    let (_disk, store, file) = new_store(1);
    bump(&file, 0, 7).unwrap();
    let in_use = file.snapshot();
    let mut change = file.change();
    change.free(&file, page(0));
    change.commit().unwrap();
    let reuse = || {
        let mut change = file.change();
        let (_, held) = change.allocate(&file).unwrap();
        change.write(held, BODY_BYTES - 8, &[9]);
        change.commit().unwrap();
    };
    reuse();
    assert_eq!((get(&in_use, 0), in_use.is_in_use(page(0)), get(&file, 0)), (7, true, 9));
    drop(in_use);

    file.grow_free().unwrap();
    let free = file.snapshot();
    reuse();
    assert_eq!((get(&free, 1), free.is_in_use(page(1)), free.free_pages()), (0, false, 1));
    assert_eq!(kept(&store), (1, 0, 0));
}

#[test]
fn a_snapshot_keeps_its_length_and_pages_through_a_truncation_and_a_regrowth() {
    let (_disk, _store, file) = new_store(10);
    add_to_each(&file, 1);
    let long = file.snapshot();
    file.truncate(2).unwrap();
    let short = file.snapshot();
    file.grow_to(12).unwrap();
    let regrown = file.snapshot();
    add_to_each(&file, 5);
    assert_eq!([&long, &short, &regrown].map(StoreFile::page_count), [10, 2, 12]);
    assert_eq!([&long, &regrown, &file].map(|file| get(file, 9)), [1, 0, 5]);
    assert_fails!(short.read(page(2)), StoreError::OutOfRange { page_count: 2, .. });
}

#[test]
fn a_snapshot_has_the_files_and_names_of_its_moment() {
    let (_disk, store, file) = new_store(1);
    let snapshot = store.snapshot();
    assert_eq!(snapshot.position(), store.position());
    let later = store.create_file("later", KIND, Logging::Logged).unwrap();
    store.rename_file(&file, "renamed").unwrap();
    assert!(snapshot.file("later").is_none() && snapshot.of(&later).is_none());
    assert!(snapshot.file("renamed").is_none() && snapshot.of(&new_store(1).2).is_none());
    assert_eq!(Vec::from_iter(snapshot.files().iter().map(StoreFile::name)), ["main"]);

    let past = snapshot.file("main").unwrap();
    assert_eq!((get(&past, 0), past.position()), (0, snapshot.position()));
    store.remove_file(&file).unwrap();
    assert_fails!(past.read(page(0)), StoreError::FileRemoved { .. });
    let past = later.snapshot();
    store.close().unwrap();
    assert_fails!(past.read(page(0)), StoreError::Closed);
}

#[test]
fn a_snapshots_handle_changes_nothing() {
    let (_disk, store, file) = new_store(1);
    let (past, position) = (file.snapshot(), store.position());
    assert!(past.is_snapshot() && !file.is_snapshot());
    assert_fails!(bump(&past, 0, 1), StoreError::ReadOnly);
    assert_fails!(add(&store, &past, &[(0, 1)]), StoreError::ReadOnly);
    assert_fails!(past.change().allocate(&past), StoreError::ReadOnly);
    assert_fails!(past.claim().add(), StoreError::ReadOnly);
    assert_fails!(past.grow_to(2), StoreError::ReadOnly);
    assert_fails!(past.truncate(0), StoreError::ReadOnly);
    assert_fails!(store.rename_file(&past, "other"), StoreError::ReadOnly);
    assert_fails!(store.remove_file(&past), StoreError::ReadOnly);
    assert_eq!(store.position(), position);
}

#[test]
fn a_version_is_kept_once_and_only_while_a_snapshot_sees_it() {
    let (_disk, store, file) = new_store(1);
    let (first, twin) = (file.snapshot(), file.snapshot());
    (0..3).for_each(|_| add_to_each(&file, 1));
    assert_eq!(kept(&store), (2, 1, 0));
    let second = file.snapshot();
    add_to_each(&file, 1);
    assert_eq!(kept(&store), (3, 2, 0));
    drop((second, twin));
    assert_eq!((kept(&store), get(&first, 0)), ((1, 1, 0), 0));
}

#[test]
fn pages_past_the_memory_cap_go_to_a_scratch_file_that_ends_with_the_snapshot() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&spilling(&disk), 20);
    add_to_each(&file, 1);
    let past = file.snapshot();
    add_to_each(&file, 1);
    assert_eq!(kept(&store), (1, 2, 18));
    assert!((0..20).all(|number| get(&past, number) == 1));
    let used = disk.used_bytes();
    drop(past);
    assert_eq!(kept(&store), (0, 0, 0));
    assert!(disk.used_bytes() <= used - 18 * BODY_BYTES as u64);
}

#[test]
fn on_a_full_disk_writers_go_on_and_the_snapshot_loses_pages() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&spilling(&disk), 8);
    let past = file.snapshot();
    disk.set_capacity(disk.used_bytes());
    (0..7).for_each(|number| _ = bump(&file, number, 1).unwrap());
    assert_fails!(past.read(page(6)), StoreError::SnapshotLost { .. });
    assert_eq!([0, 7].map(|number| get(&past, number)), [0, 0]);
    assert_eq!(get(&file.snapshot(), 6), 1);
    drop(past);
    assert_eq!(kept(&store), (0, 0, 0));
}

#[test]
fn a_kept_page_that_the_disk_spoils_is_an_error() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).snapshot_memory_bytes(0), 1);
    bump(&file, 0, 1).unwrap();
    let past = file.snapshot();
    disk.inject(Ios::of(IoKind::Write).path_contains("scratch"), Fault::WriteZeros);
    bump(&file, 0, 1).unwrap();
    assert_fails!(past.read(page(0)), StoreError::Io { .. });
    assert!(store.is_writable());
}

#[test]
fn snapshots_of_a_standby_stay_while_it_replays() {
    for seed in 0..4 {
        let (disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let store = options(&disk).checkpoint_bytes(2000).open(DIR).unwrap();
        let (file, mut contents) = Contents::create(&store, "main", Logging::Logged, rng);
        let (_its_disk, standby) = standby_of(&store, &disk);
        let mut open = Vec::new();
        for _ in 0..30 {
            open.push((standby.store().snapshot().file("main").unwrap(), contents.clone()));
            (0..rng.u8(..8)).for_each(|_| contents.step_or_cut(&file, rng).unwrap());
            catch_up(&standby, &store).unwrap();
        }
        contents.steps(&standby.promote().unwrap().file("main").unwrap(), rng, 10);
        rng.shuffle(&mut open);
        open.into_iter().for_each(|(past, then)| assert_eq!(Contents::of(&past), then));
        assert_eq!(kept(standby.store()), (0, 0, 0));
    }
}

#[test]
fn what_a_snapshot_shows_is_as_durable_as_its_handle() {
    let looks: [fn(&StoreFile) -> i64; 3] =
        [|past| get(past, 1), |past| past.tally(TOTAL), |past| past.page_count().into()];
    for (at, look) in looks.into_iter().enumerate() {
        for (level, is_kept) in [Durability::Sync, Durability::Buffered]
            .into_iter()
            .flat_map(|it| [(it, false), (it, true)])
        {
            let (disk, _store, file) = new_store(0);
            let quick = file.with_durability(Durability::Buffered);
            quick.grow_to(2).unwrap();
            bump(&quick, 1, 2).unwrap();
            let past = file.with_durability(level).snapshot();
            if is_kept {
                bump(&quick, 1, 0).unwrap();
            }
            assert_eq!(look(&past), 2);
            let (_store, file) = open(&reboot(&disk, Survivors::none()));
            let has_survived = file.page_count() == 2 && look(&file) == 2;
            assert_eq!(has_survived, level == Durability::Sync, "look {at}, kept: {is_kept}");
        }
    }
}

#[test]
fn a_snapshot_is_outdated_by_a_commit_to_its_file_and_by_no_step() {
    let (_disk, store, file) = new_store(1);
    let other = store.create_file("other", KIND, Logging::Logged).unwrap();
    other.grow_to(1).unwrap();
    let past = file.snapshot();
    bump(&other, 0, 1).unwrap();
    let mut change = file.change();
    let held = change.latch(&file, page(0)).unwrap();
    change.write(held, 0, b"upkeep");
    change.commit_step().unwrap();
    change.commit().unwrap();
    assert!(!past.is_outdated() && !file.is_outdated());

    bump(&file, 0, 1).unwrap();
    let newer = file.snapshot();
    assert!(past.is_outdated() && !newer.is_outdated());
    let mut change = file.change();
    change.tally(&file, TOTAL, 1);
    change.commit().unwrap();
    assert!(past.is_outdated() && newer.is_outdated());

    let (long, newest) = (store.long_change().unwrap(), file.snapshot());
    let own = long.join(&file).unwrap();
    assert!(!newest.is_outdated());
    bump(&own, 0, 1).unwrap();
    let from_the_base = file.snapshot();
    long.commit().unwrap();
    assert!(newest.is_outdated() && from_the_base.is_outdated());
}

#[test]
fn the_settled_position_stays_before_a_running_long_change() {
    let (_disk, store, file) = new_store(1);
    let before = bump(&file, 0, 1).unwrap();
    for outcome in OUTCOMES {
        let (long, start) = (store.long_change().unwrap(), store.position());
        assert!(store.settled_position() == start && start >= before);
        let step = bump(&long.join(&file).unwrap(), 0, 1).unwrap();
        assert!(store.settled_position() == start && step > start);
        outcome.end(long);
        assert_eq!(store.settled_position(), store.position());
    }
}

#[test]
fn a_read_without_waiting_never_shows_a_later_page() {
    let (_disk, store, file) = new_store(2);
    add_to_each(&file, 1);
    let now = |file: &StoreFile, number| {
        file.read_now(file.locate(page(number))).map(|body| number_in(&body))
    };
    let (past, long) = (file.snapshot(), store.long_change().unwrap());
    let own = long.join(&file).unwrap();
    bump(&own, 0, 1).unwrap();
    assert_eq!([now(&past, 0), now(&past, 1)], [Some(1), Some(1)]);
    assert_eq!([now(&own, 0), now(&file, 0)], [Some(2), None]);
}

#[test]
fn snapshots_beside_transfers_between_files_always_balance() {
    let disk = SimDisk::new(0);
    let options = spilling(&disk).pool(pool(16)).durability(Durability::Buffered);
    let (store, first) = &store_with(&options.checkpoint_bytes(20_000), 12);
    let second = &store.create_file("second", KIND, Logging::Logged).unwrap();
    second.grow_to(12).unwrap();
    let transfer = |rng: &mut Rng, is_long: bool| {
        let long = is_long.then(|| store.long_change().unwrap());
        long.iter().for_each(|long| _ = [first, second].map(|file| long.join(file).unwrap()));
        let mut change = long.as_ref().map_or_else(|| store.change(), |long| long.change());
        for (file, amount) in [(first, -3), (second, 3)] {
            let held = change.latch(file, page(rng.u32(..12))).unwrap();
            let sum = number_in(change.page(held)) + amount;
            change.write(held, BODY_BYTES - 8, &sum.to_le_bytes());
            change.tally(file, TOTAL, amount);
            if is_long {
                change.commit_step().unwrap();
            }
        }
        change.commit().unwrap();
        long.filter(|_| rng.bool()).map(|long| long.commit()).transpose().unwrap();
    };
    let sum = |file: &StoreFile| {
        let sum: i64 = (0..12).map(|number| get(file, number)).sum();
        assert_eq!(sum, file.tally(TOTAL));
        sum
    };
    thread::scope(|scope| {
        let writers = [0, 1, 2].map(|seed| {
            let mut rng = Rng::with_seed(seed);
            scope.spawn(move || (0..600).for_each(|_| transfer(&mut rng, seed == 0)))
        });
        while writers.iter().any(|writer| !writer.is_finished()) {
            assert_eq!(store.snapshot().files().iter().map(sum).sum::<i64>(), 0);
            sum(&first.snapshot());
        }
    });
    assert_eq!((sum(first) + sum(second), kept(store)), (0, (0, 0, 0)));
}

#[test]
fn the_names_in_a_synced_snapshot_outlast_a_power_cut() {
    let (disk, store, _file) = new_store(0);
    buffered(&store).create_file("late", KIND, Logging::Logged).unwrap();
    assert!(store.snapshot().file("late").is_some());
    assert!(open(&reboot(&disk, Survivors::none())).0.file("late").is_some());
}

#[test]
fn a_thread_that_reads_a_snapshot_of_a_page_that_it_has_latched_is_refused() {
    let (_disk, _store, file) = new_store(2);
    let (past, mut change) = (file.snapshot(), file.change());
    change.latch(&file, page(0)).unwrap();
    assert_fails!(past.read(page(0)), StoreError::WouldDeadlock { .. });
    assert_eq!(get(&past, 1), 0);
}

#[test]
fn a_truncation_that_keeps_a_latched_page_does_not_wait_for_its_holder_to_grow_the_file() {
    let (_disk, _store, file) = new_store(2);
    bump(&file, 1, 7).unwrap();
    let (past, mut change) = (file.snapshot(), file.change());
    change.latch(&file, page(1)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| file.truncate(1).unwrap());
        wait_until("the truncation is logged", || file.page_count() == 1);
        assert_fails!(file.grow_to(3), StoreError::FileBusy { .. });
        drop(change);
    });
    assert_eq!(get(&past, 1), 7);
}
