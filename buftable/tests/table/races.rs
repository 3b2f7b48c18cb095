//! Threads that get in each other's way.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Barrier};
use std::thread;

use buftable::{InsertError, TableOptions};

use crate::{Arm, Tag, beside, crowded, frame, placed, spread, table, tag};

crate::on_every_arm!(
    a_late_removal_spares_the_fresh_mapping,
    exactly_one_of_the_racing_loaders_wins,
    a_key_present_throughout_is_never_missed,
    a_frame_is_reused_in_another_partition_while_its_page_is_dropped,
    the_count_stays_in_range_when_another_thread_removes,
);

fn a_late_removal_spares_the_fresh_mapping(arm: Arm) {
    let (table, page) = (table(arm, 4, 4, spread), tag(7));
    table.insert(&page, frame(1)).unwrap();
    // While the evictor is paused the page cannot enter a second frame.
    assert_eq!(table.insert(&page, frame(2)), Ok(Some(frame(1))));
    assert!(table.remove(&page, frame(1)));
    assert_eq!(table.insert(&page, frame(2)), Ok(None));

    assert!(!table.remove(&page, frame(1)));
    assert_eq!(table.lookup(&page), Some(frame(2)));
}

fn exactly_one_of_the_racing_loaders_wins(arm: Arm) {
    const KEYS: u32 = 20_000;
    let table = table(arm, 4 * KEYS as usize, 0, spread);
    let load_all = |loader: u32| -> Vec<_> {
        let load = |key, frame| table.insert(&tag(key), frame).unwrap().unwrap_or(frame);
        (0..KEYS).map(|key| load(key, frame(loader * KEYS + key))).collect()
    };
    let [first, others @ ..] = thread::scope(|scope| {
        [0, 1, 2, 3].map(|loader| scope.spawn(move || load_all(loader))).map(|t| t.join().unwrap())
    });
    assert!(others.iter().all(|frames| *frames == first));
    assert_eq!(table.len(), KEYS as usize);
}

fn a_key_present_throughout_is_never_missed(arm: Arm) {
    const STEADY: u32 = 40;
    for hash in [spread, crowded] {
        let table = table(arm, 100, 40_000, hash);
        let steady: Vec<Tag> = (0..STEADY).map(tag).collect();
        let expected: Vec<_> = (0..STEADY).map(|key| Some(frame(key))).collect();
        (0..STEADY).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));

        let mut found = expected.clone();
        let read = || {
            table.lookup_many(&steady, &mut found);
            assert_eq!(found, expected);
            assert!(steady.iter().map(|tag| table.hint(tag)).eq(expected.iter().copied()));
            // Never mapped, but made of the halves of two keys that take turns in one frame.
            assert_eq!(table.lookup(&[tag(400)[0], 1663, 5, 0, tag(505)[4]]), None);
        };
        let churn = || {
            for first_key in [400, 505] {
                let pairs = || (0..60).map(|at| (tag(first_key + at * 200), frame(STEADY + at)));
                assert!(pairs().all(|(key, frame)| table.insert(&key, frame) == Ok(None)));
                assert!(pairs().all(|(key, frame)| table.remove(&key, frame)));
            }
        };
        let resize = || (0..30).for_each(|round| table.resize([40_000, 100][round % 2]).unwrap());
        beside(read, || beside(churn, resize));
        assert_eq!(table.len(), STEADY as usize);
    }
}

/// The dropper and the evictor race to claim a frame. The winner unmaps it, holding no lock of the
/// frame's, and only then lets it be reused.
fn a_frame_is_reused_in_another_partition_while_its_page_is_dropped(arm: Arm) {
    const CLAIMED: u32 = u32::MAX;
    let table = table(arm, 1, 1, spread);
    let page_in_frame = AtomicU32::new(0);
    table.insert(&tag(0), frame(0)).unwrap();
    let replace = || match page_in_frame.swap(CLAIMED, SeqCst) {
        CLAIMED => {}
        page => {
            assert!(table.remove(&tag(page), frame(0)));
            assert_eq!(table.insert(&tag(page + 1), frame(0)), Ok(None));
            page_in_frame.store(page + 1, SeqCst);
        }
    };
    beside(replace, || (0..100_000).for_each(|_| replace()));
    let last = page_in_frame.into_inner();
    assert_eq!((table.lookup(&tag(last)), table.len()), (Some(frame(0)), 1));
    assert!((0..last).all(|page| table.lookup(&tag(page)).is_none()));
}

