//! Shared, exclusive and try latches.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pagecache::fs::{IoKind, Ios};
use pagecache::{Error, FrameId, PageId, PageTable};

use crate::support::*;

#[test]
fn readers_share_a_page_and_a_writer_has_it_alone() {
    let rig = Rig::new(4, 4);
    let reader = rig.read(page(1)).unwrap();
    assert_eq!(value(&rig.try_read(page(1)).unwrap().unwrap()), 1);
    assert!(rig.try_write(page(1)).unwrap().is_none());
    drop(reader);

    let _writer = rig.try_write(page(1)).unwrap().unwrap();
    assert!(rig.try_read(page(1)).unwrap().is_none());
    assert!(rig.try_write(page(1)).unwrap().is_none());
    assert_eq!(value(&rig.try_write(page(2)).unwrap().unwrap()), 2);
    assert_eq!(rig.stats().waits, 0);
}

#[test]
fn a_reader_waits_for_the_writer_and_sees_its_change() {
    let rig = Rig::new(4, 4);
    let mut writer = rig.write(page(1)).unwrap();
    let reader = rig.spawn_waiter(|pool| get(pool, page(1)).unwrap());
    reader.assert_waiting();
    stamp(writer.body_mut(), 50);
    drop(writer);
    assert_eq!(reader.join(), 50);
}

#[test]
fn overlapping_readers_cannot_starve_a_writer() {
    let rig = Rig::new(4, 4);
    let mut held = rig.read(page(0)).unwrap();
    let writer = rig.spawn_waiter(|pool| put(pool, page(0), 9).unwrap());
    eventually(|| rig.try_read(page(0)).unwrap().map(|next| held = next).is_none());
    drop(held);
    writer.join();
    assert_eq!(rig.get(0), 9);
}

#[test]
fn a_thread_can_hold_thousands_of_latches() {
    let rig = Rig::new(2000, 2000);
    let guards: Vec<_> = (0..2000).map(|n| rig.write(page(n)).unwrap()).collect();
    assert!(guards.iter().zip(0..).all(|(guard, n)| value(guard) == n));
    assert_eq!(rig.stats().latched_pages, 2000);
}

#[test]
fn a_fully_latched_pool_is_an_error_until_a_page_is_released() {
    let rig = Rig::new(4, 8);
    let mut guards: Vec<_> = (0..4).map(|n| rig.read(page(n)).unwrap()).collect();
    assert!(matches!(rig.read(page(4)), Err(Error::PoolFull)));
    assert!(matches!(rig.overwrite(page(4)), Err(Error::PoolFull)));
    assert!(rig.try_read(page(3)).unwrap().is_some());
    rig.read_ahead(FILE, range(4..8)).unwrap();
    drop(guards.remove(1));
    assert_eq!(rig.misses_in(4..8), 4);
}

#[test]
fn a_miss_waits_for_a_frame_that_is_released_in_time() {
    let rig = Rig::with(4, 8, |options| options.frame_wait(PATIENCE));
    let mut guards: Vec<_> = (0..4).map(|n| rig.write(page(n)).unwrap()).collect();
    let miss = rig.spawn(|pool| get(pool, page(4)).unwrap());
    eventually(|| rig.stats().frame_waits == 1);
    guards.pop();
    assert_eq!(miss.join(), 4);
}

#[test]
fn the_last_unlatched_frame_is_found_even_if_it_is_dirty_and_hot() {
    for spare in [0, 20, 40, 63] {
        let rig =
            Rig::with(64, 65, |options| options.background_writer(true).frame_wait(PATIENCE / 2));
        let mut guards: Vec<_> = (0..64).map(|n| rig.read(page(n)).unwrap()).collect();
        drop(guards.remove(spare as usize));
        (0..3).for_each(|_| rig.put(spare, 99));
        assert_eq!((rig.get(64), rig.get(spare)), (64, 99));
    }
}

#[test]
fn only_a_changed_page_is_written() {
    let rig = Rig::new(4, 4);
    drop(rig.write(page(0)).unwrap());
    rig.put(1, 11);
    assert_eq!(rig.stats().dirty_pages, 1);
    rig.flush().unwrap();
    assert_eq!((rig.stats().writes, rig.stats().dirty_pages), (1, 0));
}

#[test]
fn overwrite_reads_nothing_and_an_unchanged_guard_leaves_no_trace() {
    let rig = Rig::new(4, 4);
    assert_eq!(value(&rig.overwrite(page(2)).unwrap()), 0);
    assert_eq!(rig.disk.count(Ios::of(IoKind::Read)), 0);
    assert_eq!(rig.get(2), 2);
    assert_eq!(value(&rig.overwrite(page(2)).unwrap()), 2);
}

#[test]
fn a_stale_location_still_gives_the_right_page() {
    let rig = Rig::new(1, 4);
    let absent = rig.locate(page(1));
    rig.put(1, 11);
    let present = rig.locate(page(1));
    assert_eq!(value(&absent.read().unwrap()), 11);
    rig.get(2);
    present.prefetch(&[usize::MAX]);
    assert_eq!(value(&present.write().unwrap()), 11);
}

#[test]
fn a_table_whose_hints_are_wrong_costs_only_time() {
    struct Liar(StrictTable);
    impl PageTable for Liar {
        fn lookup(&self, page: PageId) -> Option<FrameId> {
            Some(FrameId::new(page.page().get() * 3))
        }
        fn insert(&self, page: PageId, frame: FrameId) -> Option<FrameId> {
            self.0.insert(page, frame)
        }
        fn remove(&self, page: PageId, frame: FrameId) -> bool {
            self.0.remove(page, frame)
        }
        fn resize(&self, frames: usize) -> io::Result<()> {
            self.0.resize(frames)
        }
    }
    let rig = Rig::with(8, 12, |options| {
        options.lookup_cache(false).page_table(|size| {
            let table = Liar(StrictTable::default());
            table.resize(size.frames()).map(|()| Box::new(table) as _)
        })
    });
    for n in (0..12).cycle().take(60) {
        rig.put(n, rig.get(n) + 100);
    }
    assert!((0..12).all(|n| rig.get(n) == u64::from(n) + 500));
}

#[test]
fn a_panic_in_mid_change_poisons_the_pool_and_writes_nothing() {
    let rig = Rig::new(4, 4);
    let panic_holding = |change: bool| {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut guard = rig.write(page(1)).unwrap();
            if change {
                guard.body_mut()[0] = 99;
            }
            std::panic::resume_unwind(Box::new(()));
        }));
        assert!(outcome.is_err());
    };
    panic_holding(false);
    assert_eq!(rig.get(1), 1);

    panic_holding(true);
    assert!(rig.poison_cause().unwrap().contains("page 1 of file 7"));
    assert!(matches!(rig.read(page(1)), Err(Error::Poisoned)));
    assert!(matches!(rig.flush(), Err(Error::Poisoned)));
    assert_eq!(rig.on_disk(1), 1);
}

#[test]
fn a_waiter_never_gets_a_page_that_was_poisoned_meanwhile() {
    let rig = Rig::new(4, 4);
    let mut writer = rig.write(page(1)).unwrap();
    writer.body_mut()[0] = 99;
    let reader = rig.spawn_waiter(|pool| get(pool, page(1)));
    rig.poison();
    drop(writer);
    assert!(matches!(reader.join(), Err(Error::Poisoned)));
}
