//! The pages that say what is free: one bit for each page from the bitmap's own on.

use std::ops::Range;

use pagecache::{Body, PageNo};

use crate::error::Result;
use crate::file::IndexFile;
use crate::format::{BITMAP_SPAN, Malformed, Meta, bitmap_covering, ensure, is_fixed};

const RESERVED_BYTES: usize = 8;

/// The bitmap pages of an index of `pages` pages.
pub(super) fn all(pages: u32) -> impl Iterator<Item = PageNo> {
    (1..pages).step_by(BITMAP_SPAN as usize).map(PageNo::new)
}

/// The pages that the bitmap `at` marks as free.
pub(super) fn marked(at: PageNo, body: &Body) -> impl Iterator<Item = PageNo> {
    let bits =
        body[RESERVED_BYTES..].iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1));
    (at.get()..=u32::MAX).zip(bits).filter(|&(_, bit)| bit == 1).map(|(page, _)| PageNo::new(page))
}

/// The pages by which the file is longer than the index.
pub(super) fn spare(file: &IndexFile, meta: &Meta) -> impl Iterator<Item = PageNo> + use<> {
    (meta.pages.get()..file.page_count()).map(PageNo::new).filter(|&page| !is_fixed(page))
}

/// The pages that are free although the store does not know, ascending. An upgrade leaves none.
pub(crate) fn free_pages(file: &IndexFile, meta: &Meta) -> Result<Vec<PageNo>> {
    let mut free = Vec::new();
    if meta.version == 1 {
        for at in all(meta.pages.get().min(file.page_count())) {
            free.extend(marked(at, &*file.read(at)?));
        }
        free.extend(spare(file, meta));
        free.sort_unstable();
    }
    Ok(free)
}

/// Marks `pages`, which one bitmap covers, as free or in use. Fixed pages are passed over.
pub(super) fn mark(body: &mut Body, pages: Range<u32>, free: bool) -> Result<(), Malformed> {
    ensure(pages.len() <= BITMAP_SPAN as usize, "more pages than a bitmap covers")?;
    for page in pages.map(PageNo::new).filter(|&page| !is_fixed(page)) {
        let bit = page.get() - bitmap_covering(page).get();
        let byte = &mut body[RESERVED_BYTES + bit as usize / 8];
        *byte = *byte & !(1 << (bit % 8)) | u8::from(free) << (bit % 8);
    }
    Ok(())
}
