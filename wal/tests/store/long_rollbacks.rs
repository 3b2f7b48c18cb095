//! Every way to roll a long change back gives back its files as they were.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use pagecache::fs::{SimDisk, Survivors};
use wal::{Logging, LongChange, Store, StoreError, StoreFile};

use crate::contents::Contents;
use crate::long_workload::spilling;
use crate::support::*;

/// Has `end` end a long change that has changed, freed and added pages.
fn check(end: impl Fn(&SimDisk, LongChange, &StoreFile)) {
    for seed in 0..4 {
        let (disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let store = spilling(&disk).open(DIR).unwrap();
        let (file, mut base) = Contents::create(&store, "main", Logging::Logged, rng);
        store.checkpoint().unwrap();
        let stored_bytes = || disk.contents(data_path(&file)).unwrap().len();
        let (long, bytes) = (store.long_change().unwrap(), stored_bytes());
        let own = long.join(&file).unwrap();
        base.clone().steps(&own, rng, 20);
        own.grow_to(20).unwrap();
        end(&disk, long, &own);
        assert_eq!(stored_bytes(), bytes, "seed {seed}");
        if store.is_writable() {
            assert_eq!((Contents::of(&file), store.stats().snapshots), (base.clone(), 0));
            disk.heal();
            base.steps(&file, rng, 10);
            assert_eq!(Contents::of(&file), base, "seed {seed}");
        }
        assert_eq!(Contents::of(&open(&reboot(&disk, Survivors::random())).1), base, "seed {seed}");
    }
}

fn free_pages(store: &Store, file: &StoreFile, pages: &[u32]) {
    let mut change = store.change();
    pages.iter().for_each(|&number| change.free(file, page(number)));
    change.commit().unwrap();
}

#[test]
fn a_call_rolls_back() {
    check(|_, long, own| {
        long.roll_back().unwrap();
        assert!(own.store().is_writable());
    });
}

#[test]
fn a_drop_rolls_back() {
    check(|_, long, own| {
        drop(long);
        assert!(own.store().is_writable());
    });
}

#[test]
fn a_panic_rolls_back_and_leaves_the_store_sound() {
    check(|_, long, own| {
        let outcome = catch_unwind(AssertUnwindSafe(move || {
            let _long = long;
            let mut step = own.change();
            let held = step.latch(own, page(0)).unwrap();
            step.write(held, 0, b"never committed");
            resume_unwind(Box::new(()));
        }));
        assert!(outcome.is_err() && own.store().is_writable());
    });
}

#[test]
fn closing_the_store_rolls_back() {
    check(|_, long, own| {
        own.store().close().unwrap();
        assert_fails!(long.check_running(), StoreError::LongChangeEnded);
        assert_fails!(own.store().long_change(), StoreError::Closed);
        assert_fails!(long.commit(), StoreError::Closed);
    });
}

#[test]
fn a_change_that_has_filled_the_disk_rolls_back() {
    check(|disk, long, own| {
        disk.set_capacity(disk.used_bytes());
        let step = |number: u32| {
            let mut step = own.change();
            let held = step.latch(own, page(number % 20))?;
            step.write(held, 0, &[1; 300]);
            step.commit()
        };
        // A refusal may be followed by a checkpoint that makes some room.
        let refusals = (0..100_000).filter_map(|number| step(number).err()).take(100);
        assert_eq!(refusals.filter(StoreError::is_disk_full).count(), 100);
        long.roll_back().unwrap();
        assert!(own.store().is_writable());
    });
}

#[test]
fn ending_a_change_with_a_step_open_poisons_the_store_and_the_next_open_rolls_back() {
    let (disk, store, file) = new_store(1);
    let long = store.long_change().unwrap();
    let own = long.join(&file).unwrap();
    bump(&own, 0, 1).unwrap();
    store.checkpoint().unwrap();
    let mut step = own.change();
    step.latch(&own, page(0)).unwrap();
    assert_fails!(long.commit(), StoreError::WouldDeadlock { .. });
    drop(step);
    assert_fails!(store.close(), StoreError::Poisoned { .. });
    assert_eq!(get(&open(&disk).1, 0), 0);
}

#[test]
fn a_claim_from_before_a_rolled_back_change_keeps_its_pages() {
    let (_disk, store, file) = new_store(2);
    free_pages(&store, &file, &[0, 1]);
    let mut claim = file.claim();
    assert_eq!(claim.add().unwrap(), page(0));
    let long = store.long_change().unwrap();
    let own = long.join(&file).unwrap();
    let mut step = own.change();
    assert_eq!(step.allocate(&own).unwrap().0, page(1));
    step.commit().unwrap();
    long.roll_back().unwrap();
    assert_eq!(file.free_pages(), 1);
    let mut change = file.change();
    change.take(&claim);
    change.commit().unwrap();
    assert_eq!([0, 1].map(|number| file.is_in_use(page(number))), [true, false]);
}

#[test]
fn a_claim_from_inside_a_rolled_back_change_takes_nothing_and_leaks_nothing() {
    let (_disk, store, file) = new_store(2);
    free_pages(&store, &file, &[1]);
    let (base, long) = (Contents::of(&file), store.long_change().unwrap());
    let own = long.join(&file).unwrap();
    let mut step = own.change();
    step.free(&own, page(0));
    step.commit().unwrap();
    // One that the change freed, one that was free, and one that it adds.
    let mut claim = own.claim();
    assert_eq!([(); 3].map(|()| claim.add().unwrap().get()), [0, 1, 2]);
    long.roll_back().unwrap();

    let next = store.long_change().unwrap();
    next.join(&file).unwrap();
    let mut step = next.change();
    step.take(&claim);
    assert_fails!(step.commit(), StoreError::LongChangeEnded);
    next.commit().unwrap();
    drop(claim);
    assert_eq!(Contents::of(&file), base);
    assert_eq!(file.trim().unwrap(), 1);
}

#[test]
fn a_claim_from_inside_a_committed_change_gives_its_pages_back_after_a_later_rollback() {
    let (_disk, store, file) = new_store(0);
    let long = store.long_change().unwrap();
    let own = long.join(&file).unwrap();
    let mut claim = own.claim();
    claim.add().unwrap();
    long.commit().unwrap();
    store.long_change().unwrap().join(&file).unwrap();
    assert_eq!(file.free_pages(), 0);
    drop(claim);
    assert_eq!(file.free_pages(), 1);
}

#[test]
fn a_claim_from_before_a_change_that_is_dropped_inside_it_leaks_nothing() {
    let (_disk, store, file) = new_store(0);
    let mut claim = file.claim();
    claim.add().unwrap();
    let long = store.long_change().unwrap();
    let own = long.join(&file).unwrap();
    drop(claim);
    let mut step = own.change();
    assert_eq!(step.allocate(&own).unwrap().0, page(0));
    step.commit().unwrap();
    long.roll_back().unwrap();
    assert_eq!((file.page_count(), file.free_pages()), (1, 1));
}

#[test]
fn a_rollback_outwaits_readers_that_fill_the_pool() {
    let impatient = pool(6).frame_wait(Duration::ZERO);
    let (store, file) = store_with(&options(&SimDisk::new(0)).pool(impatient), 1);
    let other = store.create_file("other", KIND, Logging::Logged).unwrap();
    other.grow_to(6).unwrap();
    let long = store.long_change().unwrap();
    bump(&long.join(&file).unwrap(), 0, 1).unwrap();
    let readers = Vec::from_iter((0..6).map(|number| other.read(page(number)).unwrap()));
    thread::scope(|scope| {
        let rollback = scope.spawn(|| long.roll_back());
        thread::sleep(A_WHILE);
        drop(readers);
        rollback.join().unwrap().unwrap();
    });
    assert_eq!(get(&file, 0), 0);
}
