//! Many threads on few frames.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use pagecache::fs::Access;
use pagecache::{Error, FileId, PAGE_BYTES, PageId, PageNo, Pool};

use crate::support::*;

const PAGES: u32 = 96;
const OTHER: FileId = FileId::new(1);

/// Adds one to two pages at a time, and looks at others. Returns how much it added to each page.
fn add_at_random(pool: &Pool, seed: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut added = vec![0; PAGES as usize];
    for _ in 0..1500 {
        let low = if rng.bool() { 0 } else { rng.u32(..PAGES - 1) };
        let pair = [low, rng.u32(low + 1..PAGES)];
        for (mut guard, n) in pair.map(|n| (pool.write(page(n)).unwrap(), n)) {
            let next = value(&guard) + 1;
            stamp(guard.body_mut(), next);
            added[n as usize] += 1;
        }
        get(pool, page(rng.u32(..4))).unwrap();
        // A page of the other file holds zero or its own mark, whenever it exists.
        let number = rng.u32(..8);
        match pool.write(PageId::new(OTHER, PageNo::new(number))) {
            Ok(mut guard) => {
                assert!([0, u64::from(!number)].contains(&value(&guard)));
                stamp(guard.body_mut(), (!number).into());
            }
            Err(Error::OutOfRange { .. } | Error::UnknownFile(OTHER)) => {}
            Err(error) => panic!("{error}"),
        }
    }
    added
}

const CHORES: [fn(&Pool, &mut fastrand::Rng); 4] = [
    |pool, _| pool.flush().unwrap(),
    |pool, rng| pool.resize(rng.usize(24..=64) * PAGE_BYTES).unwrap(),
    |pool, _| pool.scan(FILE, range(0..PAGES)).for_each(|page| _ = value(&page.unwrap())),
    |pool, rng| {
        pool.open_file(OTHER, "/other", Access::Create).unwrap();
        for _ in 0..4 {
            pool.extend(OTHER, 8).unwrap();
            pool.read_ahead(OTHER, range(0..8)).unwrap();
            std::thread::yield_now();
            pool.truncate(OTHER, rng.u32(..8)).unwrap();
        }
        pool.drop_file(OTHER).unwrap();
    },
];

#[test]
fn no_change_is_lost_beside_flushes_resizes_scans_truncations_and_drops() {
    let rig = Rig::with(64, PAGES, |options| options.background_writer(true).frame_wait(PATIENCE));
    let done = Arc::new(AtomicBool::new(false));
    let chores = CHORES.map(|chore| {
        let (done, mut rng) = (done.clone(), fastrand::Rng::with_seed(0));
        rig.spawn(move |pool| {
            while !done.load(SeqCst) {
                chore(pool, &mut rng);
                std::thread::yield_now();
            }
        })
    });
    let workers: Vec<_> = (0..12).map(|seed| rig.spawn(move |p| add_at_random(p, seed))).collect();
    let added: Vec<_> = workers.into_iter().map(Task::join).collect();
    done.store(true, SeqCst);
    chores.into_iter().for_each(Task::join);

    rig.flush().unwrap();
    for n in 0..PAGES {
        let expected = u64::from(n) + added.iter().map(|added| added[n as usize]).sum::<u64>();
        assert_eq!((rig.get(n), rig.on_disk(n)), (expected, expected));
    }
    assert_eq!(rig.table.mappings(), rig.stats().cached_pages);
}

#[test]
fn a_crowd_on_one_page_is_served_and_counted() {
    let rig = Rig::new(4, 1);
    rig.get(0);
    let visit = |pool: &Pool| {
        for turn in 0..200 {
            let mut guard = pool.write(page(0)).unwrap();
            let next = value(&guard) + 1;
            if turn % 50 == 0 {
                std::thread::yield_now();
            }
            stamp(guard.body_mut(), next);
            drop(guard);
            assert!(get(pool, page(0)).unwrap() >= next);
        }
    };
    let crowd: Vec<_> = (0..128).map(|_| rig.spawn(visit)).collect();
    crowd.into_iter().for_each(Task::join);
    assert_eq!(rig.stats().hits, 128 * 400);
    assert_eq!(rig.get(0), 128 * 200);
}
