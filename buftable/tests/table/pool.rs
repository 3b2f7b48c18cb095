//! A `pagecache` pool on each table.

use std::thread;

use buftable::{KeyHasher, RandomHasher, TableOptions};
use fastrand::Rng;
use pagecache::fs::{Access, SimDisk};
use pagecache::{Error, FileId, PAGE_BYTES, PageId, PageNo, Pool, PoolOptions};

use crate::{Arm, beside, on};

crate::on_every_arm!(
    no_update_is_lost_to_evictions_and_resizes,
    dropping_a_file_races_safely_with_the_reuse_of_its_frames,
);

const PAGES: u32 = 64;
const KEPT: FileId = FileId::new(1);
const DROPPED: FileId = FileId::new(2);

/// A pool of 16 frames that asks its table for every page.
fn pool(arm: Arm, hasher: impl KeyHasher<PageId> + Clone) -> Pool {
    let pool = PoolOptions::new()
        .memory_bytes(16 * PAGE_BYTES)
        .memory_bytes_max(4096 * PAGE_BYTES)
        .file_system(SimDisk::new(0).file_system())
        .lookup_cache(false)
        .page_table(move |size| {
            Ok(Box::new(on(arm, TableOptions::from(size).hasher(hasher.clone())).build()?))
        });
    with_file(pool.build().unwrap())
}

fn with_file(pool: Pool) -> Pool {
    pool.open_file(KEPT, "/kept", Access::CreateNew).unwrap();
    pool.extend(KEPT, PAGES).unwrap();
    pool
}

fn page(file: FileId, number: u32) -> PageId {
    PageId::new(file, PageNo::new(number))
}

/// Counts up in random pages on three threads while `other` runs again and again. A page that was
/// in two frames at once would lose counts.
fn count_beside(pool: &Pool, other: impl FnMut() + Send) {
    let count = |seed| {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..1000 {
            let mut guard = pool.write(page(KEPT, rng.u32(..PAGES))).unwrap();
            let counter = guard.body_mut().first_chunk_mut().unwrap();
            *counter = (u32::from_le_bytes(*counter) + 1).to_le_bytes();
        }
    };
    beside(other, || {
        thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || count(seed))));
    });
    let counter = |number| *pool.read(page(KEPT, number)).unwrap().first_chunk().unwrap();
    assert_eq!((0..PAGES).map(counter).map(u32::from_le_bytes).sum::<u32>(), 3000);
}

fn count_beside_resizes(pool: &Pool) {
    let mut sizes = [4096, 8, 40].into_iter().cycle();
    count_beside(pool, || pool.resize(sizes.next().unwrap() * PAGE_BYTES).unwrap());
}

fn no_update_is_lost_to_evictions_and_resizes(arm: Arm) {
    count_beside_resizes(&pool(arm, RandomHasher::default()));
    count_beside_resizes(&pool(arm, |_: &PageId| 0));
}

fn dropping_a_file_races_safely_with_the_reuse_of_its_frames(arm: Arm) {
    for pool in [pool(arm, RandomHasher::default()), pool(arm, |_: &PageId| 0)] {
        let mut lives = 0..;
        count_beside(&pool, || {
            let path = format!("/dropped-{}", lives.next().unwrap());
            pool.open_file(DROPPED, path, Access::CreateNew).unwrap();
            pool.extend(DROPPED, 8).unwrap();
            for number in 0..8 {
                let mut guard = pool.write(page(DROPPED, number)).unwrap();
                assert_eq!(guard[0], 0, "a page of an earlier file came back");
                guard.body_mut()[0] = 1;
            }
            pool.drop_file(DROPPED).unwrap();
            assert!(pool.read(page(DROPPED, 0)).is_err());
        });
    }
}

#[test]
fn the_ready_made_table_serves_a_pool() -> Result<(), Error> {
    let options = PoolOptions::new()
        .memory_bytes(4 * PAGE_BYTES)
        .memory_bytes_max(4096 * PAGE_BYTES)
        .file_system(SimDisk::new(0).file_system())
        .page_table(buftable::page_table);
    count_beside_resizes(&with_file(options.build()?));
    Ok(())
}
