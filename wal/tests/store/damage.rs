//! Damage at rest is an error that changes nothing, and salvage reports what it gives up.

use pagecache::PageId;
use pagecache::fs::{Access, Caching, Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use wal::{LogError, Logging, Lsn, StoreError};

use crate::support::*;
use crate::workload::moments;

const DATA: &str = "/home/db/1.pages";
const CONTROLS: [&str; 2] = ["/home/db/control", "/home/db/control.copy"];

/// A store whose four pages hold 1, and whose first was raised to 2 after the last checkpoint.
fn crashed_store() -> SimDisk {
    let (disk, store, file) = new_store(4);
    add(&store, &file, &[(0, 1), (1, 1), (2, 1), (3, 1)]).unwrap();
    store.checkpoint().unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();
    disk.restart()
}

fn resize(disk: &SimDisk, path: &str, bytes: u64) {
    disk.open(path.as_ref(), Access::Write, Caching::Cached).unwrap().set_size(bytes).unwrap();
}

fn remove_log(disk: &SimDisk) {
    snapshot(disk, "/log/").iter().for_each(|(path, _)| disk.remove(path.as_ref()).unwrap());
}

fn replace_log(disk: &SimDisk, files: Vec<(String, Vec<u8>)>) {
    remove_log(disk);
    files.iter().for_each(|(path, bytes)| put_file(disk, path, bytes));
}

/// Flips a byte of the log where it holds `marker`.
fn damage_log(disk: &SimDisk, marker: &[u8]) {
    let found = snapshot(disk, "/log/").into_iter().find_map(|(path, bytes)| {
        Some((path, bytes.windows(marker.len()).position(|window| window == marker)?))
    });
    let (path, offset) = found.unwrap();
    disk.flip_byte(path, offset as u64).unwrap();
}

#[test]
fn a_missing_or_short_data_file_is_never_taken_for_a_new_one() {
    let disk = crashed_store();
    for bytes in [3 * 8192 + 100, 0] {
        resize(&disk, DATA, bytes);
        assert_fails!(refusal(&disk), StoreError::FileShort { expected: 4, .. });
    }
    disk.remove(DATA.as_ref()).unwrap();
    assert_fails!(refusal(&disk), StoreError::FileMissing { .. });

    let report = options(&disk).salvage(DIR).unwrap();
    assert_eq!(report.short_files, ["main"]);
    let (_store, file) = open(&disk);
    assert_eq!(get(&file, 0), 2);
    assert!(report.damaged_pages.contains(&PageId::new(file.id(), page(3))));
    assert_fails!(file.read(page(3)), StoreError::Pool(pagecache::Error::Stale { .. }));
}

#[test]
fn either_copy_of_the_control_file_is_enough_and_is_copied_back() {
    let disk = crashed_store();
    for path in CONTROLS {
        for offset in [0, 9, 13, 17, 25, 40, 70] {
            disk.flip_byte(path, offset).unwrap();
            assert_eq!(get(&open(&disk).1, 0), 2);
        }
        disk.remove(path.as_ref()).unwrap();
        assert_eq!(get(&open(&disk).1, 0), 2);
    }
}

#[test]
fn a_store_without_a_control_file_is_never_taken_for_a_new_one() {
    let disk = crashed_store();
    let data = snapshot(&disk, ".pages");
    CONTROLS.iter().for_each(|path| disk.flip_byte(path, 40).unwrap());
    assert_fails!(options(&disk).open(DIR), StoreError::ControlDamaged { .. });
    CONTROLS.iter().for_each(|path| resize(&disk, path, 0));
    assert_fails!(options(&disk).open(DIR), StoreError::ControlDamaged { .. });
    CONTROLS.iter().for_each(|path| disk.remove(path.as_ref()).unwrap());
    assert_fails!(options(&disk).open(DIR), StoreError::ControlDamaged { .. });
    assert_eq!(snapshot(&disk, ".pages"), data);
}

#[test]
fn a_used_log_is_left_alone_if_nothing_else_of_its_store_is_intact() {
    let disk = crashed_store();
    disk.remove(DATA.as_ref()).unwrap();
    CONTROLS.iter().for_each(|path| disk.flip_byte(path, 40).unwrap());
    assert_fails!(refusal(&disk), StoreError::ControlDamaged { .. });
}

#[test]
fn a_salvage_that_finds_another_stores_log_changes_nothing() {
    let disk = crashed_store();
    let own = snapshot(&disk, "/log/");
    replace_log(&disk, snapshot(&crashed_store(), "/log/"));
    let before = snapshot(&disk, DIR);
    assert_fails!(options(&disk).salvage(DIR), StoreError::LogMismatch { .. });
    assert!(snapshot(&disk, DIR) == before);

    replace_log(&disk, own);
    assert_eq!(get(&open(&disk).1, 0), 2);
}

#[test]
fn a_log_that_is_missing_foreign_or_stale_is_refused() {
    let disk = crashed_store();
    let stale = snapshot(&disk, "/log/");
    let (store, file) = open(&disk);
    add(&store, &file, &[(1, 1)]).unwrap();
    store.close().unwrap();
    for files in [stale, snapshot(&crashed_store(), "/log/"), vec![]] {
        replace_log(&disk, files);
        assert_fails!(refusal(&disk), StoreError::LogMismatch { .. });
    }

    let report = options(&disk).salvage(DIR).unwrap();
    assert!(report.lost_log_bytes == 0 && report.log_damage.is_some());
    assert_eq!(get(&open(&disk).1, 1), 2);
}

#[test]
fn a_log_that_lacks_a_part_is_refused_with_its_file_and_offset() {
    let (disk, store, file) = new_store(1);
    store.checkpoint().unwrap();
    let (earlier, gap) = (disk.fork(0), store.position().get());
    add(&store, &file, &[(0, 1)]).unwrap();
    store.close().unwrap();
    let logs = [&disk, &earlier].map(|disk| snapshot(disk, "/log/"));

    // The later log starts too late for the earlier store, and the earlier one ends too early.
    let place = format!("{DIR}/log/0000000000000000.seg from offset {}", 512 + gap);
    for (disk, log) in [earlier, disk].into_iter().zip(logs) {
        replace_log(&disk, log);
        assert_fails!(refusal(&disk), error @ StoreError::LogMismatch { .. }
            if error.to_string().replace(std::path::MAIN_SEPARATOR, "/").ends_with(&place));
    }
}

#[test]
fn salvage_counts_the_lost_log_that_only_pages_tell_of() {
    let (disk, store, file) = new_store(1);
    store.checkpoint().unwrap();
    let (kept, last) = (store.position(), add(&store, &file, &[(0, 1)]).unwrap());
    store.pool().flush().unwrap();
    let disk = disk.restart();
    remove_log(&disk);
    let report = options(&disk).salvage(DIR).unwrap();
    assert_eq!((report.end, report.lost_log_bytes), (kept, last.get() - kept.get()));
}

#[test]
fn a_page_from_beyond_the_end_of_the_log_is_an_error() {
    let (disk, store, file) = new_store(1);
    store.checkpoint().unwrap();
    let earlier = disk.fork(0);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.close().unwrap();
    earlier.damage(DATA, 0, &disk.contents(DATA).unwrap()).unwrap();

    let (store, file) = open(&earlier);
    assert_fails!(file.read(page(0)), StoreError::Pool(pagecache::Error::Stale { .. }));
    assert_fails!(add(&store, &file, &[(0, 1)]), StoreError::Pool(pagecache::Error::Stale { .. }));
    assert!(store.is_writable());
}

#[test]
fn a_damaged_page_is_an_error_until_it_is_blanked() {
    let disk = crashed_store();
    disk.flip_byte(DATA, 2 * 8192 + 500).unwrap();
    let report = options(&disk).salvage(DIR).unwrap();
    let (store, file) = open(&disk);
    assert_eq!(report.damaged_pages, [PageId::new(file.id(), page(2))]);
    assert_fails!(file.read(page(2)), StoreError::Pool(pagecache::Error::Checksum { .. }));
    assert_eq!(get(&file, 3), 1);

    let mut change = store.change();
    change.latch_blank(&file, page(2)).unwrap();
    change.commit().unwrap();
    assert_eq!(get(&open(&disk.restart()).1, 2), 0);
}

/// A store whose log is damaged after its page 0 reached 3, and before page 1 did. Both pages were
/// written with later commits.
fn store_with_damaged_log() -> (SimDisk, Lsn) {
    let disk = crashed_store();
    let (store, file) = open(&disk);
    let kept = add(&store, &file, &[(0, 1)]).unwrap();
    stir(&store, &file, 0, b"the victim").unwrap();
    (0..5).for_each(|_| _ = add(&store, &file, &[(0, 1), (1, 1)]).unwrap());
    store.pool().flush().unwrap();
    let disk = disk.restart();
    damage_log(&disk, b"the victim");
    (disk, kept)
}

#[test]
fn salvage_keeps_the_log_before_the_damage_and_reports_the_rest() {
    let (disk, kept) = store_with_damaged_log();
    let before = snapshot(&disk, "/");
    assert_fails!(options(&disk).open(DIR), StoreError::Log(LogError::Damaged { .. }));
    assert_eq!(snapshot(&disk, "/"), before);

    let report = options(&disk).salvage(DIR).unwrap();
    assert!(report.end == kept && report.lost_log_bytes > 0 && !report.is_whole());
    let (store, file) = open(&disk);
    assert_eq!(report.pages_ahead, [PageId::new(file.id(), page(1))]);
    assert_eq!([get(&file, 0), get(&file, 1)], [3, 6]);
    add(&store, &file, &[(1, 1)]).unwrap();
    assert_eq!(get(&open(&reboot(&disk, Survivors::random())).1, 1), 7);
}

#[test]
fn damage_to_log_that_only_a_standby_needs_costs_no_commit() {
    for (closed, padding) in [(false, 0), (false, 20), (true, 0), (true, 20)] {
        let (disk, store, file) = new_store(2);
        store.keep_log("standby", store.position()).unwrap();
        stir(&store, &file, 1, b"the victim").unwrap();
        (0..padding).for_each(|_| _ = stir(&store, &file, 1, &[1; 1000]).unwrap());
        store.checkpoint().unwrap();
        (0..5).for_each(|_| _ = add(&store, &file, &[(0, 1)]).unwrap());
        if closed {
            store.close().unwrap();
        }
        let disk = disk.restart();
        damage_log(&disk, b"the victim");
        assert_fails!(options(&disk).open(DIR), StoreError::Log(LogError::Damaged { .. }));

        let report = options(&disk).salvage(DIR).unwrap();
        assert_eq!((report.end, report.lost_log_bytes), (store.position(), 0));
        assert!(report.log_damage.is_some());
        let (_store, file) = open(&disk);
        assert_eq!([get(&file, 0), file.tally(TOTAL)], [5, 5]);
    }
}

#[test]
fn an_interrupted_salvage_must_and_can_be_run_again() {
    let (disk, _) = store_with_damaged_log();
    for (disk, ()) in moments(&disk, || (), || _ = options(&disk).salvage(DIR).unwrap()) {
        let disk = reboot(&disk, Survivors::random());
        if let Err(error) = options(&disk).open(DIR) {
            assert!(matches!(error, StoreError::NeedsSalvage { .. } | StoreError::Log(_)));
            options(&disk).salvage(DIR).unwrap();
        }
        let (store, file) = open(&disk);
        add(&store, &file, &[(1, 1)]).unwrap();
        assert_eq!([get(&file, 0), get(&file, 1)], [3, 7]);
    }
}

#[test]
fn a_salvage_that_is_run_again_does_not_hide_the_loss() {
    let disk = crashed_store();
    resize(&disk, DATA, 8192);
    let mut resumed = 0;
    for (disk, ()) in moments(&disk, || (), || _ = options(&disk).salvage(DIR).unwrap()) {
        let disk = reboot(&disk, Survivors::random());
        if let Err(StoreError::NeedsSalvage { .. }) = options(&disk).open(DIR) {
            assert!(!options(&disk).salvage(DIR).unwrap().is_whole());
            resumed += 1;
        }
    }
    assert!(resumed > 0);
}

#[test]
fn salvage_of_a_sound_store_loses_nothing() {
    let (disk, store, _file) = new_store(1);
    let file = store.create_file("scratch", KIND, Logging::Unlogged).unwrap();
    file.grow_to(1).unwrap();
    add(&store, &file, &[(0, 4)]).unwrap();
    store.close().unwrap();
    assert!(options(&disk).salvage(DIR).unwrap().is_whole());
    assert_eq!(get(&open(&disk).0.file("scratch").unwrap(), 0), 4);
}

#[test]
fn an_interrupted_salvage_costs_no_intact_page() {
    let (disk, store, file) = new_store(8);
    store.checkpoint().unwrap();
    // The later a page is mended, the sooner the log has grown past it.
    (0..8).rev().for_each(|number| _ = add(&store, &file, &[(number, 1)]).unwrap());
    store.pool().flush().unwrap();
    let disk = disk.restart();
    remove_log(&disk);
    for (disk, ()) in moments(&disk, || (), || _ = options(&disk).salvage(DIR).unwrap()) {
        let disk = disk.restart();
        assert_eq!(options(&disk).salvage(DIR).unwrap().damaged_pages, []);
        let (_store, file) = open(&disk);
        assert!((0..8).all(|number| get(&file, number) == 1));
    }
}

#[test]
fn unreadable_pages_that_the_log_makes_afresh_do_not_stop_the_open() {
    let (disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 1), (1, 2)]).unwrap();
    store.pool().flush().unwrap();
    let disk = disk.restart();
    disk.inject(Ios::of(IoKind::Read).path_contains(DATA).nth(0), Fault::Fail);
    assert_eq!(get(&open(&disk).1, 1), 2);
}

