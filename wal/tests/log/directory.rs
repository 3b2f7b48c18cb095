//! A log is its directory, and leaves other people's files alone.

use pagecache::fs::{Access, Caching, FileSystem, SimDisk};
use wal::LogError;

use crate::support::*;

fn put(disk: &SimDisk, path: impl AsRef<std::path::Path>, bytes: &[u8]) {
    _ = disk.create_dir(DIR.as_ref());
    let file = disk.open(path.as_ref(), Access::CreateNew, Caching::Cached).unwrap();
    file.write_all_at(bytes, 0).unwrap();
}

#[test]
fn a_log_stays_with_its_directory_when_another_takes_its_path() {
    let (disk, moved) = new_log();
    append_all(&moved, &records(0..10));
    disk.move_dir(DIR, "/moved").unwrap();
    let other = open(&disk);
    append_all(&other, &records(100..140));
    append_all(&moved, &records(10..60));
    moved.trim_front(start_of(20)).unwrap();
    assert_eq!(contents(&moved), records(20..60));

    let disk = after_power_cut(&disk);
    assert_eq!(contents(&options(&disk).open("/moved").unwrap()), records(20..60));
    assert_eq!(contents(&open(&disk)), records(100..140));
}

#[test]
fn removing_the_lock_file_lets_no_second_writer_in() {
    let (disk, _log) = new_log();
    disk.remove("/log/lock".as_ref()).unwrap();
    assert_fails!(options(&disk).open(DIR), LogError::Locked { .. });
    assert_fails!(options(&disk).read_only(true).open(DIR), LogError::Locked { .. });
}

#[test]
fn no_log_is_created_over_a_foreign_control_file() {
    let starts_with_zeros = [&[0; 100][..], b"settings"].concat();
    for bytes in [&b"some text"[..], &starts_with_zeros, &[0; 4096]] {
        for name in ["/log/control.0", "/log/control.1"] {
            let disk = SimDisk::new(0);
            put(&disk, name, bytes);
            assert_fails!(
                options(&disk).open(DIR),
                LogError::NameTaken { .. } | LogError::Damaged { .. }
            );
            assert_eq!(snapshot(&disk), [(bytes.to_vec(), name.into())]);
        }
    }
}

#[test]
fn a_foreign_file_with_the_name_of_a_segment_keeps_its_bytes() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..40));
    log.trim_front(start_of(40)).unwrap();
    log.shrink().unwrap();
    for (at, text) in [(0, "behind"), (64, "in the way"), (1600, "far ahead")] {
        put(&disk, place(start_of(at)).0, text.as_bytes());
    }
    append_all(&log, &records(40..100));
    log.trim_front(start_of(90)).unwrap();
    log.close().unwrap();

    assert_eq!(contents(&open(&disk)), records(90..100));
    for text in ["behind", "in the way", "far ahead"] {
        assert!(snapshot(&disk).iter().any(|(bytes, _)| bytes == text.as_bytes()), "{text}");
    }
}

#[test]
fn a_copy_of_a_segment_under_the_highest_name_is_harmless() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..3));
    let disk = after_power_cut(&disk);
    let bytes = disk.contents(place(log.start()).0).unwrap();
    put(&disk, format!("{DIR}/ffffffffffffffff.seg"), &bytes);
    assert_eq!(contents(&open(&disk)), records(0..3));
}
