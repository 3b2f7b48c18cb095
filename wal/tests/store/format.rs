//! The bytes that a store writes, and what it makes of bytes that it did not write.

use pagecache::fs::SimDisk;
use wal::{FileKind, Log, Logging, StoreError, StreamFault, Tally};

use crate::standby::{standby_of, stream_bytes};
use crate::support::*;

fn raw_log(disk: &SimDisk) -> Log {
    log().file_system(disk.file_system()).background(false).open(format!("{DIR}/log")).unwrap()
}

fn raw_records(disk: &SimDisk) -> Vec<Vec<u8>> {
    let log = raw_log(disk);
    let mut reader = log.read_from(log.start()).unwrap();
    std::iter::from_fn(|| reader.next().unwrap().map(|record| record.bytes().to_vec())).collect()
}

/// A crashed store whose log holds each kind of record and item.
fn store_with_every_item() -> SimDisk {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk), 200);
    store.keep_log("all", wal::Lsn::default()).unwrap();
    let other = store.create_file("o", FileKind::PLAIN, Logging::Logged).unwrap();
    let unlogged = store.create_file("u", FileKind::PLAIN, Logging::Unlogged).unwrap();
    add(&store, &file, &[(130, 9)]).unwrap();
    store.checkpoint().unwrap();

    let mut change = store.change();
    let [source, touched] = [130, 5].map(|number| change.latch(&file, page(number)).unwrap());
    let target = change.latch_blank(&file, page(1)).unwrap();
    change.touch(touched);
    change.stage(target, &[b"ab"]);
    change.stage_from(target, source, &[b"c"]);
    change.stage(source, &[b""]);
    change.latch_blank(&file, page(130)).unwrap();
    change.tally(&other, Tally::new(3), -2);
    change.commit().unwrap();
    file.truncate(150).unwrap();
    store.remove_file(&unlogged).unwrap();
    disk.restart()
}

#[test]
fn records_keep_their_format() {
    let nine = [9, 0, 0, 0, 0, 0, 0, 0];
    let image = [&[3, 1, 0x82, 1, 11, 0, 0xfc, 7, 1][..], &nine].concat();
    let edits = b"\x01\x01\x05\x02\x01\x01\x82ab\x06\x00\x01c\x04\x00\x80\x08\x05\x02\x73";
    let expected: [&[u8]; 9] = [
        b"\x21\x01\xbc\x05\x04main",
        b"\x23\x01\xc8\x01",
        b"\x21\x02\x00\x01o",
        b"\x22\x03\x00\x01u",
        &[&[3, 1, 0x82, 1, 0, 0, 7, 0xe0, 0x3f, 8][..], &nine, &[0x4f, 18]].concat(),
        b"\x20",
        &[&image[..], edits].concat(),
        b"\x24\x01\x96\x01",
        b"\x25\x03",
    ];
    assert_eq!(raw_records(&store_with_every_item()), expected);
}

#[test]
fn the_control_file_keeps_its_format() {
    let disk = store_with_every_item();
    let bytes = disk.contents(format!("{DIR}/control")).unwrap();
    assert_eq!((&bytes[..8], &bytes[12..16]), (&b"dbpstore"[..], &[2, 0, 0, 0][..]));
    assert_eq!(bytes[32..40], raw_log(&disk).id().get().to_le_bytes());
    let [redo, total] = [92u64, 9].map(u64::to_le_bytes);
    let head = [&redo[..], &redo, &[3, 0, 0, 0, 2, 3]];
    let main = [&[1, 0, 0, 0, 200, 0, 0, 0][..], &total, &[0; 24], b"\xbc\x02\x00\x04main"];
    let expected = [head.concat(), main.concat()].concat();
    assert_eq!(bytes[40..][..expected.len()], expected);
}

#[test]
fn a_newer_control_file_is_refused() {
    let disk = store_with_every_item();
    let path = format!("{DIR}/control");
    disk.damage(&path, 12, &[3]).unwrap();
    let bytes = disk.contents(&path).unwrap();
    let end = 32 + usize::from(u16::from_le_bytes([bytes[16], bytes[17]]));
    disk.damage(&path, 8, &crc_fast::crc32_iscsi(&bytes[12..end]).to_le_bytes()).unwrap();
    assert_fails!(options(&disk).open(DIR), StoreError::NewerFormat { version: 3, .. });
}

#[test]
fn a_newer_stream_is_refused() {
    let (disk, store, _file) = new_store(1);
    let (_, standby) = standby_of(&store, &disk);
    let mut stream = stream_bytes(&store, store.position());
    stream[8] = 3;
    let checksum = crc_fast::crc32_iscsi(&stream[..36]);
    stream[36..40].copy_from_slice(&checksum.to_le_bytes());
    let applied = standby.apply(&stream[..]);
    assert_fails!(applied, StoreError::Stream(StreamFault::NewerFormat { version: 3, .. }));
}

#[test]
fn a_mangled_record_with_a_good_checksum_never_causes_a_panic() {
    let crashed = store_with_every_item();
    let (records, mut rng) = (raw_records(&crashed.fork(0)), fastrand::Rng::with_seed(0));
    let mut refused = 0;
    for _ in 0..1000 {
        let mut record = rng.choice(&records).unwrap().clone();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(..record.len());
            record[at] = if rng.bool() { rng.u8(..) } else { rng.u8(..10) };
        }
        record.truncate(rng.usize(..record.len() * 4));
        let disk = crashed.fork(0);
        raw_log(&disk).append(&record).unwrap();
        let listed = options(&disk).records(DIR).unwrap().all(|record| record.is_ok());
        match options(&disk).open(DIR) {
            Ok(_) => assert!(listed),
            Err(
                StoreError::BadRecord { .. }
                | StoreError::NoRedo { .. }
                | StoreError::ReplayDiffers { .. },
            ) => refused += 1,
            Err(error) => panic!("{record:?}: {error}"),
        }
    }
    assert!(refused > 300);
}

#[test]
fn a_record_that_does_not_fit_the_files_is_refused() {
    let crashed = store_with_every_item();
    for (what, record) in [
        ("a used id", &b"\x21\x03\x00\x01n"[..]),
        ("a used name", b"\x21\x04\x00\x01o"),
        ("a growth that cuts", b"\x23\x01\x05"),
        ("a truncation that adds", b"\x24\x02\x05"),
        ("a second removal", b"\x25\x03"),
        ("a page past the end", b"\x02\x01\x96\x01"),
        ("an op that reads its own page", b"\x02\x01\x01\x06\x00\x01c"),
    ] {
        let disk = crashed.fork(0);
        raw_log(&disk).append(record).unwrap();
        let opened = options(&disk).open(DIR);
        assert!(matches!(opened, Err(StoreError::BadRecord { .. })), "{what}: {opened:?}");
    }
}
