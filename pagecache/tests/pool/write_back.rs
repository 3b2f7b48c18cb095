//! The write-ahead rule, flushes and the background writer.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use pagecache::fs::{Fault, IoKind, Ios, Survivors};
use pagecache::{Error, Lsn, PAGE_BYTES, PageTable};

use crate::support::*;

const WRITE: IoKind = IoKind::Write;

fn logged(frames: usize, pages: u32, background: bool) -> (Rig, Arc<FakeLog>) {
    let log = Arc::new(FakeLog::default());
    (
        Rig::with(frames, pages, |options| options.log(log.clone()).background_writer(background)),
        log,
    )
}

#[test]
fn no_page_reaches_the_disk_before_its_log_record() {
    let (rig, log) = logged(64, 256, true);
    let (seen, early) = (log.clone(), Arc::new(Mutex::new(Vec::new())));
    let record = early.clone();
    // Page n is changed once, by record n + 1.
    rig.disk.before(Ios::of(WRITE), move |io, _| {
        if io.bytes().end / PAGE_BYTES as u64 > seen.synced.load(SeqCst) {
            record.lock().unwrap().push(io.bytes());
        }
    });
    for n in 0..256 {
        log.put(&rig, page(n), 999).unwrap();
        match n {
            20 => rig.resize(8 * PAGE_BYTES).unwrap(),
            100 => rig.resize(64 * PAGE_BYTES).unwrap(),
            200 | 255 => rig.flush().unwrap(),
            _ => {}
        }
    }
    eventually(|| rig.stats().writes == 256);
    assert_eq!(*early.lock().unwrap(), []);
}

#[test]
fn a_position_past_the_end_of_the_log_is_an_error_and_loses_nothing() {
    let (rig, log) = logged(1, 4, false);
    rig.put(0, 50);
    rig.write(page(0)).unwrap().set_lsn(Lsn::new(9));
    assert!(matches!(rig.flush(), Err(Error::Log { lsn, .. }) if lsn.get() == 9));
    assert!(matches!(rig.read(page(1)), Err(Error::Log { .. })));
    assert_eq!((rig.get(0), rig.on_disk(0)), (50, 0));
    log.end.store(9, SeqCst);
    rig.flush().unwrap();
    assert_eq!(rig.on_disk(0), 50);
}

#[test]
fn a_flush_writes_in_file_order_and_joins_neighbours() {
    let rig = Rig::new(512, 64);
    let mut pages: Vec<_> = (0..20).chain(30..50).chain([60]).collect();
    fastrand::Rng::with_seed(3).shuffle(&mut pages);
    pages.iter().for_each(|&n| rig.put(n, 5));
    let writes = Arc::new(Mutex::new(Vec::new()));
    let record = writes.clone();
    rig.disk.before(Ios::of(WRITE), move |io, _| record.lock().unwrap().push(io.bytes()));
    rig.flush().unwrap();
    let bytes = |(start, end)| start * PAGE_BYTES as u64..end * PAGE_BYTES as u64;
    assert_eq!(*writes.lock().unwrap(), [(0, 20), (30, 50), (60, 61)].map(bytes));
}

#[test]
fn a_flush_syncs_pages_that_eviction_wrote() {
    let rig = Rig::new(1, 4);
    rig.flush().unwrap();
    rig.put(0, 50);
    rig.get(1);
    rig.flush().unwrap();
    rig.disk.cut_power(Survivors::none());
    assert_eq!(rig.on_disk(0), 50);
}

#[test]
fn a_change_during_its_pages_write_is_not_lost() {
    let rig = Rig::new(1, 4);
    rig.put(0, 1);
    let write = rig.disk.pause(Ios::of(WRITE));
    let flush = rig.spawn(|pool| pool.flush().unwrap());
    write.wait();
    rig.put(0, 2);
    let eviction = rig.spawn(|pool| get(pool, page(1)).unwrap());
    eviction.assert_waiting();
    write.resume();
    flush.join();
    eviction.join();
    assert_eq!((rig.get(0), rig.on_disk(0)), (2, 2));
}

