//! The edges of very large indexes, reached by making the metapage count pages that nothing uses.

use hashidx::{Durability, Error, HashIndex};
use pagecache::BODY_BYTES;
use pagecache::fs::{SimDisk, Survivors};

use crate::pages::{BITMAP, DIRECTORY, META, PAGES_OFFSET, read, write};
use crate::support::{Model, Setup, fill, key, number, value};

on_every_arm!(
    an_index_of_the_largest_size_refuses_only_what_needs_a_new_page,
    recovery_rebuilds_a_second_bitmap_page,
);

const BITMAP_SPAN: u32 = (BODY_BYTES as u32 - 8) * 8;
const DIRECTORY_SPAN: u32 = (BODY_BYTES as u32 - 8) / 4;
const PAGES_MAX: u32 = u32::MAX - 2 * BITMAP_SPAN;
/// Those of an index with one bucket of one page.
const FIRST_PAGES: u32 = 4;

fn set_pages(index: &HashIndex, pages: u32) {
    write(index, META, PAGES_OFFSET, &pages.to_le_bytes());
}

fn an_index_of_the_largest_size_refuses_only_what_needs_a_new_page(setup: Setup) {
    let setup = setup.fill_percent(100);
    let index = setup.create();
    // Three entries fill a page.
    fill(&index, 0..3, 2_000);
    set_pages(&index, PAGES_MAX);
    assert!(matches!(index.insert(&key(3), &value(3, 2_000)), Err(Error::Full)));
    assert_eq!(index.remove(&key(0)).unwrap().removed(), 1);
    fill(&index, [4], 2_000);
    assert_eq!(index.store().file("index").unwrap().page_count(), FIRST_PAGES);

    set_pages(&index, FIRST_PAGES);
    setup.assert_holds(&index, &Model::numbered([1, 2, 4], 2_000));
}

fn recovery_rebuilds_a_second_bitmap_page(setup: Setup) {
    let disk = SimDisk::new(1);
    let index = setup.open(&disk).with_durability(Durability::Sync);
    let (unused, second_bitmap) = (FIRST_PAGES..BITMAP_SPAN - 5, BITMAP + BITMAP_SPAN);
    index.store().file("index").unwrap().grow_to(unused.end).unwrap();
    set_pages(&index, unused.end);
    index.store().checkpoint().unwrap();

    fill(&index, 0..100, 2_000);
    index.retain(|key, _| number(key) < 30).unwrap();
    let marks = read(&index, second_bitmap);
    assert!(marks.iter().any(|&byte| byte != 0));
    disk.cut_power(Survivors::random());

    let index = setup.open(&disk.restart());
    assert!(read(&index, second_bitmap) == marks);
    // Once they are free, the unused pages are no flaw, and a compaction cuts the bitmap off.
    let mut bits = read(&index, BITMAP);
    for page in unused.filter(|page| page % DIRECTORY_SPAN != DIRECTORY) {
        bits[8 + (page as usize - 1) / 8] |= 1 << ((page - 1) % 8);
    }
    write(&index, BITMAP, 0, &bits);
    index.compact().unwrap();
    assert!(index.stats().unwrap().pages < 100);
    setup.assert_holds(&index, &Model::numbered(0..30, 2_000));
}
