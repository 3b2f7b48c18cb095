//! The pages of an index, with their checksums and versions recomputed.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use dbparts_fuzz::calls::{self, Call};
use dbparts_fuzz::edit::{SeriesEdit, edited};
use dbparts_fuzz::specimen::{DIR, SPECIMEN, open_index, store_options};
use dbparts_fuzz::versions::Versions;
use dbparts_fuzz::{disk, seal};
use pagecache::PAGE_BYTES;
use pagecache::fs::SimDisk;

const FILE: &str = "/db/1.pages";
const SALVAGE: u8 = 0xa5;

static BODIES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let file = SPECIMEN.closed.contents(FILE).unwrap();
    file.chunks(PAGE_BYTES).map(|page| page[seal::PAGE_HEADER_BYTES..].to_vec()).collect()
});

#[derive(Arbitrary, Debug)]
struct Input {
    /// Salvages only if this is [`SALVAGE`], for that takes far longer than the calls.
    mode: u8,
    /// The position that the edited pages show.
    lsn: Option<u64>,
    edits: Vec<SeriesEdit>,
    calls: Vec<Call>,
}

fn assert_sound(disk: &SimDisk, dir: &str) {
    let store = store_options(disk).open(dir).unwrap();
    assert_eq!(open_index(&store).unwrap().check().unwrap().problems, []);
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let disk = disk::copy_of(&SPECIMEN.closed);
    let mut versions = Versions::load(&disk, DIR);
    for (number, body) in edited(&BODIES, &input.edits).iter().enumerate() {
        if *body != BODIES[number] || input.edits.is_empty() {
            let page = seal::page(number as u32, input.lsn.unwrap_or(0), body);
            disk.damage(FILE, (number * PAGE_BYTES) as u64, &page).unwrap();
            versions.expect(number, &page);
        }
    }
    versions.save(&disk);
    if input.edits.is_empty() {
        assert_sound(&disk, DIR);
    }
    if input.mode != SALVAGE {
        calls::make(&input.calls, &store_options(&disk).open(DIR).unwrap());
    } else if hashidx::salvage_on(disk.file_system(), DIR.as_ref(), "/new".as_ref()).is_ok() {
        assert_sound(&disk, "/new");
    }
});
