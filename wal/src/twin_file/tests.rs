use pagecache::fs::{Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};

use super::*;
use crate::checksum::crc;

const NAMES: [&str; 2] = ["a", "b"];
const PATHS: [&str; 2] = ["/a", "/b"];

/// Fills this many sectors with its own value, so that a copy can tear.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Sectors(u8);

/// A copy is a checksum, a version, the number of sectors, the sequence number, and the sectors.
impl Contents for Sectors {
    fn seal(&self, sequence: u64) -> Vec<u8> {
        let sectors = vec![self.0; usize::from(self.0) * 512];
        let checked = [&[1, self.0][..], &sequence.to_le_bytes(), &sectors].concat();
        [&crc(&checked).to_le_bytes()[..], &checked].concat()
    }

    fn sealed_bytes(block: &[u8]) -> u64 {
        block.get(5).map_or(0, |&sectors| 14 + u64::from(sectors) * 512)
    }

    fn unseal(bytes: &[u8]) -> Unsealed<Self> {
        let Some(head) = bytes.get(..14) else { return Unsealed::Damaged };
        let sequence = u64::from_le_bytes(head[6..].try_into().unwrap());
        match (head[4], head[..4] == crc(&bytes[4..]).to_le_bytes()) {
            (version @ 2.., is_verified) => {
                Unsealed::Newer { version: version.into(), is_verified }
            }
            (_, true) => Unsealed::Intact { contents: Self(head[5]), sequence },
            (_, false) => Unsealed::Damaged,
        }
    }
}

fn open(disk: &SimDisk) -> TwinFile<Sectors> {
    let dir = disk.open_dir("/".as_ref()).unwrap();
    TwinFile::open(&dir, "/".as_ref(), NAMES, Access::Write).unwrap()
}

fn load(disk: &SimDisk) -> Option<u8> {
    open(disk).load().unwrap().map(|contents| contents.0)
}

fn loaded(disk: &SimDisk) -> TwinFile<Sectors> {
    let mut file = open(disk);
    file.load().unwrap();
    file
}

fn disk_with(value: u8) -> SimDisk {
    let disk = SimDisk::new(0);
    loaded(&disk).save(&Sectors(value)).unwrap();
    disk
}

/// The disks that a save of `value` can leave if `fault` strikes at any one of its I/Os.
fn interrupted(disk: &SimDisk, value: u8, fault: &Fault, seeds: u64) -> Vec<SimDisk> {
    let mut disks = Vec::new();
    for seed in 0..seeds {
        for nth in 0.. {
            let disk = disk.fork(seed * 100 + nth);
            let mut file = loaded(&disk);
            disk.inject(Ios::changes().nth(nth), fault.clone());
            let is_saved = file.save(&Sectors(value)).is_ok();
            disk.heal();
            disks.push(disk.restart());
            if is_saved {
                break;
            }
        }
    }
    disks
}

fn power_cut() -> Fault {
    Fault::PowerCut(Survivors::random())
}

/// Cuts the power at each I/O of a save. That must leave one of `old`, or the new contents.
fn check_save(disk: &SimDisk, old: &[Option<u8>]) {
    let disks = interrupted(disk, 5, &power_cut(), 4);
    for found in disks.iter().map(load) {
        assert!(found == Some(5) || old.contains(&found), "{found:?} after {old:?}");
    }
    for path in PATHS {
        let saved = disks.last().unwrap().fork(0);
        saved.cut_power(Survivors::none());
        let saved = saved.restart();
        saved.flip_byte(path, 20).unwrap();
        assert_eq!(load(&saved), Some(5), "a finished save is in both copies");
    }
}

#[test]
fn what_was_loaded_after_a_power_cut_outlasts_the_next() {
    for start in [SimDisk::new(0), disk_with(3)] {
        for disk in interrupted(&start, 4, &power_cut(), 4) {
            check_save(&disk, &[load(&disk)]);
        }
    }
}