#[test]
fn a_truncation_explains_only_the_pages_that_it_cut_from_its_own_file() {
    for (name, kept) in [("main", 3), ("other", 0)] {
        let (disk, store, _file) = new_store(4);
        store.create_file("other", KIND, Logging::Logged).unwrap().grow_to(4).unwrap();
        store.checkpoint().unwrap();
        store.file(name).unwrap().truncate(kept).unwrap();
        let disk = disk.restart();
        resize(&disk, DATA, 2 * 8192);
        assert_fails!(refusal(&disk), StoreError::FileShort { found: 2, .. });
    }
}

#[test]
fn a_missing_file_is_refused_unless_it_is_unlogged_and_has_nothing_to_lose() {
    for (logging, pages, is_closed, read_only, opens) in [
        (Logging::Logged, 0, false, false, false),
        (Logging::Unlogged, 1, true, false, false),
        (Logging::Unlogged, 0, true, true, false),
        (Logging::Unlogged, 0, true, false, true),
        (Logging::Unlogged, 1, false, false, true),
        (Logging::Unlogged, 1, false, true, true),
    ] {
        let (disk, store, _file) = new_store(1);
        let file = store.create_file("other", KIND, logging).unwrap();
        file.grow_to(pages).unwrap();
        if is_closed { store.close() } else { store.checkpoint() }.unwrap();
        let disk = disk.restart();
        disk.remove(data_path(&file).as_ref()).unwrap();
        match options(&disk).read_only(read_only).open(DIR) {
            Ok(store) => assert!(opens && store.file("other").unwrap().page_count() == 0),
            Err(error) => assert!(!opens && matches!(error, StoreError::FileMissing { .. })),
        }
    }
}

