//! Failures, limits and hooks of the simulated disk.

use std::io::ErrorKind;
use std::sync::mpsc;
use std::thread;

use pagecache::fs::{Access, Caching, Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};

use crate::{disk_with, open, sectors};

fn successes(ios: Ios) -> [bool; 4] {
    let (disk, file) = disk_with(0, b"");
    let other = open(&disk, "/other", Access::Create);
    let injected = disk.inject(ios, Fault::Fail);
    let write = |file: &dyn pagecache::fs::File| file.write_at(b"x", 0).is_ok();
    let results = [write(&*file), file.size().is_ok(), write(&*other), write(&*file)];
    assert_eq!(injected.strikes(), results.iter().filter(|&&ok| !ok).count() as u64);
    disk.heal();
    assert!(write(&*file));
    results
}

#[test]
fn a_fault_strikes_the_chosen_ios_until_healed() {
    assert_eq!(successes(Ios::all().nth(1)), [true, false, true, true]);
    assert_eq!(successes(Ios::all().skip(2)), [true, true, false, false]);
    assert_eq!(successes(Ios::of(IoKind::Write).nth(1)), [true, true, false, true]);
    assert_eq!(successes(Ios::all().path_contains("/f").skip(1)), [true, false, true, false]);
    assert_eq!(successes(Ios::changes().path_lacks("other")), [false, true, true, false]);
}

#[test]
fn ios_are_counted_by_kind_and_path() {
    let (disk, file) = disk_with(0, b"x");
    file.size().unwrap();
    assert_eq!(disk.count(Ios::all()), 5);
    assert_eq!(disk.count(Ios::changes()), 4);
    assert_eq!(disk.count(Ios::of(IoKind::Sync).or(IoKind::SyncDir).path_contains("f")), 1);
}

