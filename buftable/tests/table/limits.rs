//! Sizes, and what lies past them.

use buftable::{InsertError, SizeError, TableOptions};

use crate::{Arm, Tag, frame, on, spread, table, tag};

crate::on_every_arm!(
    sizes_past_a_limit_are_refused,
    frames_past_the_end_are_refused,
    every_whole_table_call_returns_on_a_table_of_one_key,
);

fn sizes_past_a_limit_are_refused(arm: Arm) {
    let refusal = on(arm, TableOptions::new(1).frames_max(usize::MAX)).build::<Tag>().unwrap_err();
    assert!(matches!(refusal, SizeError::TooLarge { frames_max: TableOptions::FRAMES_MAX, .. }));

    let table = table(arm, 10, 20, spread);
    assert!(matches!(
        table.resize(21),
        Err(SizeError::TooLarge { frames: 21, frames_max: 20, .. })
    ));
    table.insert(&tag(0), frame(9)).unwrap();
    assert!(
        matches!(table.resize(9), Err(SizeError::FrameInUse { frame, .. }) if frame.get() == 9)
    );
    assert_eq!((table.frames(), table.lookup(&tag(0))), (10, Some(frame(9))));
}

fn frames_past_the_end_are_refused(arm: Arm) {
    for frames in [0, 10] {
        let table = table(arm, frames as usize, 0, spread);
        for frame in [frame(frames), frame(u32::MAX)] {
            assert_eq!(table.insert(&tag(0), frame), Err(InsertError::OutOfRange { frame }));
            assert!(!table.remove(&tag(0), frame));
        }
        assert_eq!(table.lookup(&tag(0)), None);
    }
}

fn every_whole_table_call_returns_on_a_table_of_one_key(arm: Arm) {
    let table = table(arm, 1, 5000, spread);
    table.insert(&tag(0), frame(0)).unwrap();
    let held = table.lookup(&tag(0));
    for frames in [5000, 1, 1] {
        table.resize(frames).unwrap();
        assert_eq!((table.len(), table.is_empty(), table.frames_max()), (1, false, 5000));
        assert!(table.memory_bytes() > 0);
        assert!(format!("{table:?}").contains(&format!("frames: {frames},")));
    }
    assert!(table.remove(&tag(0), held.unwrap()));
}

#[test]
fn the_hints_of_a_full_table_are_seldom_wrong() {
    const FRAMES: u32 = 1 << 16;
    let table = table(None, FRAMES as usize, 0, spread);
    (0..FRAMES).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
    let wrong = (FRAMES..2 * FRAMES).filter_map(|absent| table.hint(&tag(absent))).count();
    assert!(wrong < FRAMES as usize / 30, "{wrong}");
}

#[test]
fn a_full_table_of_any_size_takes_at_most_48_bytes_a_frame() {
    for frames in [40_000, 1 << 16, (1 << 16) + 1, 100_000] {
        let table = table(None, frames as usize, 0, spread);
        (0..frames).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
        assert!(table.memory_bytes() <= 48 * frames as usize, "{}", table.memory_bytes());
    }
}

#[test]
fn a_hash_that_only_numbers_its_keys_still_spreads_them() {
    let table = table(None, 50_000, 0, |tag| u64::from(tag[4] * 4 + tag[0]));
    let empty_bytes = table.memory_bytes();
    (0..50_000).for_each(|key| assert_eq!(table.insert(&tag(key), frame(key)), Ok(None)));
    assert_eq!(table.memory_bytes(), empty_bytes, "a bucket has overflowed");
}
