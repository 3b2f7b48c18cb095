//! What kills and power cuts keep and lose on the simulated disk.

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use pagecache::fs::{Access, Fault, FileSystem, Ios, Sharing, SimDisk, Survivors, Unsynced};

use crate::{disk_with, open, sectors};

/// Everything that random power cuts make of `disk`, as `look` sees it.
fn outcomes<T: Ord>(disk: &SimDisk, look: impl Fn(&SimDisk) -> T) -> Vec<T> {
    let cut = |seed| {
        let fork = disk.fork(seed);
        fork.cut_power(Survivors::random());
        look(&fork)
    };
    (0..500).map(cut).collect::<BTreeSet<T>>().into_iter().collect()
}

fn names(disk: &SimDisk) -> String {
    disk.files().iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn any_subset_of_unsynced_sectors_survives() {
    let (disk, file) = disk_with(0, &[0; 2048]);
    file.write_all_at(&[1; 1536], 0).unwrap();
    let subsets: Vec<_> = (0..8).map(|n| vec![n >> 2, n >> 1 & 1, n & 1, 0]).collect();
    assert_eq!(outcomes(&disk, sectors), subsets);
    file.sync().unwrap();
    assert_eq!(outcomes(&disk, sectors), [[1, 1, 1, 0]]);
}

#[test]
fn a_sector_survives_only_in_a_state_that_it_has_had() {
    let (disk, file) = disk_with(0, b"..");
    file.write_all_at(b"a", 0).unwrap();
    file.write_all_at(b"b", 1).unwrap();
    assert_eq!(outcomes(&disk, |disk| disk.contents("/f").unwrap()), [b"..", b"a.", b"ab"]);
}

#[test]
fn length_and_bytes_are_lost_separately() {
    let (disk, file) = disk_with(0, &[1; 512]);
    file.write_all_at(&[2; 1024], 0).unwrap();
    let expected: [&[u8]; 6] = [&[1], &[1, 0], &[1, 2], &[2], &[2, 0], &[2, 2]];
    assert_eq!(outcomes(&disk, sectors), expected);
}

#[test]
fn a_truncation_reverts_whole_or_not_at_all() {
    let (disk, file) = disk_with(0, &[1; 1536]);
    file.set_size(512).unwrap();
    file.set_size(1024).unwrap();
    let expected: [&[u8]; 3] = [&[1], &[1, 0], &[1, 1, 1]];
    assert_eq!(outcomes(&disk, sectors), expected);
}

#[test]
fn a_name_is_durable_once_every_directory_above_it_is_synced() {
    let disk = SimDisk::new(0);
    disk.create_dir("/d".as_ref()).unwrap();
    open(&disk, "d/f", Access::Create).sync().unwrap();
    for dir in ["/d", "/"] {
        assert_eq!(outcomes(&disk, names), ["", "/d/f"]);
        disk.sync_dir(dir.as_ref()).unwrap();
    }
    assert_eq!(outcomes(&disk, names), ["/d/f"]);
}

#[test]
fn renames_are_atomic_and_only_changes_to_one_name_keep_their_order() {
    let (disk, _file) = disk_with(0, b"");
    disk.rename("/f".as_ref(), "/g".as_ref()).unwrap();
    disk.rename("/g".as_ref(), "/h".as_ref()).unwrap();
    open(&disk, "/x", Access::Create);
    assert_eq!(outcomes(&disk, names), ["/f", "/f /x", "/g", "/g /x", "/h", "/h /x"]);
}

#[test]
fn a_removed_file_can_come_back_with_its_bytes() {
    let (disk, file) = disk_with(0, b"kept");
    drop(file);
    disk.remove("/f".as_ref()).unwrap();
    assert_eq!(outcomes(&disk, |disk| disk.contents("/f").ok()), [None, Some(b"kept".to_vec())]);
}

#[test]
fn survivors_can_be_chosen() {
    let (disk, file) = disk_with(0, &[1; 512]);
    file.write_all_at(&[2; 1536], 0).unwrap();
    let after = |survivors| {
        let fork = disk.fork(0);
        fork.cut_power(survivors);
        sectors(&fork)
    };
    assert_eq!(after(Survivors::none()), [1]);
    assert_eq!(after(Survivors::all()), [2, 2, 2]);
    assert_eq!(after(Survivors::sectors("f", [0, 2])), [2, 0, 2]);
    assert_eq!(after(Survivors::chosen(|change| change != Unsynced::Length(Path::new("/f")))), [2]);
}

#[test]
fn a_kill_keeps_the_cache_but_syncs_nothing() {
    let (disk, file) = disk_with(0, b"old");
    file.write_all_at(b"new", 0).unwrap();
    let disk = disk.restart();
    assert_eq!(disk.contents("/f").unwrap(), b"new");
    disk.cut_power(Survivors::none());
    assert_eq!(disk.contents("/f").unwrap(), b"old");
}

#[test]
fn a_kill_tears_a_write_between_blocks() {
    let stored = |seed| {
        let (disk, file) = disk_with(seed, b"");
        disk.inject(Ios::all(), Fault::Kill);
        file.write_at(&[1; 9000], 0).unwrap_err();
        disk.contents("/f").unwrap().len()
    };
    assert_eq!((0..50).map(stored).collect::<BTreeSet<_>>(), BTreeSet::from([0, 4096, 8192]));
}

#[test]
fn a_dead_process_changes_nothing_and_holds_nothing() {
    let (dead, file) = disk_with(0, b"old");
    let scratch = dead.scratch("/".as_ref()).unwrap();
    scratch.allocate(0, 1 << 20).unwrap();
    assert!(file.try_lock(Sharing::Exclusive).unwrap());
    dead.kill();
    let disk = dead.restart();

    assert!(dead.has_crashed() && !disk.has_crashed());
    assert!(file.write_at(b"new", 0).is_err() && scratch.size().is_err());
    assert!(dead.file_system().remove("/f".as_ref()).is_err());
    assert_eq!(disk.contents("/f").unwrap(), b"old");
    assert_eq!(disk.used_bytes(), 4096);

    let heir = open(&disk, "/f", Access::Write);
    assert!(heir.try_lock(Sharing::Exclusive).unwrap());
    drop(file);
    assert!(!open(&disk, "/f", Access::Write).try_lock(Sharing::Shared).unwrap());
}

#[test]
fn what_was_synced_is_what_the_cache_showed() {
    for seed in 0..100 {
        let (disk, file) = disk_with(seed, b"");
        let mut rng = Rng::with_seed(seed);
        for step in 1..=40 {
            let (at, len) = (rng.u64(..12_000), rng.usize(..6000));
            match rng.u8(..4) {
                0 => file.set_size(at).unwrap(),
                1 => file.allocate(at, len as u64).unwrap(),
                _ => file.write_all_at(&vec![step; len], at).unwrap(),
            }
            let synced = rng.u8(..4) == 0;
            if synced {
                file.sync().unwrap();
            }
            let fork = disk.fork(seed);
            fork.cut_power(if synced { Survivors::none() } else { Survivors::all() });
            assert!(fork.contents("/f").unwrap() == disk.contents("/f").unwrap(), "seed {seed}");
        }
    }
}

#[test]
fn a_seed_repeats_its_outcome() {
    let run = |seed| {
        let (disk, file) = disk_with(seed, &[0; 20_000]);
        file.write_all_at(&[1; 20_000], 0).unwrap();
        disk.cut_power(Survivors::random());
        sectors(&disk)
    };
    assert!((0..20).all(|seed| run(seed) == run(seed)));
    assert!((1..20).any(|seed| run(seed) != run(0)));
}

#[test]
fn bytes_written_through_a_mapping_survive_a_kill_and_maybe_a_power_cut() {
    let (disk, file) = disk_with(0, &[0; 1024]);
    let mut mapping = file.map(1024).unwrap();
    mapping.write(&[1; 1024], 0).unwrap();
    disk.kill();
    mapping.write(&[2; 1024], 0).unwrap_err();
    assert_eq!(sectors(&disk), [1, 1]);
    assert_eq!(outcomes(&disk, sectors), [[0, 0], [0, 1], [1, 0], [1, 1]]);
}

#[test]
fn a_mapping_whose_file_was_cut_short_ends_the_process() {
    let (disk, file) = disk_with(0, &[0; 8192]);
    let mut mapping = file.map(8192).unwrap();
    file.set_size(0).unwrap();
    assert!(mapping.write(&[1], 5000).is_err() && disk.has_crashed());
}
