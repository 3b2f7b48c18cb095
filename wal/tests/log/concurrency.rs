//! Many threads on one log.

use std::thread;

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::Durability::{Buffered, Sync, Written};
use wal::reference::Arm;
use wal::{Log, LogError, Lsn};

use crate::support::*;

/// More than there are lanes on a small machine.
const THREADS: u64 = 40;

/// Appends a mix of records and groups, at all levels, until `count` are in or one fails.
/// Returns each acknowledged one with its end.
fn append_mix(log: &Log, thread: u64, count: usize) -> Vec<(Lsn, Vec<Vec<u8>>)> {
    let mut rng = fastrand::Rng::with_seed(thread);
    let append = |_| {
        let len = [rng.usize(..40), rng.usize(..200), rng.usize(..3000)][rng.usize(..21) / 10];
        let group: Vec<_> = (0..rng.usize(1..3)).map(|_| record(rng.u64(..), len)).collect();
        let level = [Buffered, Buffered, Buffered, Written, Sync][rng.usize(..5)];
        log.append_group_with(&group, level).ok().map(|end| (end, group))
    };
    (0..count).map_while(append).collect()
}

/// Runs [`append_mix`] on every thread beside `meanwhile`, and returns the groups in log order.
fn race(log: &Log, count: usize, meanwhile: impl FnOnce()) -> Vec<(Lsn, Vec<Vec<u8>>)> {
    let mut groups: Vec<_> = thread::scope(|scope| {
        let spawn = |thread| scope.spawn(move || append_mix(log, thread, count));
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        meanwhile();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    groups.sort();
    groups
}

fn flatten(groups: Vec<(Lsn, Vec<Vec<u8>>)>) -> Vec<Vec<u8>> {
    groups.into_iter().flat_map(|(_, group)| group).collect()
}

fn racing_appends_all_arrive_in_the_order_of_their_positions(arm: Option<Arm>) {
    for (background, ring_bytes) in [(false, 256), (true, 1024), (true, 1 << 16)] {
        let disk = SimDisk::new(0);
        let options = options_on(arm, &disk).background(background).ring_bytes(ring_bytes);
        let log = options.segment_bytes(1 << 16).open(DIR).unwrap();
        let groups = race(&log, 100, || {});
        assert_eq!(groups.len(), THREADS as usize * 100);
        assert!(contents(&log) == flatten(groups));
    }
}

fn a_close_keeps_exactly_the_appends_that_were_acknowledged(arm: Option<Arm>) {
    let disk = SimDisk::new(0);
    let log = options_on(arm, &disk).background(true).open(DIR).unwrap();
    let groups = race(&log, usize::MAX, || {
        wait_until(|| log.end().get() > 100_000);
        log.close().unwrap();
    });
    assert!(contents(&open(&after_power_cut(&disk))) == flatten(groups));
}

fn a_failure_frees_every_thread_and_loses_nothing_synced(arm: Option<Arm>) {
    let faults = [Fault::FailHalfway, Fault::PowerCut(Survivors::random())];
    for (seed, fault) in (0..10).zip(faults.iter().cycle()) {
        let disk = SimDisk::new(seed);
        let log = options_on(arm, &disk).background(true).open(DIR).unwrap();
        disk.inject(Ios::of(IoKind::Write).or(IoKind::Sync).nth(100 + seed), fault.clone());
        let groups = race(&log, usize::MAX, || {});
        disk.cut_power(Survivors::random());

        let recovered = open(&disk.restart());
        assert!(recovered.end() >= log.synced());
        for (end, group) in groups.iter().filter(|(end, _)| *end <= recovered.end()) {
            let bytes: usize = group.iter().map(|record| wal::FRAMING_BYTES + record.len()).sum();
            let mut reader = recovered.read_from(Lsn::new(end.get() - bytes as u64)).unwrap();
            assert!(group.iter().all(|bytes| reader.next().unwrap().unwrap().bytes() == bytes));
        }
    }
}

fn commits_that_wait_together_share_one_sync(arm: Option<Arm>) {
    let disk = SimDisk::new(0);
    let log = options_on(arm, &disk).ring_bytes(1 << 16).segment_bytes(1 << 16).open(DIR).unwrap();
    append_all(&log, &records([0]));
    let syncs = disk.count(Ios::of(IoKind::Sync));
    let first_sync = disk.pause(Ios::of(IoKind::Sync));
    thread::scope(|scope| {
        scope.spawn(|| append_all(&log, &records([0])));
        first_sync.wait();
        for _ in 0..THREADS {
            scope.spawn(|| append_all(&log, &records([0])));
        }
        wait_until(|| log.end() == start_of(2 + THREADS));
        // A sync that is stuck does not hold up writing.
        log.append_with(b"written", Written).unwrap();
        assert_eq!(log.synced(), start_of(1));
        first_sync.resume();
    });
    assert_eq!(disk.count(Ios::of(IoKind::Sync)), syncs + 2);
}

fn cuts_and_trims_may_race_with_appends_and_reads(arm: Option<Arm>) {
    let disk = SimDisk::new(0);
    let log = options_on(arm, &disk).background(true).open(DIR).unwrap();
    let is_race = |error: &LogError| {
        matches!(error, LogError::OutOfRange { .. } | LogError::CutBack { .. } | LogError::Closed)
    };
    let read_all = || {
        let mut reader = log.read_from(log.start())?;
        while let Some(read) = reader.next()? {
            assert_eq!(read.bytes(), record(7, 120));
        }
        Ok(())
    };
    let until_closed = |work: &dyn Fn() -> Result<(), LogError>| loop {
        match work() {
            Err(LogError::Closed) => return,
            Err(error) => assert!(is_race(&error), "{error}"),
            Ok(()) => thread::yield_now(),
        }
    };
    thread::scope(|scope| {
        for level in [Sync, Written, Buffered, Buffered] {
            let (log, bytes) = (&log, record(7, 120));
            scope.spawn(move || until_closed(&|| log.append_with(&bytes, level).map(drop)));
        }
        scope.spawn(|| until_closed(&read_all));
        for _ in 0..40 {
            let start = log.start().get();
            wait_until(|| log.end().get() >= start + start_of(40).get());
            log.cut_back(Lsn::new(start + start_of(30).get())).unwrap();
            log.trim_front(Lsn::new(start + start_of(20).get())).unwrap();
        }
        log.close().unwrap();
    });
    let reopened = open(&after_power_cut(&disk));
    assert_eq!((reopened.start(), reopened.end()), (start_of(800), log.end()));
}

on_every_arm!(
    racing_appends_all_arrive_in_the_order_of_their_positions,
    a_close_keeps_exactly_the_appends_that_were_acknowledged,
    a_failure_frees_every_thread_and_loses_nothing_synced,
    commits_that_wait_together_share_one_sync,
    cuts_and_trims_may_race_with_appends_and_reads,
);
