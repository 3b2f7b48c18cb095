//! Random histories, compared with a plain map.

use std::collections::HashMap;

use buftable::{FrameId, InsertError, Key, SizeError, TableOptions};
use quickcheck::{Arbitrary, Gen, QuickCheck};

use crate::{Arm, Hash, constant, crowded, frame, on, spread, table, tag};

crate::on_every_arm!(
    a_table_agrees_with_a_map,
    keys_of_any_size_differ_in_every_byte,
    the_unlocked_view_is_the_same_table,
);

const KEYS: u32 = 120;
const FRAMES_MAX: u32 = 6000;

#[derive(Clone, Debug)]
enum Op {
    Insert { key: u32, frame: u32 },
    Remove { key: u32, frame: u32 },
    Evict { key: u32 },
    Resize { frames: u32 },
}

impl Arbitrary for Op {
    fn arbitrary(g: &mut Gen) -> Self {
        let mut below = |bound| u32::arbitrary(g) % bound;
        let (key, frame) = (below(KEYS), below(200));
        match below(40) {
            0 => Self::Resize { frames: below(FRAMES_MAX) },
            1 => Self::Resize { frames: frame + 50 },
            2..8 => Self::Remove { key, frame },
            8..20 => Self::Evict { key },
            _ => Self::Insert { key, frame },
        }
    }
}

fn check(arm: Arm, hash: Hash, ops: &[Op]) {
    let mut frames = 150;
    let table = table(arm, frames as usize, FRAMES_MAX as usize, hash);
    let mut model = HashMap::<u32, FrameId>::new();
    for op in ops {
        match *op {
            Op::Insert { key, frame: number } => {
                let frame = frame(number);
                let expected = match model.get(&key) {
                    Some(&holder) => Ok(Some(holder)),
                    None if number >= frames => Err(InsertError::OutOfRange { frame }),
                    None if model.values().all(|&used| used != frame) => {
                        Ok(model.insert(key, frame))
                    }
                    None if arm == Some(buftable::reference::Arm::Baseline) => continue,
                    None => Err(InsertError::FrameInUse { frame }),
                };
                assert_eq!(table.insert(&tag(key), frame), expected);
            }
            Op::Remove { key, frame: number } => {
                let mapped = model.get(&key) == Some(&frame(number));
                assert_eq!(table.remove(&tag(key), frame(number)), mapped);
                model.retain(|&other, _| !(mapped && other == key));
            }
            Op::Evict { key } => {
                assert!(model.remove(&key).is_none_or(|frame| table.remove(&tag(key), frame)));
            }
            Op::Resize { frames: wanted } => match table.resize(wanted as usize) {
                Ok(()) => frames = wanted,
                Err(SizeError::FrameInUse { frame, .. }) => {
                    assert!(frame.get() >= wanted && model.values().any(|&used| used == frame));
                }
                Err(other) => panic!("{other}"),
            },
        }
        assert!(model.values().all(|frame| frame.get() < frames));
        for (&key, &frame) in &model {
            assert_eq!([table.lookup(&tag(key)), table.hint(&tag(key))], [Some(frame); 2]);
        }
    }

    let expected: Vec<_> = (0..KEYS).map(|key| model.get(&key).copied()).collect();
    let mut found = vec![Some(frame(u32::MAX)); expected.len()];
    table.lookup_many(&(0..KEYS).map(tag).collect::<Vec<_>>(), &mut found);
    assert_eq!(found, expected);
    assert_eq!((table.len(), table.frames()), (model.len(), frames as usize));
}

fn a_table_agrees_with_a_map(arm: Arm) {
    fn property(arm: Arm, ops: &[Op]) {
        [spread, crowded, constant].into_iter().for_each(|hash| check(arm, hash, ops));
    }
    let property: fn(Vec<Op>) = match arm {
        Some(buftable::reference::Arm::Baseline) => {
            |ops| property(Some(buftable::reference::Arm::Baseline), &ops)
        }
        Some(buftable::reference::Arm::Patched) => {
            |ops| property(Some(buftable::reference::Arm::Patched), &ops)
        }
        None => |ops| property(None, &ops),
        Some(other) => panic!("no property for {other:?}"),
    };
    QuickCheck::new().rng(Gen::from_size_and_seed(600, 1)).tests(40).quickcheck(property);
}

fn keys_of_any_size_differ_in_every_byte(arm: Arm) {
    fn check<K: Key>(arm: Arm) {
        let key = |byte: u32| {
            let mut key = K::new_zeroed();
            key.as_mut_bytes().iter_mut().skip(byte as usize).take(1).for_each(|byte| *byte = 1);
            key
        };
        let keys = 0..=size_of::<K>() as u32;
        let options = || on(arm, TableOptions::new(100).frames_max(10_000));
        let hashed = options().build::<K>().unwrap();
        let colliding = options().hasher(|_: &K| 0).build::<K>().unwrap();
        for byte in keys.clone() {
            assert_eq!(hashed.insert(&key(byte), frame(byte)), Ok(None));
            assert_eq!(colliding.insert(&key(byte), frame(byte)), Ok(None));
        }
        hashed.resize(10_000).unwrap();
        assert!(keys.into_iter().all(|byte| hashed.lookup(&key(byte)) == Some(frame(byte))));
    }
    check::<()>(arm);
    check::<u8>(arm);
    check::<[u8; 7]>(arm);
    check::<u64>(arm);
    check::<[u16; 9]>(arm);
    check::<[u128; 4]>(arm);
}

fn the_unlocked_view_is_the_same_table(arm: Arm) {
    let mut table = table(arm, 4, 4, spread);
    table.insert(&tag(0), frame(0)).unwrap();
    assert!(table.clone().unlocked().is_none());

    let mut unlocked = table.unlocked().unwrap();
    let [old, new] = [0, 1].map(|key| unlocked.hashed(tag(key)));
    assert_eq!(unlocked.lookup(&old), Some(frame(0)));
    assert!(unlocked.remove(&old, frame(0)));
    assert_eq!(unlocked.insert(&new, frame(1)), Ok(None));
    assert_eq!([0, 1].map(|key| table.lookup(&tag(key))), [None, Some(frame(1))]);
}
