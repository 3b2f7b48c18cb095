//! Power cuts, kills and full disks at every point of a workload.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use hashidx::reference::Arm;
use hashidx::{Batch, DEFAULT_NAME, Durability, HashIndex, LAG_BYTES_MAX};
use pagecache::Lsn;
use pagecache::fs::{Fault, Ios, SimDisk, Survivors};
use wal::LogOptions;

use crate::support::{DIR, FAT, Model, ONE_BUCKET, Setup, assert_sound, fill, key, number, value};
use crate::workload::Call;

on_every_arm!(
    a_power_cut_at_any_io_keeps_each_acknowledged_commit_and_no_part_of_another,
    the_index_is_sound_after_every_single_record,
    a_split_that_is_interrupted_again_and_again_completes_without_growing_the_file,
    a_full_disk_loses_nothing,
);

when_all_keys_collide!(a_power_cut_at_any_io_keeps_each_acknowledged_commit_and_no_part_of_another,);

/// Calls that split, make and drop a tree, fill and clean value pages, vacuum, and compact, between
/// random ones.
fn script(edits_max: usize) -> Vec<Call> {
    use crate::workload::Edit::{Insert, Put, Remove};
    let mut rng = Rng::with_seed(3);
    let hot =
        |at| Call::Edit(Insert(b"hot".into(), value(at, if at % 8 == 0 { 900 } else { 250 })));
    let mut calls: Vec<_> = (0..48).map(hot).collect();
    let size = |at: u64| if at.is_multiple_of(5) { 600 } else { FAT };
    let batch = |first| {
        Call::Batch((first..first + 5).map(|at| Insert(key(at), value(at, size(at)))).collect())
    };
    calls.extend((0..280).step_by(5).map(batch));
    calls.extend([Call::Checkpoint, Call::Retain(2)]);
    calls.extend((0..30).map(|_| Call::random(&mut rng, edits_max)));
    calls.extend(
        (0..40).map(|at| Call::Edit(Put(key(at % 3), value(at, 7000 + at as usize * 200)))),
    );
    calls.extend([Call::Retain(3), Call::Edit(Remove(b"hot".into())), Call::Compact]);
    calls.extend((300..320).step_by(5).map(batch));
    calls
}

/// Whether a crash in `call` may leave `found`. A retain takes many commits.
fn is_possible(found: &Model, call: Option<&Call>, before: &Model, after: &Model) -> bool {
    let within = |part: &Model, whole: &Model| {
        let mut rest = whole.clone();
        part.0
            .iter()
            .all(|(key, values)| values.iter().all(|value| rest.remove_value(key, value) == 1))
    };
    found == before
        || found == after
        || matches!(call, Some(Call::Retain(_))) && within(after, found) && within(found, before)
}

fn a_power_cut_at_any_io_keeps_each_acknowledged_commit_and_no_part_of_another(setup: Setup) {
    let (setup, disk) = (setup.cache_pages(40), SimDisk::new(1));
    let forks = Arc::new(Mutex::new(Vec::new()));
    let (taken, seeds) = (Arc::clone(&forks), Mutex::new(Rng::with_seed(1)));
    disk.before(Ios::changes(), move |_, disk| {
        taken.lock().unwrap().push(disk.fork(seeds.lock().unwrap().u64(..)));
    });
    let mut crashes = 0;
    let mut verify = |call: Option<&Call>, before: &Model, after: &Model| {
        for fork in std::mem::take(&mut *forks.lock().unwrap()) {
            fork.cut_power(Survivors::random());
            // A second cut, somewhere in recovery.
            let fork = fork.restart();
            fork.inject(Ios::changes().nth(crashes % 12), Fault::PowerCut(Survivors::random()));
            drop(setup.try_open(&fork));
            fork.cut_power(Survivors::random());
            fork.heal();

            let index = setup.open(&fork.restart());
            let found = Model::of(&index);
            assert!(is_possible(&found, call, before, after), "crash {crashes}");
            index.vacuum().unwrap();
            setup.assert_holds(&index, &found);
            crashes += 1;
        }
    };
    let (index, mut model) =
        (setup.open(&disk).with_durability(Durability::Sync), Model::default());
    verify(None, &model, &model);
    for call in script(index.batch_max()) {
        let before = model.clone();
        call.run(&index, &mut model).unwrap();
        verify(Some(&call), &before, &model);
    }
    index.close().unwrap();
    verify(None, &model, &model);
    assert!(crashes > 200, "{crashes}");
}

