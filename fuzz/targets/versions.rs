//! A store's page versions: edited with their digest recomputed, and damaged without.

#![no_main]

use arbitrary::Arbitrary;
use dbparts_fuzz::calls::{Approach, Call};
use dbparts_fuzz::disk;
use dbparts_fuzz::edit::{Edit, SeriesEdit};
use dbparts_fuzz::specimen::{Moment, open_index, store_options};
use dbparts_fuzz::versions::{self, Versions};

#[derive(Arbitrary, Debug)]
struct Input {
    moment: Moment,
    approach: Approach,
    /// How many blocks the table is given. Further ones start as copies.
    blocks: Option<u8>,
    edits: Vec<SeriesEdit>,
    after_sealing: Vec<Edit>,
    calls: Vec<Call>,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (disk, dir) = input.moment.copy();
    let mut table = Versions::load(&disk, dir);
    let original = table.blocks.clone();
    if let Some(count) = input.blocks {
        table.blocks = original.iter().cycle().take(usize::from(count % 8)).cloned().collect();
    }
    if !table.blocks.is_empty() {
        input.edits.iter().for_each(|edit| edit.apply(&mut table.blocks));
    }
    let is_honest = table.blocks == original;
    table.save(&disk);
    let mut bytes = disk.contents(versions::path(dir)).unwrap();
    input.after_sealing.iter().for_each(|edit| edit.apply(&mut bytes));
    disk::write(&disk, versions::path(dir), &bytes);

    if is_honest {
        match store_options(&disk.fork(0)).open(dir) {
            Ok(store) => assert_eq!(open_index(&store).unwrap().check().unwrap().problems, []),
            Err(wal::StoreError::VersionsDamaged { .. }) if !input.after_sealing.is_empty() => {}
            Err(error) => panic!("damaged versions gave: {error}"),
        }
    }
    input.approach.take(&disk, dir, &input.calls);
});
