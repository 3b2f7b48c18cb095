//! Allocating and freeing pages inside a change, and renaming files.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;
use pagecache::fs::{Ios, SimDisk, Survivors};
use pagecache::{Body, PageNo};
use wal::{BadOp, FileKind, Logging, Redo, Store, StoreError, StoreFile};

use crate::support::{
    DIR, KIND, assert_fails, buffered, new_store, open, options, page, pool, reboot, store_with,
};

fn allocate(store: &Store, file: &StoreFile) -> PageNo {
    let mut change = store.change();
    let (page, held) = change.allocate(file).unwrap();
    change.write(held, 0, b"taken");
    change.commit().unwrap();
    page
}

fn free(store: &Store, file: &StoreFile, pages: &[u32]) -> Result<(), StoreError> {
    let mut change = store.change();
    pages.iter().for_each(|&number| change.free(file, page(number)));
    change.commit().map(drop)
}

fn in_use(file: &StoreFile) -> BTreeSet<u32> {
    (0..file.page_count()).filter(|&number| file.is_in_use(page(number))).collect()
}

#[test]
fn a_freed_page_is_used_again_as_zeros_before_the_file_grows() {
    let (_disk, store, file) = new_store(0);
    assert!((0..5).all(|number| allocate(&store, &file) == page(number)));
    free(&store, &file, &[3, 1]).unwrap();
    let mut change = store.change();
    assert_eq!(change.allocate(&file).unwrap().0, page(1));
    change.commit().unwrap();
    assert!(file.read(page(1)).unwrap().iter().all(|&byte| byte == 0));
    assert_eq!((allocate(&store, &file), file.page_count()), (page(3), 5));
}

#[test]
fn a_change_that_does_not_commit_neither_allocates_nor_frees() {
    let (_disk, store, file) = new_store(1);
    let mut change = store.change();
    let (fresh, _) = change.allocate(&file).unwrap();
    change.free(&file, page(0));
    drop(change);
    assert_eq!(in_use(&file), [0].into());
    assert_eq!(allocate(&store, &file), fresh);
}

#[test]
fn freeing_a_page_that_is_not_in_use_fails_the_whole_commit() {
    let (_disk, store, file) = new_store(3);
    free(&store, &file, &[2]).unwrap();
    assert_fails!(free(&store, &file, &[0, 2]), StoreError::InvalidChange { .. });
    assert_fails!(free(&store, &file, &[0, 1, 0]), StoreError::InvalidChange { .. });
    assert_fails!(free(&store, &file, &[0, 3]), StoreError::OutOfRange { .. });
    let (_other_disk, other, _) = new_store(0);
    assert_fails!(free(&other, &file, &[0]), StoreError::ForeignFile);
    assert_eq!(in_use(&file), [0, 1].into());
}

#[test]
fn a_change_allocates_while_another_is_open_and_passes_over_a_latched_page() {
    let (_disk, store, file) = new_store(4);
    free(&store, &file, &[0, 1, 2, 3]).unwrap();
    let (mut first, _reader) = (store.change(), file.read(page(1)).unwrap());
    assert_eq!(first.allocate(&file).unwrap().0, page(0));
    let beside = thread::scope(|scope| scope.spawn(|| allocate(&store, &file)).join().unwrap());
    assert_eq!((beside, file.free_pages()), (page(2), 2));
}

#[test]
fn claimed_pages_are_nobody_elses_and_a_crash_or_a_drop_leaks_none() {
    let (disk, store, file) = new_store(0);
    let mut claim = file.claim();
    let claimed = [claim.add().unwrap(), claim.add().unwrap()];
    assert!(!claimed.contains(&allocate(&store, &file)));
    assert_eq!(file.trim().unwrap(), 3);
    store.checkpoint().unwrap();
    assert_eq!(in_use(&open(&reboot(&disk.fork(1), Survivors::random())).1), [2].into());

    let mut change = store.change();
    change.take(&claim);
    drop(change);
    assert_eq!(file.free_pages(), 0);
    drop(claim);
    assert_eq!(allocate(&store, &file), page(0));
}

#[test]
fn a_truncation_refuses_claimed_pages_and_changes_nothing() {
    let (_disk, store, file) = new_store(200);
    free(&store, &file, &[1, 2, 150, 199]).unwrap();
    let mut claim = file.claim();
    assert_eq!(claim.add_within(page(100)..page(200)), Some(page(150)));
    assert_fails!(file.truncate(2), StoreError::PagesClaimed { .. });
    assert_eq!((file.page_count(), file.free_pages()), (200, 3));
    file.truncate(151).unwrap();
    drop(claim);
    file.truncate(2).unwrap();
    assert_eq!((file.page_count(), file.free_pages()), (2, 1));
}

struct EveryFourthIsFixed;

impl Redo for EveryFourthIsFixed {
    fn apply(&self, _: &[u8], _: &mut Body, _: Option<&Body>) -> Result<(), BadOp> {
        Err(BadOp::new("it has no ops"))
    }

    fn is_fixed(&self, page: PageNo) -> bool {
        page.get().is_multiple_of(4)
    }
}

#[test]
fn fixed_pages_are_never_allocated_and_do_not_stop_a_trim() {
    let (disk, kind) = (SimDisk::new(1), FileKind::new(701));
    let store = options(&disk).redo(kind, EveryFourthIsFixed).open(DIR).unwrap();
    let file = store.create_file("fixed", kind, Logging::Logged).unwrap();
    let pages: Vec<_> = (0..60).map(|_| allocate(&store, &file).get()).collect();
    assert!(pages.iter().copied().eq((0..80).filter(|page| page % 4 != 0)));
    assert_fails!(free(&store, &file, &[4]), StoreError::InvalidChange { .. });
    free(&store, &file, &pages[2..]).unwrap();
    assert_eq!((file.trim().unwrap(), file.free_pages()), (3, 0));
}

