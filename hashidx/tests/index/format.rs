//! The file format, pinned by an index that an earlier build wrote.

use std::fs;
use std::path::{Path, PathBuf};

use hashidx::{DEFAULT_NAME, Durability, HashIndex, Keys};
use pagecache::fs::SimDisk;
use wal::LogOptions;

use crate::support::{DIR, Model, Setup, value};
use crate::workload::{Call, Edit};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1")
}

fn high_bytes(length: usize) -> Vec<u8> {
    (0..length).map(|at| !(at as u8)).collect()
}

/// What the fixture holds: keys of 0 to 300 bytes and a list, part in its pages and part in its
/// log, which has every kind of op.
fn history() -> Vec<Call> {
    let entry = |length| Call::Edit(Edit::Insert(high_bytes(length), value(length as u64, 8)));
    let listed = |number| Call::Edit(Edit::Insert(b"hot".into(), value(number, 500)));
    let mut calls: Vec<_> = (0..=200).map(entry).chain((0..10).map(listed)).collect();
    calls.push(Call::Checkpoint);
    calls.extend((201..=300).map(entry).chain((10..24).map(listed)));
    calls.extend(
        (4..16).map(|number| Call::Edit(Edit::RemoveValue(b"hot".into(), value(number, 500)))),
    );
    calls.extend([Call::Edit(Edit::Remove(high_bytes(7))), entry(7), Call::Vacuum]);
    calls
}

pub fn model() -> Model {
    let mut model = Model::default();
    history().iter().for_each(|call| _ = call.predict(&mut model));
    model
}

fn copy_dir(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_dir(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

#[test]
fn an_index_of_format_version_1_replays_its_log_and_opens_whole() {
    let (dir, model) = (tempfile::tempdir().unwrap(), model());
    copy_dir(&fixture(), dir.path());
    let index = HashIndex::open(dir.path()).unwrap();
    assert!(index.store().stats().records_replayed > 100);
    assert!((0..=300).all(|length| index.contains(&high_bytes(length)).unwrap()));
    Setup::tuned().assert_holds(&index, &model);
}

#[test]
#[ignore = "writes the fixture of a new format version; a released one must never be replaced"]
fn write_fixture() {
    let (setup, disk, mut model) = (Setup::tuned(), SimDisk::new(1), Model::default());
    let options =
        setup.store_options(&disk).log(LogOptions::new().segment_bytes(64 << 10).spare_segments(0));
    let index = setup.open_in(&options.open(DIR).unwrap(), DEFAULT_NAME).unwrap();
    history().iter().for_each(|call| call.run(&index, &mut model).unwrap());
    index.store().wait(index.store().position(), Durability::Sync).unwrap();
    fs::create_dir(fixture()).unwrap();
    for path in disk.files() {
        let copy = fixture().join(path.strip_prefix(DIR).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, disk.contents(&path).unwrap()).unwrap();
    }
}

#[test]
fn stored_hashes_are_those_of_the_reference_xxh3() {
    // From the xxHash C library, with the seed 7: a length for each of its code paths.
    let vectors: [(usize, u64); 14] = [
        (0, 0x913a_e087_3e9b_7eb8),
        (1, 0x2b83_7d46_71eb_d9f8),
        (3, 0xce3a_d938_0c4b_f804),
        (4, 0x557a_e04a_de38_37f4),
        (8, 0x7511_54ad_7664_f7f1),
        (9, 0xff4c_5bd2_d307_f428),
        (16, 0xc180_a8ef_48cd_0acf),
        (17, 0x480c_f5a1_f05c_b981),
        (128, 0x0ccd_3949_3a46_53a3),
        (129, 0xb761_03c7_92af_18ca),
        (240, 0x45e3_2be9_12c4_4040),
        (241, 0x4003_4db6_b261_8005),
        (300, 0xa0f3_ca27_a3ac_1cf4),
        (5000, 0x20d8_0606_1984_d504),
    ];
    let store = Setup::tuned().store_options(&SimDisk::new(1)).open(DIR).unwrap();
    let index =
        Setup::tuned().index_options().keys(Keys::HashOnly).open_in(&store, "hashes").unwrap();
    vectors.iter().for_each(|(length, hash)| {
        _ = index.insert(&high_bytes(*length), &hash.to_le_bytes()).unwrap()
    });
    let matching = index.scan().map(Result::unwrap).filter(|(stored, expected)| stored == expected);
    assert_eq!(matching.count(), vectors.len());
}
