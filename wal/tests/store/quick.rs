//! A quick change does what a change does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use fastrand::Rng;
use pagecache::fs::{SimDisk, Survivors};
use pagecache::{BODY_BYTES, FrameId};
use wal::{Durability, FileKind, Logging, Lsn, Store, StoreError, StoreFile};

use crate::support::*;
use crate::workload::State;

const PAGES: u32 = 5;

/// Makes one random commit, quickly in `quick` and with a change in `plain`.
fn commit_in_both(rng: &mut Rng, quick: &StoreFile, (store, plain): (&Store, &StoreFile)) {
    let (mut ours, mut theirs) = (quick.quick_change(), store.change());
    for number in 0..PAGES {
        let bytes: Vec<_> = (0..1 << rng.u32(..9)).map(|_| rng.u8(..100)).collect();
        let (our_page, held) =
            (ours.latch(page(number)).unwrap(), theirs.latch(plain, page(number)));
        let (held, offset) = (held.unwrap(), rng.usize(..=BODY_BYTES - bytes.len()));
        match rng.u32(..6) {
            0 => (ours.touch(our_page), theirs.touch(held)),
            1 => (ours.write(our_page, offset, &bytes), theirs.write(held, offset, &bytes)),
            2 => (ours.stage(our_page, &[&bytes, b"!"]), theirs.stage(held, &[&bytes, b"!"])),
            _ => continue,
        };
    }
    let delta = [0, 1, -70, i64::MIN][rng.usize(..4)];
    ours.tally(TOTAL, delta);
    theirs.tally(plain, TOTAL, delta);
    ours.commit_with(Durability::Sync).unwrap();
    theirs.commit().unwrap();
}

#[test]
fn quick_changes_leave_and_recover_what_changes_do() {
    for seed in 0..8 {
        let (mut rng, disk) = (Rng::with_seed(seed), SimDisk::new(seed));
        let (store, file) = store_with(&options(&disk).checking(seed == 0), PAGES);
        let (_disk, model, model_file) = new_store(PAGES);
        for _ in 0..60 {
            commit_in_both(&mut rng, &file, (&model, &model_file));
            if rng.u32(..15) == 0 {
                store.checkpoint().unwrap();
            }
        }
        let expected = State::of(&model).unwrap();
        assert!(State::of(&store).unwrap() == expected, "seed {seed}");
        let (recovered, _) = open(&reboot(&disk, Survivors::random()));
        assert!(State::of(&recovered).unwrap() == expected, "seed {seed}, after a power cut");
    }
}

#[test]
fn latching_now_gives_up_on_a_page_that_is_held_absent_moved_or_foreign() {
    let (_disk, store, file) = new_store(2);
    let other = store.create_file("other", KIND, Logging::Logged).unwrap();
    other.grow_to(1).unwrap();
    add(&store, &file, &[(0, 7)]).unwrap();
    add(&store, &other, &[(0, 8)]).unwrap();
    let mut change = file.quick_change();
    let frame = file.locate(page(0)).frame().unwrap();
    let held = change.latch_now(file.locate_at(page(0), frame)).unwrap();
    assert_eq!(number_in(&held), 7);
    assert!(change.latch_now(file.locate(page(0))).is_none());
    drop(held);
    assert!(change.latch_now(file.locate(page(9))).is_none());
    assert!(change.latch_now(file.locate_at(page(1), frame)).is_none());
    assert!(change.latch_now(file.locate_at(page(0), FrameId::new(1 << 30))).is_none());
    assert!(change.latch_now(other.locate(page(0))).is_none());
}

#[test]
fn a_quick_change_that_only_looks_makes_what_it_saw_durable() {
    let (disk, store, file) = new_store(1);
    add(&buffered(&store), &file, &[(0, 7)]).unwrap();
    let mut change = file.quick_change();
    assert_eq!(number_in(&change.latch(page(0)).unwrap()), 7);
    change.commit_with(Durability::Sync).unwrap();
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 7);
}

#[test]
fn a_quick_change_starts_no_checkpoint_while_its_caller_holds_a_page() {
    let (store, file) = store_with(&options(&SimDisk::new(1)).checkpoint_bytes(16 << 10), 2);
    add(&store, &file, &[(0, 1)]).unwrap();
    let before = store.stats().checkpoints;
    let mut change = file.quick_change();
    // A checkpoint would wait for this page for ever.
    let dirty = change.latch(page(0)).unwrap();
    for _ in 0..6 {
        let held = change.latch(page(1)).unwrap();
        change.write(held, 0, &[1; 4000]);
        change.commit_with(Durability::Buffered).unwrap();
        change.tally(TOTAL, 1);
        change.commit_with(Durability::Buffered).unwrap();
    }
    drop(dirty);
    drop(file.quick_change().latch(page(0)).unwrap());
    assert_eq!(store.stats().checkpoints, before + 1);
}

