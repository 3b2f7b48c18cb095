//! What a table takes from the operating system. Alone in its process, so that nothing else counts.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use buftable::{FrameId, TableOptions};

fn resident_bytes() -> usize {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    statm.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
}

#[test]
fn memory_follows_the_size_of_the_table_and_not_its_maximum() {
    const FRAMES: u32 = 1 << 20;
    // Each of the large arrays may end in a huge page that it hardly uses.
    const ROUNDING_BYTES: usize = 7 << 20;
    let before = resident_bytes();
    let table = TableOptions::new(0).frames_max(1 << 24).build::<[u32; 5]>().unwrap();
    let check_size = || {
        let (taken, stated) = (resident_bytes() - before, table.memory_bytes());
        assert!(taken.abs_diff(stated) < ROUNDING_BYTES, "took {taken}, stated {stated}");
        stated
    };
    let mappings = || (0..FRAMES).map(|frame| ([frame; 5], FrameId::new(frame)));

    table.resize(FRAMES as usize).unwrap();
    assert!(mappings().all(|(key, frame)| table.insert(&key, frame) == Ok(None)));
    assert_eq!(check_size() / FRAMES as usize, 44);

    assert!(mappings().all(|(key, frame)| table.remove(&key, frame)));
    table.resize(1000).unwrap();
    // The fingerprints and the overflow buckets stay.
    assert!(check_size() < 4 << 20);
}