#[test]
fn a_salvage_after_a_crash_empties_the_unlogged_files() {
    let (disk, store, _file) = new_store(1);
    let file = store.create_file("scratch", KIND, Logging::Unlogged).unwrap();
    file.grow_to(1).unwrap();
    add(&store, &file, &[(0, 4)]).unwrap();
    store.checkpoint().unwrap();
    let disk = disk.restart();
    assert!(options(&disk).salvage(DIR).unwrap().is_whole());
    assert_eq!(open(&disk).0.file("scratch").unwrap().page_count(), 0);
}

#[test]
fn a_salvage_does_not_take_a_failed_read_for_damage() {
    let disk = crashed_store();
    disk.inject(Ios::of(IoKind::Read).path_contains(DATA), Fault::Fail);
    assert_fails!(options(&disk).salvage(DIR), StoreError::Pool(pagecache::Error::Io { .. }));
    disk.heal();
    assert_fails!(options(&disk).open(DIR), StoreError::NeedsSalvage { .. });
    assert_eq!(options(&disk).salvage(DIR).unwrap().damaged_pages, []);
}

#[test]
fn salvage_counts_no_more_log_as_lost_than_there_was() {
    let (disk, store, file) = new_store(1);
    let kept = add(&store, &file, &[(0, 1)]).unwrap();
    stir(&store, &file, 0, b"the victim").unwrap();
    (0..5).for_each(|_| _ = add(&store, &file, &[(0, 1)]).unwrap());
    let disk = disk.restart();
    damage_log(&disk, b"the victim");
    let lost = options(&disk).salvage(DIR).unwrap().lost_log_bytes;
    assert!((1..=store.position().get() - kept.get()).contains(&lost), "{lost}");
}

#[test]
fn a_checkpoint_during_a_salvage_does_not_end_it() {
    let (disk, store, file) = new_store(4);
    store.checkpoint().unwrap();
    add(&store, &file, &[(0, 1), (1, 1), (2, 1), (3, 1)]).unwrap();
    store.pool().flush().unwrap();
    let disk = disk.restart();
    remove_log(&disk);
    // Each mended page brings on a checkpoint.
    let tight = options(&disk).log(log().bytes_max(1));
    for (disk, ()) in moments(&disk, || (), || _ = tight.salvage(DIR).unwrap()) {
        if let Ok(store) = options(&disk.restart()).open(DIR) {
            add(&store, &store.files()[0], &[(0, 1), (1, 1), (2, 1), (3, 1)]).unwrap();
        }
    }
}
