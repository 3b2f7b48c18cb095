//! Writes the items of a change.

use std::ops::Range;

use pagecache::{Body, FileId, PageId};

use super::file::Tally;
use super::image;
use super::record::{Edit, tag};
use super::wire::{put_number, put_string};

/// Encodes items, leaving out selections of what is current already.
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    pages: u32,
    current_page: u32,
    current_file: Option<FileId>,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pages: 0, current_page: 0, current_file: None }
    }

    /// How many pages have been listed, which is the place of the next.
    pub fn pages(&self) -> u32 {
        self.pages
    }

    #[inline]
    pub fn page(&mut self, page: PageId, blank: bool) {
        self.list(if blank { tag::BLANK_PAGE } else { tag::PAGE }, page);
    }

    #[inline(always)]
    fn list(&mut self, tag: u8, page: PageId) {
        self.out.push(tag);
        put_number(self.out, page.file().get().into());
        put_number(self.out, page.page().get().into());
        (self.current_page, self.current_file) = (self.pages, Some(page.file()));
        self.pages += 1;
    }

    #[inline]
    pub fn select(&mut self, place: u32, file: FileId) {
        debug_assert!(place < self.pages, "a page is listed before it is selected");
        if place != self.current_page {
            self.out.push(tag::SELECT_PAGE);
            put_number(self.out, place.into());
            (self.current_page, self.current_file) = (place, Some(file));
        }
    }

    /// Appends an edit of the current page that [`EditHead::put`] began.
    #[inline]
    pub fn edit(&mut self, item: &[u8]) {
        self.out.extend_from_slice(item);
    }

    /// Appends an op of the current page that reads the page at `source`.
    #[inline]
    pub fn op_from(&mut self, source: u32, op: &[u8]) {
        self.out.push(tag::OP_FROM);
        put_number(self.out, source.into());
        put_string(self.out, op);
    }

    #[inline]
    fn select_file(&mut self, file: FileId) {
        if self.current_file != Some(file) {
            self.out.push(tag::SELECT_FILE);
            put_number(self.out, file.get().into());
            self.current_file = Some(file);
        }
    }

    pub fn mark(&mut self, file: FileId, pages: Range<u32>, free: bool) {
        self.select_file(file);
        self.out.push(if free { tag::FREE } else { tag::TAKE });
        put_number(self.out, pages.start.into());
        put_number(self.out, pages.len() as u64);
    }

    #[inline]
    pub fn tally(&mut self, file: FileId, tally: Tally, delta: i64) {
        self.select_file(file);
        let zigzag = (delta << 1 ^ delta >> 63) as u64;
        put_tag(self.out, tag::TALLY | (tally.index() as u8) << 4, tag::DELTA_MASK, zigzag);
    }

    /// Lists a page with its contents, and returns the bytes that this takes.
    #[inline]
    pub fn imaged_page(&mut self, page: PageId, body: &Body) -> usize {
        let before = self.out.len();
        self.list(tag::IMAGED_PAGE, page);
        put_image(self.out, body);
        self.out.len() - before
    }
}

/// What kind of edit some bytes are.
#[derive(Clone, Copy)]
pub enum EditHead {
    Op,
    Write { offset: u16 },
    Clear,
}

impl EditHead {
    /// Begins the item. The edit's `len` bytes must follow.
    #[inline]
    pub fn put(self, out: &mut Vec<u8>, len: usize) {
        match self {
            Self::Op => put_tag(out, tag::OP, tag::LENGTH_MASK, len as u64),
            Self::Write { offset } => {
                out.push(tag::WRITE);
                put_number(out, offset.into());
                put_number(out, len as u64);
            }
            Self::Clear => out.push(tag::CLEAR),
        }
    }

    #[inline]
    pub fn with(self, bytes: &[u8]) -> Edit<'_> {
        match self {
            Self::Op => Edit::Op(bytes),
            Self::Write { offset } => Edit::Write { offset, bytes },
            Self::Clear => Edit::Clear,
        }
    }
}

/// Puts an operand in the tag's `mask` bits, or after the tag if it is too large for them.
#[inline]
fn put_tag(out: &mut Vec<u8>, tag: u8, mask: u8, operand: u64) {
    out.push(tag | operand.min(mask.into()) as u8);
    if operand >= mask.into() {
        put_number(out, operand);
    }
}

#[cold]
fn put_image(out: &mut Vec<u8>, body: &Body) {
    let count_at = out.len();
    out.extend_from_slice(&[0; 2]);
    image::pack(body, out);
    let count = (out.len() - count_at - 2) as u16;
    out[count_at..][..2].copy_from_slice(&count.to_le_bytes());
}

/// The most bytes that [`put_check`] appends.
pub const CHECK_BYTES_MAX: usize = 11;

/// Appends a check of any listed page to a record that is otherwise complete.
pub fn put_check(out: &mut Vec<u8>, place: u32, checksum: u32) {
    out.push(tag::SELECT_PAGE);
    put_number(out, place.into());
    out.push(tag::CHECK);
    out.extend_from_slice(&checksum.to_le_bytes());
}