/// The disk of `index`, as if it had been killed with only the log up to `end` written.
fn cut_at(disk: &SimDisk, index: &HashIndex, end: Lsn) -> SimDisk {
    index.store().wait(end, Durability::Written).unwrap();
    let fork = disk.fork(0);
    fork.kill();
    let fork = fork.restart();
    let log = LogOptions::new()
        .file_system(fork.file_system())
        .background(false)
        .open(format!("{DIR}/log"))
        .unwrap();
    log.cut_back(end).unwrap();
    fork.kill();
    fork.restart()
}

/// The ends of the records after `start`, with the names of their ops.
fn records_after(index: &HashIndex, start: Lsn) -> Vec<(Lsn, Vec<&'static str>)> {
    index.store().wait(index.store().position(), Durability::Sync).unwrap();
    let records =
        index.store().records().unwrap().map(Result::unwrap).filter(|record| record.end > start);
    records
        .map(|record| (record.end, record.entries.iter().map(|entry| entry.name).collect()))
        .collect()
}

fn the_index_is_sound_after_every_single_record(setup: Setup) {
    let disk = SimDisk::new(1);
    let (index, mut model) = (setup.open(&disk), Model::default());
    // These two write data pages, after which the log cannot be cut back.
    let calls =
        script(8).into_iter().filter(|call| !matches!(call, Call::Checkpoint | Call::Compact));
    let mut names = Vec::new();
    for call in calls {
        let (start, before) = (index.store().position(), model.clone());
        call.run(&index, &mut model).unwrap();
        for (end, ops) in records_after(&index, start) {
            let recovered = setup.open(&cut_at(&disk, &index, end));
            let mut found = Model::of(&recovered);
            assert!(is_possible(&found, Some(&call), &before, &model), "after {ops:?}");
            setup.assert_holds(&recovered, &found);
            Call::Edit(crate::workload::Edit::Insert(b"hot".into(), b"more".into()))
                .run(&recovered, &mut found)
                .unwrap();
            recovered.compact().unwrap();
            setup.assert_holds(&recovered, &found);
            names.extend(ops);
        }
    }
    for name in ["copy-slots", "make-primary", "append-record", "allocate", "free"] {
        assert!(names.contains(&name), "the workload has no {name}");
    }
}

fn a_split_that_is_interrupted_again_and_again_completes_without_growing_the_file(setup: Setup) {
    let setup = setup.hash_mask(ONE_BUCKET | 1);
    let (mut disk, mut pages) = (SimDisk::new(1), Vec::new());
    for attempt in 0..30 {
        let index = setup.open(&disk);
        let start = index.store().position();
        let mut batch = Batch::new();
        (0..128).for_each(|number| _ = batch.put(&key(number), &value(number, FAT)));
        // The patch notices only a net gain of entries.
        (0..64).for_each(|number| _ = batch.insert(&key(1000 + number), b""));
        index.commit(&batch).unwrap();
        let records = records_after(&index, start);
        let first = records.iter().position(|(_, ops)| ops.contains(&"insert")).unwrap();
        let last = records.iter().position(|(_, ops)| ops.contains(&"make-primary")).unwrap();
        disk = cut_at(&disk, &index, records[first + attempt % (last - first)].0);

        let index = setup.open(&disk);
        (1000..1064)
            .for_each(|number| assert_eq!(index.remove(&key(number)).unwrap().removed(), 1));
        setup.assert_holds(&index, &Model::numbered(0..128, FAT));
        let stats = index.stats().unwrap();
        assert_eq!(stats.buckets, 1);
        pages.push(stats.overflow_pages);
    }
    assert!(pages.iter().all(|&pages| pages <= 3), "{pages:?}");
    let index = setup.open(&disk);
    fill(&index, 128..256, FAT);
    assert!(index.stats().unwrap().buckets > 1);
    setup.assert_holds(&index, &Model::numbered(0..256, FAT));
}