#[test]
fn a_flush_waits_for_a_write_that_another_thread_began() {
    for fails in [false, true] {
        let rig = Rig::new(1, 4);
        rig.put(0, 50);
        let write = rig.disk.pause(Ios::of(WRITE));
        if fails {
            rig.disk.inject(Ios::of(WRITE).nth(0), Fault::Fail);
        }
        let eviction = rig.spawn(|pool| get(pool, page(1)).is_err());
        write.wait();
        let flush = rig.spawn(|pool| pool.flush().is_err());
        flush.assert_waiting();
        write.resume();
        assert_eq!((flush.join(), eviction.join()), (fails, fails));
        rig.disk.cut_power(Survivors::none());
        assert_eq!(rig.on_disk(0), if fails { 0 } else { 50 });
    }
}

#[test]
fn a_flush_that_starts_between_a_change_and_its_record_waits_for_both() {
    let (rig, log) = logged(16, 32, false);
    log.put(&rig, page(0), 40).unwrap();
    let mut guard = rig.write(page(1)).unwrap();
    stamp(guard.body_mut(), 50);
    let flush = rig.spawn(|pool| pool.flush().unwrap());
    flush.assert_waiting();

    // The waiting flush keeps no frame from the thread that it waits for.
    let others: Vec<_> = (2..17).map(|n| rig.read(page(n)).unwrap()).collect();
    log.end.store(2, SeqCst);
    guard.set_lsn(Lsn::new(2));
    drop((others, guard));
    flush.join();
    assert_eq!((rig.on_disk(1), log.synced.load(SeqCst)), (50, 2));
}

#[test]
fn a_failed_sync_is_never_retried() {
    let rig = Rig::new(4, 4);
    rig.put(0, 50);
    let sync = rig.disk.pause(Ios::of(IoKind::Sync));
    rig.disk.inject(Ios::of(IoKind::Sync).nth(0), Fault::Fail);
    let first = rig.spawn(|pool| pool.flush());
    sync.wait();
    let second = rig.spawn(|pool| pool.flush());
    second.assert_waiting();
    sync.resume();
    assert!(matches!(first.join(), Err(Error::Io { action: "sync", .. })));
    assert!(matches!(second.join(), Err(Error::Poisoned)));
}

const CHANGED: u64 = u64::MAX;

/// A pool full of dirty pages, whose clock has just begun to evict them. Frame `n` got page `n`.
fn under_pressure(fault: Option<Fault>) -> Rig {
    let (rig, log) = logged(256, 512, true);
    (0..256).for_each(|n| log.put(&rig, page(n), CHANGED).unwrap());
    assert_eq!(rig.stats().writes, 0);
    fault.map(|fault| rig.disk.inject(Ios::of(WRITE).skip(1), fault));
    let _ = rig.read(page(256));
    rig
}

#[test]
fn the_background_writer_cleans_pages_before_misses_need_their_frames() {
    let rig = under_pressure(None);
    // The hand passes frames that are being written, so where it stopped varies from run to run.
    let hand = rig.table.lookup(page(256)).unwrap().get() + 1;
    let is_written = |&n: &u32| rig.on_disk(n) == CHANGED;
    eventually(|| (hand..hand + 16).all(|n| is_written(&n)));
    // A write is counted once its frame can be evicted, which is after it reaches the disk.
    let written = (0..256).filter(is_written).count() as u64;
    eventually(|| rig.stats().writes >= written);

    let before = rig.stats();
    (300..316).for_each(|n| rig.put(n, 1));
    assert_eq!(rig.stats().evictions - before.evictions, 16);
    assert_eq!(rig.stats().miss_writes, before.miss_writes);
}

#[test]
fn a_failed_background_write_is_not_forgotten() {
    let rig = under_pressure(Some(Fault::Fail));
    eventually(|| rig.is_poisoned());
    rig.disk.heal();
    assert!(matches!(rig.flush(), Err(Error::Poisoned)));
    assert!(rig.poison_cause().unwrap().starts_with("cannot write /data"));
}

#[test]
fn dropping_a_pool_with_a_log_or_a_poisoned_one_writes_nothing() {
    let poisoned = Rig::new(4, 4);
    poisoned.put(0, 50);
    poisoned.poison();
    let (with_log, log) = logged(4, 4, true);
    log.put(&with_log, page(0), 50).unwrap();
    for rig in [poisoned, with_log] {
        let disk = rig.disk.clone();
        let before = disk.count(Ios::changes());
        drop(rig);
        assert_eq!(disk.count(Ios::changes()), before);
    }
}