#[test]
fn a_copy_or_a_name_that_is_only_in_the_cache_is_not_relied_on() {
    let one_missing = disk_with(3);
    one_missing.remove(PATHS[0].as_ref()).unwrap();
    for fault in [Fault::Kill, Fault::Fail, Fault::FailHalfway] {
        for start in [&disk_with(3), &one_missing] {
            for disk in interrupted(start, 4, &fault, 4) {
                check_save(&disk, &[Some(3), Some(4)]);
            }
        }
    }
}

#[test]
fn the_only_intact_copy_outlasts_the_repair_of_the_other() {
    for path in PATHS {
        let [flipped, removed] = [disk_with(3), disk_with(3)];
        flipped.flip_byte(path, 20).unwrap();
        removed.remove(path.as_ref()).unwrap();
        for disk in [flipped, removed] {
            assert!(!loaded(&disk).was_whole());
            check_save(&disk, &[Some(3)]);
        }
    }
}

#[test]
fn equal_sequence_numbers_vouch_for_neither_copy() {
    // Earlier logs gave both copies the same number, and the numbers stop at their maximum.
    for sequence in [7, u64::MAX] {
        let start = disk_with(3);
        PATHS.iter().for_each(|path| start.damage(path, 0, &Sectors(3).seal(sequence)).unwrap());
        assert!(loaded(&start).unsynced.is_some());
        for disk in interrupted(&start, 4, &power_cut(), 2) {
            check_save(&disk, &[load(&disk)]);
        }
    }
}

#[test]
fn a_save_after_a_finished_one_writes_each_copy_once() {
    let disk = disk_with(3).fork(0);
    loaded(&disk).save(&Sectors(4)).unwrap();
    assert_eq!([IoKind::Write, IoKind::Sync].map(|kind| disk.count(Ios::of(kind))), [2, 2]);
}

#[test]
fn a_full_disk_refuses_a_longer_save_before_either_copy_changes() {
    let disk = disk_with(3);
    disk.set_capacity(disk.used_bytes() + BLOCK_BYTES as u64);
    loaded(&disk).save(&Sectors(9)).unwrap_err();
    assert!(loaded(&disk).was_whole());
    assert_eq!(load(&disk), Some(3));
    loaded(&disk).save(&Sectors(4)).unwrap();
}

#[test]
fn a_copy_that_cannot_be_read_is_not_taken_for_damaged() {
    for path in PATHS {
        let disk = disk_with(3);
        disk.inject(Ios::of(IoKind::Read).path_contains(path), Fault::Fail);
        assert!(matches!(open(&disk).load(), Err(Error::Io { action: "read", .. })));
    }
}

#[test]
fn a_newer_version_counts_if_it_is_verified_or_no_copy_is_intact() {
    let is_refused =
        |disk| matches!(open(&disk).load(), Err(Error::NewerFormat { version: 2, .. }));
    for [path, other] in [PATHS, [PATHS[1], PATHS[0]]] {
        let disk = disk_with(3);
        disk.damage(path, 4, &[2]).unwrap();
        assert_eq!(load(&disk), Some(3));

        let [verified, alone] = [0, 1].map(|seed| disk.fork(seed));
        let checked = &disk.contents(path).unwrap()[4..14 + 3 * 512];
        verified.damage(path, 0, &crc(checked).to_le_bytes()).unwrap();
        alone.flip_byte(other, 20).unwrap();
        assert!([verified, alone].into_iter().all(is_refused));
    }
}

#[test]
fn a_lock_covers_whichever_copy_is_left() {
    for path in PATHS {
        let disk = disk_with(3);
        let holder = open(&disk);
        assert!(holder.try_lock(Sharing::Exclusive).unwrap());
        disk.remove(path.as_ref()).unwrap();
        assert!(!open(&disk).try_lock(Sharing::Shared).unwrap());
    }
}
