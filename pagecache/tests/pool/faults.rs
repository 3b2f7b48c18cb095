//! One workload, with a fault at each of its I/Os in turn.

use std::collections::BTreeMap;

use pagecache::fs::{Access, Fault, IoKind, Ios, SimDisk, Survivors};
use pagecache::{Error, PAGE_BYTES, Pool, Result};

use crate::support::*;

const PAGES: u32 = 12;

/// The changes and flushes that succeeded. Values rise, and a page's value is its number
/// modulo [`PAGES`].
#[derive(Default)]
struct Acknowledged {
    latest: BTreeMap<u32, u64>,
    flushed: BTreeMap<u32, u64>,
}

/// Goes on after every error, and checks each answer that it does get.
fn workload(disk: &SimDisk) -> Acknowledged {
    let pool = options(disk, 8).build().unwrap();
    let mut acked = Acknowledged::default();
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 1..=3 {
        note(&pool, disk, || pool.open_file(FILE, PATH, Access::Create));
        note(&pool, disk, || pool.extend(FILE, PAGES + 2));
        note(&pool, disk, || put(&pool, page(PAGES + 1), 1));
        note(&pool, disk, || pool.truncate(FILE, PAGES));
        for step in 0..10 {
            let number = rng.u32(0..PAGES);
            let fresh = u64::from((round * 10 + step) * PAGES + number);
            if note(&pool, disk, || put(&pool, page(number), fresh)).is_some() {
                acked.latest.insert(number, fresh);
            }
            let number = rng.u32(0..PAGES);
            if let Some(found) = note(&pool, disk, || get(&pool, page(number))) {
                assert_eq!(found, acked.latest.get(&number).copied().unwrap_or(0));
            }
        }
        note(&pool, disk, || pool.resize(if round == 2 { 4 } else { 8 } * PAGE_BYTES));
        note(&pool, disk, || pool.read_ahead(FILE, range(0..PAGES)));
        if note(&pool, disk, || pool.flush()).is_some() {
            acked.flushed = acked.latest.clone();
        }
    }
    assert_eq!(pool.stats().latched_pages, 0);
    pool.poison();
    acked
}

/// Checks that just those failures which may lose data stop the pool, and that it stays stopped.
fn note<T>(pool: &Pool, disk: &SimDisk, call: impl FnOnce() -> Result<T>) -> Option<T> {
    let (was_poisoned, changes) = (pool.is_poisoned(), disk.count(Ios::changes()));
    let outcome = call();
    if was_poisoned {
        assert!(matches!(outcome, Err(Error::Poisoned)));
        assert_eq!(disk.count(Ios::changes()), changes);
    } else {
        let fatal = matches!(outcome, Err(Error::Io { action: "write" | "sync" | "truncate", .. }));
        assert_eq!(pool.is_poisoned(), fatal);
    }
    outcome.ok()
}

/// After a power cut every flushed page is as flushed, or newer, or torn by a later write.
fn flushed_pages_survive(disk: &SimDisk, acked: &Acknowledged, survivors: Survivors) -> bool {
    disk.cut_power(survivors);
    disk.heal();
    let pool = options(&disk.restart(), 4).build().unwrap();
    let _ = pool.open_file(FILE, PATH, Access::Read);
    acked.flushed.iter().all(|(&number, &flushed)| match get(&pool, page(number)) {
        Ok(found) => {
            found % u64::from(PAGES) == number.into()
                && (flushed..=acked.latest[&number]).contains(&found)
        }
        Err(error) => matches!(error, Error::Checksum { .. }) && acked.latest[&number] > flushed,
    })
}

fn at_every_io(fault: Fault, choose: fn(Ios, u64) -> Ios) {
    let clean = SimDisk::new(0);
    workload(&clean);
    for n in 0..clean.count(Ios::all()) {
        let disk = SimDisk::new(n);
        let injected = disk.inject(choose(Ios::all(), n), fault.clone());
        let acked = workload(&disk);
        assert!(injected.strikes() > 0);
        assert!(flushed_pages_survive(&disk, &acked, Survivors::random()), "{fault:?} at I/O {n}");
    }
}

#[test]
fn flushed_pages_survive_a_power_cut_at_every_io() {
    at_every_io(Fault::PowerCut(Survivors::random()), Ios::nth);
}

#[test]
fn any_io_may_fail_once() {
    at_every_io(Fault::Fail, Ios::nth);
    at_every_io(Fault::FailHalfway, Ios::nth);
}

#[test]
fn the_disk_may_fail_for_good_at_any_io() {
    at_every_io(Fault::Fail, Ios::skip);
}

#[test]
fn short_reads_and_writes_are_completed() {
    let disk = SimDisk::new(0);
    disk.inject(Ios::all(), Fault::Short);
    let acked = workload(&disk);
    assert!(!acked.flushed.is_empty() && acked.flushed == acked.latest);
    assert!(flushed_pages_survive(&disk, &acked, Survivors::none()));
}

#[test]
fn the_check_notices_a_skipped_sync_of_either_kind() {
    for kind in [IoKind::Sync, IoKind::SyncDir] {
        let disk = SimDisk::new(0);
        disk.inject(Ios::of(kind), Fault::SkipSync);
        assert!(!flushed_pages_survive(&disk, &workload(&disk), Survivors::none()), "{kind:?}");
    }
}