#[test]
fn an_invalid_quick_change_is_refused_and_changes_nothing() {
    let (_disk, store, file) = new_store(1);
    let plain = store.create_file("plain", FileKind::PLAIN, Logging::Logged).unwrap();
    plain.grow_to(1).unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();
    add(&store, &plain, &[(0, 1)]).unwrap();
    let (before, end) = (State::of(&store).unwrap(), store.position());
    let (mut change, mut other) = (file.quick_change(), plain.quick_change());

    for offset in [BODY_BYTES - 1, 1 << 16] {
        let held = change.latch(page(0)).unwrap();
        change.write(held, offset, b"ab");
        change.tally(TOTAL, 1);
        assert_fails!(change.commit_with(Durability::Sync), StoreError::InvalidChange { .. });
    }
    change.write(other.latch(page(0)).unwrap(), 0, b"ab");
    assert_fails!(change.commit_with(Durability::Sync), StoreError::ForeignFile);
    let held = other.latch(page(0)).unwrap();
    other.stage(held, &[b"op"]);
    assert_fails!(other.commit_with(Durability::Sync), StoreError::NoRedo { .. });

    assert!(State::of(&store).unwrap() == before);
    assert_eq!(store.position(), end);
}

#[test]
fn a_quick_op_that_fails_or_panics_poisons_the_store_and_is_never_recovered() {
    for op in [Stir::BAD, Stir::PANIC] {
        let (disk, store, file) = new_store(1);
        add(&store, &file, &[(0, 1)]).unwrap();
        let before = State::of(&store).unwrap();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut change = file.quick_change();
            let held = change.latch(page(0))?;
            change.stage(held, &[op]);
            change.commit_with(Durability::Sync)
        }));
        assert!(matches!(outcome, Err(_) | Ok(Err(StoreError::BadOp { .. }))));
        assert_fails!(add(&store, &file, &[(0, 1)]), StoreError::Poisoned { .. });
        assert!(State::of(&open(&reboot(&disk, Survivors::random())).0).unwrap() == before);
    }
}

/// Writes `byte` to the start of a page.
fn write_quickly(file: &StoreFile, number: u32, byte: u8) -> Result<Lsn, StoreError> {
    let mut change = file.quick_change();
    let held = change.latch(page(number))?;
    change.write(held, 0, &[byte]);
    change.commit_with(Durability::Buffered)
}

#[test]
fn a_quick_change_of_a_tally_alone_commits_and_an_empty_one_needs_no_writer() {
    let (disk, _store, file) = new_store(1);
    let mut change = file.quick_change();
    change.tally(TOTAL, 5);
    change.commit_with(Durability::Sync).unwrap();
    assert_eq!(file.tally(TOTAL), 5);

    let store = options(&reboot(&disk, Survivors::none())).read_only(true).open(DIR).unwrap();
    let file = store.file("main").unwrap();
    file.quick_change().commit_with(Durability::Sync).unwrap();
    store.change().commit().unwrap();
    assert_eq!(file.tally(TOTAL), 5);
}

#[test]
fn a_quick_change_logs_as_much_as_a_change_does() {
    for checking in [false, true] {
        let (store, file) = store_with(&options(&SimDisk::new(0)).checking(checking), 2);
        add(&store, &file, &[(0, 1), (1, 1)]).unwrap();
        let mut change = store.change();
        let [first, second] = [0, 1].map(|at| change.latch(&file, page(at)).unwrap());
        change.touch(first);
        change.write(second, 0, b"x");
        let start = store.position().get();
        let plain = change.commit().unwrap().get() - start;

        let mut change = file.quick_change();
        let [first, second] = [0, 1].map(|at| change.latch(page(at)).unwrap());
        change.touch(first);
        change.write(second, 0, b"x");
        let quick = change.commit_with(Durability::Sync).unwrap().get() - start - plain;
        assert_eq!(quick, plain);
    }
}

#[test]
fn a_page_never_reaches_the_disk_before_its_quick_record() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    write_quickly(&file, 0, 7).unwrap();
    store.pool().flush().unwrap();
    assert_eq!(open(&reboot(&disk, Survivors::none())).1.read(page(0)).unwrap()[0], 7);
}

#[test]
fn a_quick_change_to_an_unlogged_file_logs_nothing() {
    let (_disk, store, _file) = new_store(1);
    let file = store.create_file("scratch", KIND, Logging::Unlogged).unwrap();
    file.grow_to(1).unwrap();
    let end = store.position();
    (1..3).for_each(|byte| _ = write_quickly(&file, 0, byte).unwrap());
    assert_eq!((store.position(), file.read(page(0)).unwrap()[0]), (end, 2));
}

#[test]
fn a_quick_change_fails_if_its_page_is_truncated_under_it() {
    let (disk, store, file) = new_store(2);
    add(&store, &file, &[(1, 1)]).unwrap();
    thread::scope(|scope| {
        let mut change = file.quick_change();
        let held = change.latch(page(1)).unwrap();
        scope.spawn(|| file.truncate(1).unwrap());
        wait_until("the truncation is logged", || file.page_count() == 1);
        change.write(held, 0, b"x");
        assert_fails!(change.commit_with(Durability::Sync), StoreError::OutOfRange { .. });
    });
    assert_eq!(open(&disk.restart()).1.page_count(), 1);
}

#[test]
fn the_first_quick_change_after_a_checkpoint_can_mend_a_torn_page() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.checkpoint().unwrap();
    store.wait(write_quickly(&file, 0, 7).unwrap(), Durability::Sync).unwrap();
    disk.damage(data_path(&file), 0, &[0xff; 4096]).unwrap();
    let (_store, file) = open(&disk.restart());
    assert_eq!((file.read(page(0)).unwrap()[0], get(&file, 0)), (7, 1));
}