fn the_count_stays_in_range_when_another_thread_removes(arm: Arm) {
    let table = table(arm, 8, 8, spread);
    let mut removed = 0;
    let remove = || removed += (0..8).filter(|&key| table.remove(&tag(key), frame(key))).count();
    let mut inserted = 0;
    beside(remove, || {
        for key in (0..8).cycle().take(3000) {
            inserted += usize::from(table.insert(&tag(key), frame(key)) == Ok(None));
            assert!(table.len() <= 8);
        }
    });
    assert_eq!(table.len(), inserted - removed);
}

#[test]
fn a_frame_reused_before_its_drop_is_done_refuses_the_new_key() {
    let table = table(None, 1, 1, spread);
    table.insert(&tag(0), frame(0)).unwrap();
    assert_eq!(table.insert(&tag(1), frame(0)), Err(InsertError::FrameInUse { frame: frame(0) }));
    assert!(table.remove(&tag(0), frame(0)));
    assert_eq!(table.insert(&tag(1), frame(0)), Ok(None));
}

/// Stops a resize in the middle of a step, by way of the hash function, and uses the table.
#[test]
fn a_resize_holds_up_no_lookup_and_only_the_changes_in_one_queue() {
    crate::watched(|| {
        let (armed, meeting) = (Arc::new(AtomicBool::new(false)), Arc::new(Barrier::new(2)));
        let hasher = {
            let (armed, meeting) = (Arc::clone(&armed), Arc::clone(&meeting));
            move |&key: &u32| {
                if key == 64 && armed.swap(false, SeqCst) {
                    meeting.wait();
                    meeting.wait();
                }
                placed((key % 128) << 25 | key << 15)
            }
        };
        let table = TableOptions::new(1000).frames_max(9000).hasher(hasher).build().unwrap();
        (0..1000).for_each(|key| assert_eq!(table.insert(&key, frame(key)), Ok(None)));
        let all_found = || (0..1000).all(|key| table.lookup(&key) == Some(frame(key)));
        let reload = |key| table.remove(&key, frame(key)) && table.insert(&key, frame(key)).is_ok();

        armed.store(true, SeqCst);
        let resizer = thread::spawn({
            let table = table.clone();
            move || table.resize(9000).unwrap()
        });
        meeting.wait();
        assert!(all_found());
        assert!((0..1000).filter(|key| key % 128 != 64).all(reload));
        meeting.wait();
        resizer.join().unwrap();
        assert!(all_found());
    });
}

#[test]
fn a_resize_whose_hasher_panics_loses_no_key_and_the_next_finishes_it() {
    for (before, after) in [(1000, 9000), (9000, 1000)] {
        let calls_left = Arc::new(AtomicU32::new(u32::MAX));
        let fuse = Arc::clone(&calls_left);
        let hasher = move |key: &Tag| {
            assert_ne!(fuse.fetch_sub(1, SeqCst), 0, "the hasher panics");
            spread(key)
        };
        let table = TableOptions::new(before).frames_max(9000).hasher(hasher).build().unwrap();
        (0..1000).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
        let reload = |key| {
            table.lookup(&tag(key)) == Some(frame(key))
                && table.remove(&tag(key), frame(key))
                && table.insert(&tag(key), frame(key)) == Ok(None)
        };

        calls_left.store(500, SeqCst);
        assert!(thread::scope(|scope| scope.spawn(|| table.resize(after)).join()).is_err());
        assert!((0..1000).all(reload));
        table.resize(4000).unwrap();
        assert!((0..1000).all(reload));
    }
}