#[test]
fn a_crash_cancels_later_crashes_but_no_other_fault() {
    let disk = SimDisk::new(0);
    disk.inject(Ios::of(IoKind::List), Fault::Kill);
    disk.inject(Ios::of(IoKind::CreateDir), Fault::FailWith(ErrorKind::PermissionDenied));
    let disk = disk.restart();
    disk.list("/".as_ref()).unwrap();
    assert_eq!(disk.create_dir("/d".as_ref()).unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[test]
fn whole_reads_and_writes_go_on_after_a_signal() {
    let (disk, file) = disk_with(0, b"");
    let interrupt = || disk.inject(Ios::all().take(3), Fault::FailWith(ErrorKind::Interrupted));
    let (writes, mut found) = (interrupt(), [0; 5]);
    file.write_all_at(b"hello", 0).unwrap();
    let reads = interrupt();
    assert_eq!(file.read_full_at(&mut found, 0).unwrap(), 5);
    assert_eq!((&found, writes.strikes(), reads.strikes()), (b"hello", 3, 3));
}

#[test]
fn an_allocation_that_fills_the_disk_keeps_what_it_got() {
    let (disk, file) = disk_with(0, b"");
    disk.set_capacity(8192);
    assert_eq!(file.allocate(0, 1 << 20).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!((file.size().unwrap(), disk.used_bytes()), (8192, 8192));
}

#[test]
fn short_reads_and_writes_make_progress() {
    let (disk, file) = disk_with(0, b"");
    disk.inject(Ios::all(), Fault::Short);
    let (bytes, mut found): (Vec<u8>, _) = ((0..=255).collect(), [0; 256]);
    assert!((1..256).contains(&file.write_at(&bytes, 0).unwrap()));
    file.write_all_at(&bytes, 0).unwrap();
    assert!((1..256).contains(&file.read_at(&mut found, 0).unwrap()));
    assert_eq!(file.read_full_at(&mut found, 0).unwrap(), 256);
    assert_eq!(found[..], bytes);
}

#[test]
fn a_failed_write_can_leave_debris() {
    let (disk, file) = disk_with(0, b"....");
    disk.inject(Ios::all(), Fault::FailHalfway);
    file.write_at(b"abcd", 0).unwrap_err();
    assert_eq!(disk.contents("/f").unwrap(), b"ab..");
}

#[test]
fn a_sync_after_a_failed_one_stores_only_newer_writes() {
    let middle_after = |seed| {
        let (disk, file) = disk_with(seed, &[0; 1536]);
        file.write_all_at(&[1; 1024], 0).unwrap();
        disk.inject(Ios::of(IoKind::Sync).nth(0), Fault::Fail);
        file.sync().unwrap_err();
        file.write_all_at(&[2; 512], 0).unwrap();
        file.sync().unwrap();
        assert_eq!(sectors(&disk), [2, 1, 0]);
        disk.cut_power(Survivors::all());
        assert_eq!(sectors(&disk)[0], 2);
        sectors(&disk)[1]
    };
    let outcomes: Vec<u8> = (0..30).map(middle_after).collect();
    assert!(outcomes.contains(&0) && outcomes.contains(&1));
}

#[test]
fn a_skipped_sync_succeeds_and_stores_nothing() {
    for (skipped, expected) in [(IoKind::Sync, Some(Vec::new())), (IoKind::SyncDir, None)] {
        let disk = SimDisk::new(0);
        disk.inject(Ios::of(skipped), Fault::SkipSync);
        let file = open(&disk, "/f", Access::Create);
        file.write_all_at(b"x", 0).unwrap();
        file.sync().unwrap();
        disk.sync_dir("/".as_ref()).unwrap();
        disk.cut_power(Survivors::none());
        assert_eq!(disk.contents("/f").ok(), expected);
    }
}

#[test]
fn a_full_disk_refuses_only_new_blocks() {
    let (disk, file) = disk_with(0, b"");
    disk.set_capacity(3 * 4096);
    file.set_size(1 << 40).unwrap();
    file.allocate(0, 2 * 4096).unwrap();
    assert_eq!(file.allocate(4096, 3 * 4096).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(file.write_at(&[1; 20_000], 100).unwrap(), 3 * 4096 - 100);
    assert_eq!(file.write_at(b"x", 3 * 4096).unwrap_err().kind(), ErrorKind::StorageFull);
    file.write_all_at(b"again", 0).unwrap();

    disk.remove("/f".as_ref()).unwrap();
    assert_eq!(disk.used_bytes(), 3 * 4096);
    drop(file);
    assert_eq!(disk.used_bytes(), 0);
}

#[test]
fn direct_io_must_be_aligned() {
    let file = SimDisk::new(0).open("/f".as_ref(), Access::Create, Caching::Direct).unwrap();
    let buffer = vec![0; 3 * 4096];
    let aligned = &buffer[buffer.as_ptr().align_offset(4096)..];
    for (bytes, offset) in [(0..4096, 512), (0..512, 0), (512..4608, 0)] {
        let refusal = file.write_at(&aligned[bytes], offset).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(file.write_at(&aligned[..4096], 4096).unwrap(), 4096);
}

#[test]
fn damage_outlasts_a_power_cut_and_spares_forks() {
    let (disk, _file) = disk_with(0, &[0; 4]);
    let fork = disk.fork(0);
    disk.damage("/f", 1, &[7, 8]).unwrap();
    disk.flip_byte("/f", 3).unwrap();
    assert!(disk.flip_byte("/f", 4).is_err());
    disk.cut_power(Survivors::none());
    assert_eq!(disk.contents("/f").unwrap(), [0, 7, 8, 255]);
    assert_eq!(fork.contents("/f").unwrap(), [0; 4]);
}

#[test]
fn a_paused_io_lets_others_pass_and_dies_in_a_crash() {
    let (disk, file) = disk_with(0, b"..");
    let pause = disk.pause(Ios::of(IoKind::Write));
    assert!(!pause.is_reached());
    thread::scope(|scope| {
        let held = scope.spawn(|| file.write_at(b"a", 0));
        assert_eq!(pause.wait().bytes(), 0..1);
        file.write_at(b"b", 1).unwrap();
        disk.kill();
        pause.resume();
        held.join().unwrap().unwrap_err();
    });
    assert_eq!(disk.contents("/f").unwrap(), b".b");
}

#[test]
fn a_hook_can_fork_the_disk_before_each_io() {
    let (disk, file) = disk_with(0, b"0");
    let (sender, forks) = mpsc::channel();
    disk.before(Ios::changes(), move |_, disk| sender.send(disk.fork(0)).unwrap());
    file.write_at(b"1", 0).unwrap();
    file.write_at(b"2", 0).unwrap();
    let seen: Vec<_> = forks.try_iter().map(|fork| fork.contents("/f").unwrap()).collect();
    assert_eq!(seen, [b"0", b"1"]);
}

#[test]
fn a_write_can_be_lost_zeroed_or_misplaced_without_an_error() {
    let outcomes =
        [(Fault::LoseWrite, [1, 1]), (Fault::WriteZeros, [0, 1]), (Fault::MisplaceWrite, [1, 2])];
    for (fault, expected) in outcomes {
        let (disk, file) = crate::disk_with(0, &[1; 1024]);
        disk.inject(Ios::all(), fault);
        file.write_all_at(&[2; 512], 0).unwrap();
        file.sync().unwrap();
        assert_eq!(crate::sectors(&disk), expected);
    }
}