/// Entries that need more splits than the index may lag by.
const OWING: std::ops::Range<u64> = 0..5_120;

/// The patch splits once in 64 inserts, which at this fill factor is far too seldom.
fn lagging() -> Setup {
    Setup::of(Some(Arm::Patched)).fill_percent(10)
}

fn killed_owing_splits(free_pages_min: u32) -> SimDisk {
    let disk = SimDisk::new(1);
    let index = lagging().open(&disk);
    fill(&index, OWING, FAT);
    let file = index.store().file(DEFAULT_NAME).unwrap();
    while file.free_pages() < free_pages_min {
        file.grow_free().unwrap();
    }
    cut_at(&disk, &index, index.store().position())
}

#[test]
fn the_lag_is_within_its_bound_as_soon_as_a_crashed_index_is_open() {
    let setup = Setup::tuned();
    let index = setup.open(&killed_owing_splits(0));
    let stats = index.stats().unwrap();
    assert_eq!((stats.lag_bytes, stats.failed_upkeep), (0, 0));
    setup.assert_holds(&index, &Model::numbered(OWING, FAT));
}

#[test]
fn an_index_that_owes_splits_opens_and_answers_on_a_full_disk() {
    let setup = Setup::tuned();
    let mut failures = 0;
    for (reserve, spare_pages) in [(0, 0), (0, 40), (40, 0), (40, 8), (0, 1000)] {
        let disk = killed_owing_splits(reserve);
        // Or the splits would find room in the log's spare space.
        setup.store_options(&disk).open(DIR).unwrap().close().unwrap();
        disk.set_capacity(disk.used_bytes() + spare_pages * 8192);
        let index = setup.open(&disk);
        index.store().wait(index.store().position(), Durability::Sync).unwrap();
        setup.assert_holds(&index, &Model::numbered(OWING, FAT));
        let stats = index.stats().unwrap();
        assert_eq!(stats.failed_upkeep, u64::from(stats.lag_bytes > 0));
        failures += stats.failed_upkeep;

        disk.set_capacity(u64::MAX);
        index.insert(b"one", b"more").unwrap();
        assert_eq!(index.stats().unwrap().lag_bytes, 0);
    }
    assert!(failures > 0);
}

#[test]
fn a_promoted_standby_makes_the_splits_that_its_primary_owed() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let primary = lagging().open(&disk);
    let start = primary.store().position();
    primary.store().keep_log("standby", start).unwrap();
    primary.store().backup("/standby").unwrap();
    fill(&primary, OWING, FAT);
    let disk = cut_at(&disk, &primary, primary.store().position());
    for by_opening in [true, false] {
        let disk = disk.fork(1);
        let primary = setup.store_options(&disk).open(DIR).unwrap();
        let standby = setup.store_options(&disk).open_standby("/standby").unwrap();
        standby.apply(primary.ship(start).unwrap()).unwrap();
        let open = || setup.open_in(standby.store(), DEFAULT_NAME).unwrap();
        let index = open();
        let stats = index.stats().unwrap();
        assert!(stats.lag_bytes > LAG_BYTES_MAX && stats.failed_upkeep == 0, "{stats:?}");

        standby.promote().unwrap();
        if by_opening {
            open();
        } else {
            index.insert(b"one", b"more").unwrap();
        }
        assert_eq!(index.stats().unwrap().lag_bytes, 0);
    }
}

fn a_full_disk_loses_nothing(setup: Setup) {
    let setup = setup.cache_pages(24);
    for spare_pages in (0..90).step_by(2) {
        let disk = SimDisk::new(spare_pages);
        let index = setup.open(&disk).with_durability(Durability::Sync);
        disk.set_capacity(disk.used_bytes() + spare_pages * 8192);
        let stored = (0..)
            .take_while(|&number| index.insert(&key(number), &value(number, 300)).is_ok())
            .count() as u64;
        disk.cut_power(Survivors::random());
        disk.set_capacity(u64::MAX);

        let index = setup.open(&disk.restart());
        let found = index.scan().count() as u64;
        assert!((stored..=stored + 1).contains(&found));
        fill(&index, found..found + 100, 300);
        setup.assert_holds(&index, &Model::numbered(0..found + 100, 300));
    }
}

