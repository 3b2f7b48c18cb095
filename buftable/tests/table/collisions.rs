//! Keys that share a bucket, a fingerprint or a lock.

use crate::{Arm, Hash, constant, crowded, frame, placed, spread, table, tag};

crate::on_every_arm!(
    any_link_of_a_long_chain_can_be_removed,
    a_table_fills_to_its_last_frame_however_keys_collide,
    a_full_table_keeps_its_keys_through_every_size,
);

fn any_link_of_a_long_chain_can_be_removed(arm: Arm) {
    for len in 1..=40 {
        for gone in 0..len {
            let table = table(arm, len as usize, 0, constant);
            (0..len).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
            assert!(table.remove(&tag(gone), frame(gone)));
            for key in 0..len {
                assert_eq!(table.lookup(&tag(key)), (key != gone).then_some(frame(key)));
            }
        }
    }
}

/// Each round leaves the free space where the last round's keys were, which is in another
/// partition and on another free list.
fn a_table_fills_to_its_last_frame_however_keys_collide(arm: Arm) {
    const FRAMES: u32 = 520;
    let by_round: Hash = |tag| u64::from(tag[4] * 4 / FRAMES);
    let thirteen_to_a_bucket: Hash = |tag| placed(((tag[4] * 4 + tag[0]) / 13) << 25);
    for hash in [by_round, thirteen_to_a_bucket] {
        let table = table(arm, FRAMES as usize, 0, hash);
        for round in 0..4 {
            let pairs = || (0..FRAMES).map(|at| (tag(round * FRAMES + at), frame(at)));
            assert!(pairs().all(|(key, frame)| table.insert(&key, frame) == Ok(None)));
            assert_eq!(table.len(), FRAMES as usize);
            assert!(pairs().all(|(key, frame)| table.remove(&key, frame)));
        }
        assert!(table.is_empty());
    }
}

fn a_full_table_keeps_its_keys_through_every_size(arm: Arm) {
    for hash in [spread, crowded, constant] {
        let table = table(arm, 1200, 50_000, hash);
        (0..1200).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
        for frames in [50_000, 1200, 3000, 20_000, 2000] {
            table.resize(frames).unwrap();
            for key in 0..1300 {
                assert_eq!(table.lookup(&tag(key)), (key < 1200).then_some(frame(key)));
            }
        }
    }
}

#[test]
fn a_resize_moves_a_long_chain_whole() {
    const KEYS: u32 = 3000;
    let table = table(None, KEYS as usize, 100_000, constant);
    (0..KEYS).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
    (0..20).for_each(|round| table.resize([100_000, KEYS as usize][round % 2]).unwrap());
    assert!((0..KEYS).all(|key| table.remove(&tag(key), frame(key))));
}
