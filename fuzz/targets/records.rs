//! A store's records and the index's ops in a sound log, as recovery meets them.

#![no_main]

use arbitrary::Arbitrary;
use dbparts_fuzz::calls::{Approach, Call};
use dbparts_fuzz::disk;
use dbparts_fuzz::edit::{SeriesEdit, edited};
use dbparts_fuzz::specimen::{BACKUP_DIR, SPECIMEN, log_options, store_options};

#[derive(Arbitrary, Debug)]
struct Input {
    approach: Approach,
    /// How many records are left off the end.
    lost: u8,
    edits: Vec<SeriesEdit>,
    calls: Vec<Call>,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let disk = disk::copy_of(&SPECIMEN.closed);
    let mut records = edited(&SPECIMEN.records, &input.edits);
    records.truncate(records.len().saturating_sub(input.lost.into()));
    log_options(&disk).open(format!("{BACKUP_DIR}/log")).unwrap().append_group(&records).unwrap();
    if input.edits.is_empty() {
        store_options(&disk.fork(0)).open(BACKUP_DIR).expect("any prefix of the log replays");
    }
    input.approach.take(&disk, BACKUP_DIR, &input.calls);
});
