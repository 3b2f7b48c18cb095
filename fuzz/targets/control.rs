//! A store's control file, with its checksum recomputed.

#![no_main]

use arbitrary::Arbitrary;
use dbparts_fuzz::calls::{Approach, Call};
use dbparts_fuzz::edit::Edit;
use dbparts_fuzz::specimen::{BACKUP_DIR, DIR, SPECIMEN, store_options};
use dbparts_fuzz::{disk, seal};

/// The zeros after this are room to grow.
const USED_BYTES: usize = 320;

#[derive(Arbitrary, Debug)]
enum Moment {
    Closed,
    Crashed,
    Backup,
}

#[derive(Arbitrary, Debug)]
struct Input {
    moment: Moment,
    approach: Approach,
    keeps_other_copy: bool,
    edits: Vec<Edit>,
    calls: Vec<Call>,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (disk, dir) = match input.moment {
        Moment::Closed => (disk::copy_of(&SPECIMEN.closed), DIR),
        Moment::Crashed => (disk::copy_of(&SPECIMEN.crashed), DIR),
        Moment::Backup => (disk::copy_of(&SPECIMEN.closed), BACKUP_DIR),
    };
    let mut bytes = disk.contents(format!("{dir}/control")).unwrap();
    let room = bytes.split_off(USED_BYTES);
    input.edits.iter().for_each(|edit| edit.apply(&mut bytes));
    bytes.extend(room);
    seal::store_control(&mut bytes);
    disk::write(&disk, format!("{dir}/control"), &bytes);
    if !input.keeps_other_copy {
        disk::write(&disk, format!("{dir}/control.copy"), &bytes);
    }
    if input.edits.is_empty() {
        store_options(&disk.fork(0)).open(dir).expect("sealing alone does no harm");
    }
    input.approach.take(&disk, dir, &input.calls);
});
