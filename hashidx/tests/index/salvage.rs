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
