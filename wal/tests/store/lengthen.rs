//! A change that becomes the last step of a long one.

use pagecache::BODY_BYTES;
use pagecache::fs::Survivors;
use wal::{LongChange, StoreError, StoreFile};

use crate::contents::Contents;
use crate::support::*;

/// Adds one to each page but the first.
fn steps(long: &LongChange, file: &StoreFile) -> Result<u32, StoreError> {
    let own = long.join(file)?;
    (1..20).try_for_each(|number| bump(&own, number, 1).map(drop)).map(|()| 19)
}

#[test]
fn a_lengthened_change_commits_with_its_steps_or_drops_them() {
    for commits in [true, false] {
        let (disk, store, file) = new_store(20);
        let mut change = store.change();
        let held = change.latch(&file, page(0)).unwrap();
        let (mut change, count) = change.lengthen(|long| steps(long, &file)).unwrap();
        assert_eq!((count, get(&file, 19)), (19, 0));
        change.write(held, BODY_BYTES - 8, &[1]);
        change.tally(&file, TOTAL, 1);
        if commits {
            assert_eq!(change.commit().unwrap(), store.position());
        } else {
            drop(change);
        }
        assert_eq!(store.stats().commits, u64::from(commits));
        let look = |file: &StoreFile| [get(file, 0), get(file, 19), file.tally(TOTAL)];
        let expected = if commits { [1, 1, 20] } else { [0; 3] };
        assert_eq!(look(&file), expected);
        assert_eq!(look(&open(&reboot(&disk, Survivors::none())).1), expected);
    }
}

#[test]
fn a_blank_page_is_still_blanked_after_lengthening() {
    let (_disk, store, file) = new_store(20);
    bump(&file, 0, 7).unwrap();
    let mut change = store.change();
    change.latch_blank(&file, page(0)).unwrap();
    change.lengthen(|long| steps(long, &file)).unwrap().0.commit().unwrap();
    assert_eq!((get(&file, 0), get(&file, 1)), (0, 1));
}

#[test]
fn a_failure_anywhere_in_a_lengthened_change_rolls_all_of_it_back() {
    let (_disk, store, file) = new_store(20);
    let base = Contents::of(&file);
    let holding = |number| {
        let mut change = store.change();
        let held = change.latch(&file, page(number)).unwrap();
        (change, held)
    };
    let failing = |long: &LongChange| steps(long, &file).and(Err::<(), _>(StoreError::Forked));
    assert_fails!(holding(0).0.lengthen(failing), StoreError::Forked);
    assert_fails!(holding(1).0.lengthen(|long| steps(long, &file)), StoreError::PageChanged { .. });

    let (change, held) = holding(0);
    let (mut change, _) = change.lengthen(|long| steps(long, &file)).unwrap();
    change.write(held, BODY_BYTES, &[1]);
    assert_fails!(change.commit(), StoreError::InvalidChange { .. });
    assert!(store.is_writable() && !file.is_hidden());
    assert_eq!(Contents::of(&file), base);
}

#[test]
fn only_a_change_of_the_store_without_edits_or_shared_latches_is_lengthened() {
    let (_disk, store, file) = new_store(20);
    let (mut edited, mut shared) = (store.change(), store.change());
    edited.tally(&file, TOTAL, 1);
    shared.latch_shared(&file, page(0)).unwrap();
    for change in [edited, shared, file.change()] {
        assert_fails!(change.lengthen(|long| steps(long, &file)), StoreError::CannotLengthen);
    }
}
