//! Which pages stay, read-ahead, and the counters.

use pagecache::PageNo;
use pagecache::fs::{IoKind, Ios};

use crate::support::*;

/// A full pool of 256 frames, whose pages below 160 are in steady use.
fn with_hot_set() -> Rig {
    let rig = Rig::new(256, 2048);
    rig.misses_in((0..160).cycle().take(480).chain(160..256));
    rig
}

#[test]
fn the_counters_are_exact() {
    let rig = Rig::new(4, 8);
    // More hits than a frame's state word can count.
    (0..20_001).for_each(|_| drop(rig.read(page(0)).unwrap()));
    (1..8).for_each(|n| rig.put(n, 1));
    rig.flush().unwrap();
    let stats = rig.stats();
    assert_eq!((stats.hits, stats.misses, stats.evictions, stats.writes), (20_000, 8, 4, 7));
    assert_eq!((stats.cached_pages, stats.waits, stats.background_writes), (4, 0, 0));
}

#[test]
fn a_wrong_guess_at_a_frame_is_no_hit() {
    let rig = Rig::new(1, 2);
    rig.get(0);
    let stale = rig.locate(page(0));
    rig.get(1);
    assert_eq!(value(&stale.read().unwrap()), 0);
    assert_eq!((rig.stats().hits, rig.stats().misses), (0, 3));
}

#[test]
fn nothing_is_evicted_until_the_pool_is_full() {
    let rig = Rig::new(256, 256);
    assert_eq!(rig.misses_in((0..256).cycle().take(1024)), 256);
}

#[test]
fn a_sequential_pass_of_plain_reads_spares_the_hot_set() {
    let rig = with_hot_set();
    rig.misses_in(256..2048);
    assert_eq!(rig.misses_in(0..160), 0);
}

#[test]
fn repeated_scans_spare_the_hot_set_however_often_they_read_a_page() {
    let rig = with_hot_set();
    for _ in 0..3 {
        for (guard, n) in rig.scan(FILE, range(0..2048)).zip(0..) {
            assert_eq!(value(&guard.unwrap()), n.into());
            (0..3).for_each(|_| drop(rig.read_once(page(n)).unwrap()));
        }
    }
    assert_eq!(rig.misses_in(0..160), 0);
}

#[test]
fn a_new_working_set_displaces_an_old_one() {
    let rig = with_hot_set();
    rig.misses_in((1000..1200).cycle().take(4000));
    assert_eq!(rig.misses_in(1000..1200), 0);
}

#[test]
fn a_scan_reads_each_page_once_and_many_at_a_time() {
    let rig = with_hot_set();
    let (before, reads) = (rig.stats(), rig.disk.count(Ios::of(IoKind::Read)));
    assert_eq!(rig.scan(FILE, range(1024..2048)).flatten().count(), 1024);
    assert_eq!(rig.disk.count(Ios::of(IoKind::Read)) - reads, 1024 / 32);
    assert_eq!((rig.stats().read_ahead, rig.stats().misses), (1024, before.misses));
}

#[test]
fn read_ahead_keeps_cached_changes_and_stops_at_the_end_of_the_file() {
    let rig = Rig::new(256, 20);
    rig.put(10, 99);
    rig.read_ahead(FILE, range(0..u32::MAX)).unwrap();
    assert_eq!(rig.disk.count(Ios::of(IoKind::Read)), 3);
    assert_eq!((rig.get(10), rig.misses_in((0..10).chain(11..20))), (99, 0));
}

#[test]
fn a_long_read_ahead_keeps_its_first_pages_and_the_hot_set() {
    let rig = with_hot_set();
    rig.read_ahead(FILE, range(1000..2048)).unwrap();
    assert_eq!(rig.misses_in((1000..1032).chain(0..160)), 0);
}

#[test]
fn a_page_that_is_not_needed_is_loaded_only_into_an_empty_frame_or_when_asked_for_again() {
    assert!(Rig::new(256, 2048).locate(page(1000)).load_if_worthwhile());
    let rig = with_hot_set();
    assert!((256..2048).all(|number| !rig.locate(page(number)).load_if_worthwhile()));
    assert!(rig.locate(page(2047)).load_if_worthwhile());
    assert_eq!(rig.misses_in([2047]), 0);
}

#[test]
fn bytes_are_read_around_the_pool_only_if_it_lacks_their_page() {
    let (rig, mut bytes) = (Rig::new(1, 2), [0; 8]);
    rig.put(0, 7);
    assert!(!rig.locate(page(0)).read_unverified(0, &mut bytes));
    rig.get(1);
    assert!(rig.locate(page(0)).read_unverified(0, &mut bytes));
    assert_eq!((u64::from_le_bytes(bytes), rig.misses_in([1])), (7, 0));
    assert!(!rig.locate(page(2)).read_unverified(0, &mut bytes));
}

#[test]
fn a_load_that_names_its_finished_pages_spares_the_hot_set() {
    let rig = Rig::with(256, 2048, |options| options.background_writer(true));
    rig.misses_in((0..160).cycle().take(480).chain(160..256));
    for first in (256..2048).step_by(16) {
        (first..first + 16).for_each(|number| rig.put(number, number.into()));
        rig.write_behind(FILE, (first..first + 16).map(PageNo::new));
        eventually(|| rig.stats().cached_pages <= 240);
    }
    assert_eq!(rig.misses_in(0..160), 0);
    assert!((256..2048).all(|number| rig.get(number) == number.into()));
}