#[test]
fn a_power_cut_at_any_io_leaves_the_pages_of_the_last_commit_or_the_next() {
    let (disk, store, file) = new_store(0);
    let forks = disk.fork_before(Ios::changes());
    let (mut rng, mut model, mut crashes) = (Rng::with_seed(1), BTreeSet::new(), 0);
    for round in 0..120 {
        let (before, mut change) = (model.clone(), store.change());
        model.retain(|&number| {
            let stays = rng.u8(..4) > 0;
            (!stays).then(|| change.free(&file, page(number)));
            stays
        });
        model.extend((0..rng.u8(..4)).map(|_| change.allocate(&file).unwrap().0.get()));
        change.commit().unwrap();
        match round % 10 {
            3 => store.checkpoint().unwrap(),
            7 => assert_eq!(file.trim().unwrap(), model.last().map_or(0, |last| last + 1)),
            _ => {}
        }
        for fork in forks.try_iter() {
            let found = in_use(&open(&reboot(&fork, Survivors::random())).1);
            assert!(found == before || found == model, "round {round}");
            crashes += 1;
        }
    }
    assert!(crashes > 300, "{crashes}");
}

#[test]
fn no_page_has_two_owners_and_none_is_lost_among_threads() {
    let disk = SimDisk::new(1);
    let (store, file) = store_with(&options(&disk).pool(pool(64)), 0);
    let (store, owned) = (buffered(&store), Mutex::new(BTreeSet::new()));
    thread::scope(|scope| {
        for seed in 0..6 {
            let (store, file, owned) = (&store, &file, &owned);
            scope.spawn(move || {
                let (mut rng, mut mine) = (Rng::with_seed(seed), Vec::new());
                for round in 0..1500 {
                    if rng.usize(..40) >= mine.len() {
                        mine.push(allocate(store, file).get());
                        assert!(owned.lock().unwrap().insert(mine[mine.len() - 1]));
                    } else {
                        let number = mine.swap_remove(rng.usize(..mine.len()));
                        owned.lock().unwrap().remove(&number);
                        free(store, file, &[number]).unwrap();
                    }
                    match round % 300 {
                        100 => store.checkpoint().unwrap(),
                        200 => _ = file.trim().unwrap(),
                        _ => {}
                    }
                }
            });
        }
    });
    let owned = owned.into_inner().unwrap();
    assert_eq!(
        (in_use(&file), file.free_pages()),
        (owned.clone(), file.page_count() - owned.len() as u32)
    );
    store.wait(store.position(), wal::Durability::Sync).unwrap();
    assert_eq!(in_use(&open(&reboot(&disk, Survivors::random())).1), owned);
}

#[test]
fn a_checkpoint_of_many_free_pages_needs_no_new_space() {
    let (disk, store, file) = new_store(40_000);
    store.checkpoint().unwrap();
    let odd: Vec<_> = (1..40_000).step_by(64).collect();
    free(&store, &file, &odd).unwrap();
    disk.set_capacity(disk.used_bytes());
    store.close().unwrap();
    assert_eq!(open(&disk).1.free_pages() as usize, odd.len());
}

#[test]
fn a_backup_and_a_standby_know_the_free_pages_and_the_names() {
    let (disk, store, file) = new_store(6);
    free(&store, &file, &[1]).unwrap();
    store.checkpoint().unwrap();
    store.keep_log("standby", store.position()).unwrap();
    store.backup("/home/copy").unwrap();
    let standby = options(&disk).open_standby("/home/copy").unwrap();
    assert_eq!(in_use(&standby.store().file("main").unwrap()), in_use(&file));

    (0..3).for_each(|_| _ = allocate(&store, &file));
    free(&store, &file, &[0, 4, 7]).unwrap();
    file.trim().unwrap();
    store.rename_file(&file, "renamed").unwrap();
    standby.apply(store.ship(standby.position().unwrap()).unwrap()).unwrap();
    assert!(standby.store().file("main").is_none());
    let copy = standby.store().file("renamed").unwrap();
    assert_eq!((in_use(&copy), copy.page_count()), (in_use(&file), 7));
}

#[test]
fn a_rename_is_durable_keeps_the_handles_working_and_takes_no_other_files_name() {
    let (disk, store, file) = new_store(1);
    store.create_file("other", KIND, Logging::Unlogged).unwrap();
    assert_fails!(store.rename_file(&file, "other"), StoreError::FileExists { .. });
    assert_fails!(store.rename_file(&file, ""), StoreError::BadName { .. });
    assert_eq!(store.rename_file(&file, "new").unwrap().name(), "new");
    store.create_file("main", KIND, Logging::Logged).unwrap();
    assert_eq!(allocate(&store, &file), page(1));

    let (store, main) = open(&reboot(&disk, Survivors::random()));
    assert_eq!((main.page_count(), store.file("new").unwrap().page_count()), (0, 2));
    store.remove_file(&main).unwrap();
    assert_fails!(store.rename_file(&main, "gone"), StoreError::FileRemoved { .. });
}

#[test]
fn an_unowned_handle_does_not_keep_its_store_open() {
    let (disk, store, file) = new_store(1);
    let unowned = file.unowned();
    allocate(unowned.store(), &unowned);
    drop((store, file));
    assert_fails!(unowned.store().change().allocate(&unowned), StoreError::Closed);
    assert_eq!(in_use(&open(&disk).1).len(), 2);
}
