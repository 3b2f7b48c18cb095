//! A quick change does what a change does.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use pagecache::fs::{SimDisk, Survivors};
use pagecache::{BODY_BYTES, FrameId};
use wal::{Durability, FileKind, Logging, Store, StoreError, StoreFile};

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
