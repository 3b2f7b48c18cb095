//! Growing and shrinking.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use pagecache::{Error, Lsn, PAGE_BYTES, PoolOptions};

use crate::support::*;

#[test]
fn a_pool_holds_as_many_pages_as_its_latest_size() {
    let rig = Rig::with(16, 128, |options| options.memory_bytes_max(128 * PAGE_BYTES));
    for frames in [128, 5, 64, 1, 100] {
        (0..128).for_each(|n| rig.put(n, n.into()));
        rig.resize(frames * PAGE_BYTES).unwrap();
        assert_eq!(rig.frames(), frames);
        let guards: Vec<_> = (0..128).map_while(|n| rig.read(page(n)).ok()).collect();
        assert!(guards.iter().map(|guard| value(guard)).eq(0..frames as u64));
        assert_eq!(rig.table.mappings(), frames);
    }
}

#[test]
fn growing_makes_room_without_evicting() {
    let rig = Rig::with(64, 64, |options| options);
    rig.misses_in(0..64);
    rig.resize(8 * PAGE_BYTES).unwrap();
    rig.resize(64 * PAGE_BYTES).unwrap();
    assert_eq!(rig.misses_in((0..64).chain(0..64)), 56);
}

#[test]
fn shrinking_waits_for_a_latch_and_keeps_its_change() {
    let rig = Rig::new(4, 4);
    rig.misses_in(0..3);
    let mut guard = rig.write(page(3)).unwrap();
    let shrink = rig.spawn(|pool| pool.resize(2 * PAGE_BYTES).unwrap());
    shrink.assert_waiting();
    rig.put(0, 40);
    stamp(guard.body_mut(), 50);
    drop(guard);
    shrink.join();
    assert_eq!((rig.get(0), rig.get(3)), (40, 50));
}

#[test]
fn a_shrink_that_cannot_write_keeps_the_size_and_the_pages() {
    let log = Arc::new(FakeLog::default());
    let rig = Rig::with(4, 4, |options| options.log(log.clone()));
    (0..4).for_each(|n| rig.put(n, 50));
    rig.write(page(3)).unwrap().set_lsn(Lsn::new(1));
    assert!(matches!(rig.resize(PAGE_BYTES), Err(Error::Log { .. })));
    assert_eq!((rig.frames(), rig.get(3)), (4, 50));
    log.end.store(1, SeqCst);
    rig.resize(PAGE_BYTES).unwrap();
    assert_eq!(rig.get(3), 50);
}

#[test]
fn sizes_outside_the_limits_are_refused() {
    let rig = Rig::new(4, 4);
    for bytes in [0, PAGE_BYTES - 1, 5 * PAGE_BYTES, usize::MAX] {
        assert!(matches!(rig.resize(bytes), Err(Error::Size { max, .. }) if max == 4 * PAGE_BYTES));
    }
    for bytes in [0, usize::MAX] {
        assert!(matches!(PoolOptions::new().memory_bytes(bytes).build(), Err(Error::Size { .. })));
    }
}
