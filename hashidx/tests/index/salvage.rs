//! Salvage on a disk that fails. The program's tests cover damaged bytes.

use hashidx::{Error, Salvage, salvage_on};
use pagecache::fs::{Fault, FileSystem, IoKind, Ios, SimDisk};

use crate::support::*;

/// A closed index that holds 3,000 entries twice each.
fn closed_index() -> SimDisk {
    let disk = SimDisk::new(1);
    let index = Setup::tuned().open(&disk);
    (0..2).for_each(|_| fill(&index, 0..3_000, 40));
    index.close().unwrap();
    disk
}

fn salvage(disk: &SimDisk) -> Result<Salvage, Error> {
    salvage_on(disk.file_system(), DIR.as_ref(), "/saved".as_ref())
}

#[test]
fn an_unreadable_sector_of_the_log_costs_a_closed_index_no_entry() {
    let disk = closed_index();
    ["/db/control", "/db/control.copy"].iter().for_each(|it| disk.remove(it.as_ref()).unwrap());
    disk.inject(Ios::of(IoKind::Read).path_contains("/db/log/control.0"), Fault::Fail);
    let index = &salvage(&disk).unwrap().indexes[0];
    assert_eq!((index.copied, index.is_mixed), (6_000, false));
}

#[test]
fn a_scratch_copy_that_cannot_be_written_blames_the_destination() {
    let disk = closed_index();
    let scratch_writes = Ios::of(IoKind::Write).path_lacks("control").path_lacks("/log");
    disk.inject(scratch_writes.path_lacks(".versions"), Fault::Fail);
    let error = salvage(&disk).unwrap_err().to_string();
    assert!(error.contains("cannot write a copy in /saved"), "{error}");
}

#[test]
fn any_one_damaged_page_costs_only_some_large_entries_and_alters_none() {
    let (disk, mut model) = (SimDisk::new(1), Model::default());
    let index = Setup::tuned().open(&disk);
    for (number, bytes) in (0..40).zip([8, 300, 2_000, 20_000].into_iter().cycle()) {
        let long_key = noise(number, if number % 13 == 0 { 9_000 } else { 8 });
        for key in [&long_key[..], b"hot"] {
            index.insert(key, &noise(number, bytes)).unwrap();
            model.insert(key, &noise(number, bytes));
        }
    }
    let pages = index.stats().unwrap().pages;
    index.close().unwrap();
    let saved_from = |disk: &SimDisk| {
        let copied = salvage(disk).unwrap().indexes[0].copied;
        let store = Setup::tuned().store_options(disk).open("/saved").unwrap();
        let index = Setup::tuned().open_in(&store, hashidx::DEFAULT_NAME).unwrap();
        assert_sound(&index);
        assert_eq!(index.len().unwrap(), copied);
        Model::of(&index)
    };
    assert!(saved_from(&disk.fork(0)) == model);
    let mut heavy_losses = 0;
    for page in 0..pages {
        let (disk, mut lost) = (disk.fork(page), model.clone());
        disk.damage("/db/1.pages", page * 8192 + 100, b"damage").unwrap();
        for (key, values) in saved_from(&disk).0 {
            assert!(values.iter().all(|value| lost.remove_value(&key, value) == 1), "page {page}");
        }
        heavy_losses += u64::from(lost.len() > 12);
    }
    assert!(heavy_losses <= 3, "only a bucket or a leaf has that many: {heavy_losses}");
}
