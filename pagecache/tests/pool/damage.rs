//! The format of a page, and pages that fail their checks.

use pagecache::fs::{Access, Caching, FileSystem};
use pagecache::{Error, FileId, Lsn, PAGE_BYTES, PageId, PageNo, verify_page};

use crate::support::*;

const PAGE: u64 = PAGE_BYTES as u64;

fn stored(rig: &Rig, number: usize) -> [u8; PAGE_BYTES] {
    rig.disk.contents(PATH).unwrap().as_chunks().0[number]
}

fn seal(bytes: &mut [u8; PAGE_BYTES]) {
    let hash = twox_hash::XxHash3_64::oneshot(&bytes[6..]);
    bytes[..6].copy_from_slice(&hash.to_le_bytes()[..6]);
}

#[test]
fn a_page_on_disk_has_the_documented_format() {
    let rig = Rig::new(1, 4);
    let mut guard = rig.write(page(3)).unwrap();
    guard.body_mut().fill(0xab);
    guard.set_lsn(Lsn::new(0x0102));
    drop(guard);
    rig.get(0);

    let mut expected = [0xab; PAGE_BYTES];
    expected[..8].copy_from_slice(&[0xb, 0x61, 0x45, 0x2d, 0x99, 0x2a, 1, 0]);
    expected[8..24].copy_from_slice(&[7, 0, 0, 0, 3, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0]);
    assert!(stored(&rig, 3) == expected);
    assert_eq!(rig.read(page(3)).unwrap().lsn(), Lsn::new(0x0102));
}

#[test]
fn a_change_to_any_byte_fails_the_checksum() {
    for intact in [stored(&Rig::new(1, 2), 1), [0; PAGE_BYTES]] {
        assert!(verify_page(&intact, page(1)).is_ok());
        for at in 0..PAGE_BYTES {
            let mut bytes = intact;
            bytes[at] ^= 1;
            assert!(matches!(verify_page(&bytes, page(1)), Err(Error::Checksum { .. })), "{at}");
        }
    }
}

#[test]
fn a_damaged_page_is_named_and_can_be_replaced() {
    let rig = Rig::new(4, 4);
    rig.disk.flip_byte(PATH, 2 * PAGE + 5000).unwrap();
    for _ in 0..10 {
        assert!(matches!(rig.read(page(2)), Err(Error::Checksum { page: p, .. }) if p == page(2)));
    }
    stamp(rig.overwrite(page(2)).unwrap().body_mut(), 22);
    rig.flush().unwrap();
    assert_eq!(rig.on_disk(2), 22);
}

#[test]
fn a_scan_reports_a_damaged_page_and_goes_on() {
    let rig = Rig::new(64, 4);
    rig.disk.flip_byte(PATH, PAGE + 100).unwrap();
    let values: Vec<_> = rig.scan(FILE, range(0..5)).map(|page| page.map(|p| value(&p))).collect();
    assert!(matches!(
        values[..],
        [Ok(0), Err(Error::Checksum { .. }), Ok(2), Ok(3), Err(Error::OutOfRange { .. })]
    ));
}

#[test]
fn a_page_in_the_wrong_place_or_file_is_misplaced() {
    let rig = Rig::new(4, 4);
    rig.disk.damage(PATH, 3 * PAGE, &stored(&rig, 1)).unwrap();
    let other = PageId::new(FileId::new(8), PageNo::new(1));
    rig.open_file(other.file(), PATH, Access::Read).unwrap();
    for asked in [page(3), other] {
        let Err(Error::Misplaced { page: named, found, .. }) = rig.read(asked) else { panic!() };
        assert_eq!((named, found), (asked, page(1)));
    }
}

#[test]
fn a_newer_format_is_refused() {
    let mut bytes = stored(&Rig::new(1, 2), 1);
    bytes[6] = 2;
    seal(&mut bytes);
    assert!(matches!(verify_page(&bytes, page(1)), Err(Error::Version { version: 2, .. })));
}

#[test]
fn a_file_cut_behind_the_pools_back_is_an_error_not_zeros() {
    let rig = Rig::new(4, 4);
    let file = rig.disk.open(PATH.as_ref(), Access::Write, Caching::Cached).unwrap();
    file.set_size(2 * PAGE).unwrap();
    let error = rig.read(page(3)).unwrap_err();
    assert!(error.to_string().starts_with("cannot read /data"), "{error}");
}
