//! A store's control file, with its checksum recomputed.

#![no_main]

use arbitrary::Arbitrary;
use dbparts_fuzz::calls::{Approach, Call};
use dbparts_fuzz::edit::Edit;
use dbparts_fuzz::specimen::{Moment, store_options};
use dbparts_fuzz::versions::Versions;
use dbparts_fuzz::{disk, seal};

/// Enough for the fields of format version 2, with some removed files. Zeros follow.
const TAIL_BYTES: usize = 24;

#[derive(Arbitrary, Debug)]
struct Input {
    moment: Moment,
    approach: Approach,
    keeps_other_copy: bool,
    /// Then the tail is not read, and opening the store upgrades it.
    is_version_1: bool,
    edits: Vec<Edit>,
    /// To the digest of the page versions and to the removed files, which `edits` would seldom hit.
    tail_edits: Vec<Edit>,
    calls: Vec<Call>,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (disk, dir) = input.moment.copy();
    let mut bytes = disk.contents(format!("{dir}/control")).unwrap();
    let mut tail = bytes.split_off(Versions::load(&disk, dir).control_offset());
    let room = tail.split_off(TAIL_BYTES);
    if input.is_version_1 {
        bytes[12] = 1;
    }
    input.tail_edits.iter().for_each(|edit| edit.apply(&mut tail));
    bytes.extend(tail);
    input.edits.iter().for_each(|edit| edit.apply(&mut bytes));
    bytes.extend(room);
    seal::store_control(&mut bytes);
    disk::write(&disk, format!("{dir}/control"), &bytes);
    if !input.keeps_other_copy {
        disk::write(&disk, format!("{dir}/control.copy"), &bytes);
    }
    if input.edits.is_empty() && input.tail_edits.is_empty() {
        store_options(&disk.fork(0)).open(dir).expect("sealing alone does no harm");
    }
    input.approach.take(&disk, dir, &input.calls);
});