#[test]
fn an_emptied_data_file_is_never_taken_for_a_new_index() {
    for zeroed_instead_of_cut in [false, true] {
        let disk = SimDisk::new(1);
        fill(&Setup::tuned().open(&disk), 0..10, 8);
        let path = disk
            .files()
            .into_iter()
            .find(|path| path.extension().is_some_and(|it| it == "pages"))
            .unwrap();
        let fs = disk.file_system();
        let file = fs.open(&path, pagecache::fs::Access::Write, Default::default()).unwrap();
        let size = file.size().unwrap();
        file.set_size(0).unwrap();
        file.set_size(if zeroed_instead_of_cut { size } else { 0 }).unwrap();
        assert!(Setup::tuned().try_open(&disk).is_err());
    }
}

#[test]
fn a_panic_in_the_callers_closure_leaves_no_half_made_change() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let index = setup.open(&disk);
    fill(&index, 0..2_000, 20);
    let mut batch = Batch::new();
    batch.remove(&key(1)).insert(b"new", b"entry");
    let panicking: [&dyn Fn(); 3] = [
        &|| _ = index.get_with(&key(1), |_| panic!("in a read")),
        &|| _ = index.retain(|key, _| number(key) != 1_000 || panic!("in a vacuum")),
        &|| {
            _ = hashidx::commit_together(index.store().change(), &[(&index, &batch)], |_| {
                panic!("in a commit")
            })
        },
    ];
    for call in panicking {
        assert!(catch_unwind(AssertUnwindSafe(call)).is_err());
        assert_sound(&index);
    }
    let unwinding = AssertUnwindSafe(move || {
        index.with_durability(Durability::Sync).insert(&key(2_000), &value(2_000, 20)).unwrap();
        let _last_handle = index;
        panic!("with the index open");
    });
    assert!(catch_unwind(unwinding).is_err());
    setup.assert_holds(&setup.open(&disk), &Model::numbered(0..2_001, 20));
}

#[test]
fn a_synced_remove_that_finds_nothing_outlasts_a_power_cut() {
    let (setup, disk) = (Setup::tuned().hash_mask(0), SimDisk::new(1));
    let index = setup.open(&disk);
    let synced = index.with_durability(Durability::Sync);
    fill(&synced, 0..250, FAT);
    // It lies in the middle page of three.
    assert_eq!(index.remove(&key(140)).unwrap().removed(), 1);
    assert_eq!(synced.remove(&key(140)).unwrap().removed(), 0);
    disk.cut_power(Survivors::none());
    assert!(!setup.open(&disk.restart()).contains(&key(140)).unwrap());
}

#[test]
fn a_power_cut_in_a_bulk_load_leaves_a_sound_index_with_some_of_its_entries() {
    cut_power_in_a_bulk_load(Setup::tuned(), 1_500, 200);
}

#[test]
fn a_power_cut_in_a_bulk_load_is_survived_when_all_keys_collide() {
    cut_power_in_a_bulk_load(Setup::tuned().hash_mask(0), 150, 2_000);
}

fn cut_power_in_a_bulk_load(setup: Setup, entries: u64, value_bytes: usize) {
    let setup = setup.cache_pages(32);
    for io in (0..).step_by(7) {
        let disk = SimDisk::new(io);
        let index = setup.open(&disk).with_durability(Durability::Sync);
        let mut load = index.bulk_load(0);
        (0..entries)
            .for_each(|number| load.push(&key(number), &value(number, value_bytes)).unwrap());
        disk.inject(Ios::changes().nth(io), Fault::PowerCut(Survivors::random()));
        let finished = load.finish().is_ok();
        disk.cut_power(Survivors::random());
        disk.heal();

        let index = setup.open(&disk.restart());
        let found =
            (0..entries).filter(|&number| finished || index.contains(&key(number)).unwrap());
        setup.assert_holds(&index, &Model::numbered(found, value_bytes));
        if finished {
            return assert!(io > 20);
        }
    }
}
