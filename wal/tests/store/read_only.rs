//! A read-only open reads all that a writable one would, and changes nothing.

use pagecache::fs::{Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use wal::StoreError;

use crate::support::*;
use crate::workload::{Run, State, moments};

/// What `dir` holds, on a disk that refuses every change to it.
fn read(disk: &SimDisk, dir: &str) -> Result<State, StoreError> {
    let disk = disk.fork(0);
    let refusal = Fault::FailWith(std::io::ErrorKind::ReadOnlyFilesystem);
    disk.inject(Ios::changes().path_contains(dir), refusal);
    State::of(&options(&disk).read_only(true).open(dir)?)
}

#[test]
fn a_store_that_crashed_at_any_io_reads_as_it_would_recover() {
    let disk = SimDisk::new(2);
    let mut run = Run::new(options(&disk), 2);
    for (at, (disk, ())) in moments(&disk, || (), || run.steps(120).unwrap()).iter().enumerate() {
        let disk = if at % 2 == 0 { disk.clone() } else { reboot(disk, Survivors::random()) };
        let found = read(&disk, DIR).unwrap_or_else(|error| panic!("I/O {at}: {error}"));
        assert!(found == State::of(&options(&disk).open(DIR).unwrap()).unwrap(), "I/O {at}");
    }
}

#[test]
fn a_backup_can_be_read_and_copied_and_then_still_starts_a_standby() {
    let disk = SimDisk::new(3);
    let mut run = Run::new(options(&disk), 3);
    run.steps(50).unwrap();
    run.store.backup("/copy").unwrap();
    assert!(read(&disk, "/copy").unwrap() == run.state.logged());

    let reader = options(&disk).read_only(true).open("/copy").unwrap();
    reader.backup("/second").unwrap();
    assert_fails!(reader.checkpoint(), StoreError::ReadOnly);
    drop(reader);
    assert!(read(&disk, "/second").unwrap() == run.state.logged());

    drop(options(&disk).open_standby("/copy").unwrap());
    assert!(read(&disk, "/copy").unwrap() == run.state.logged());
}

#[test]
fn a_large_recovery_uses_scratch_space_if_there_is_any() {
    const PAGES: u32 = 2500;
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).log(log().segment_bytes(1 << 20)), PAGES);
    let writer = buffered(&store);
    for number in (0..PAGES).chain(0..PAGES) {
        add(&writer, &file, &[(number, number.into())]).unwrap();
    }
    add(&store, &file, &[(0, 0)]).unwrap();

    for has_scratch in [false, true] {
        let disk = disk.fork(0);
        if has_scratch {
            let temp_dir = std::env::temp_dir();
            Vec::from_iter(temp_dir.ancestors())
                .iter()
                .rev()
                .for_each(|dir| _ = disk.create_dir(dir));
        }
        let file = options(&disk).read_only(true).open(DIR).unwrap().file("main").unwrap();
        assert!((0..PAGES).all(|number| get(&file, number) == 2 * i64::from(number)));
        assert_eq!(disk.count(Ios::of(IoKind::Write)) > 0, has_scratch);
        assert_eq!(disk.count(Ios::of(IoKind::Write).path_contains(DIR)), 0);
    }
}
