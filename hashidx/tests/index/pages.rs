//! Reading and writing the pages of an index behind its back.

use hashidx::HashIndex;
use pagecache::{Body, PageNo};

pub const META: u32 = 0;
pub const BITMAP: u32 = 1;
pub const DIRECTORY: u32 = 2;
pub const FIRST_PRIMARY: u32 = 3;
/// Where the metapage says which bits of a hash count.
pub const HASH_MASK_OFFSET: usize = 24;
/// Where the reference arms count their pages in the metapage.
pub const PAGES_OFFSET: usize = 36;

pub fn read(index: &HashIndex, page: u32) -> Body {
    *index.store().file("index").unwrap().read(PageNo::new(page)).unwrap()
}

pub fn write(index: &HashIndex, page: u32, offset: usize, bytes: &[u8]) {
    let (file, store) = (index.store().file("index").unwrap(), index.store());
    let mut change = store.change();
    let held = change.latch(&file, PageNo::new(page)).unwrap();
    change.write(held, offset, bytes);
    change.commit().unwrap();
}
