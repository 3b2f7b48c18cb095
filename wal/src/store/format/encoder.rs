//! Writes the items of a change.

use pagecache::{Body, FileId, PageId};

use super::file::Tally;
use super::image;
use super::record::{Edit, tag};
use super::wire::{Sink, put_number, put_string};

/// The size of the buffer of a [`Head`].
pub const HEAD_BYTES: usize = 256;

/// A sink for a few items without the bytes of their edits. Its length stays in a register and
/// indexes the buffer without a check, which makes it several times cheaper than a vector.
pub struct Head<'a> {
    buffer: &'a mut [u8; HEAD_BYTES],
    len: u8,
}

impl<'a> Head<'a> {
    #[inline]
    pub fn new(buffer: &'a mut [u8; HEAD_BYTES]) -> Self {
        Self { buffer, len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }
}

impl Sink for Head<'_> {
    #[inline]
    fn put(&mut self, byte: u8) {
        self.buffer[usize::from(self.len)] = byte;
        self.len += 1;
    }

    fn put_all(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.put(byte));
    }
}

/// Encodes items, leaving out selections of what is current already.
pub struct Encoder<'a, S> {
    out: &'a mut S,
    pages: u32,
    current_page: u32,
    current_file: Option<FileId>,
}

impl<'a, S: Sink> Encoder<'a, S> {
    pub fn new(out: &'a mut S) -> Self {
        Self { out, pages: 0, current_page: 0, current_file: None }
    }

    /// Goes on with a record whose current file is `file`.
    pub fn in_file(out: &'a mut S, file: FileId) -> Self {
        Self { current_file: Some(file), ..Self::new(out) }
    }

    /// How many pages have been listed, which is the place of the next.
    pub fn pages(&self) -> u32 {
        self.pages
    }

    #[inline]
    pub fn page(&mut self, page: PageId, blank: bool) {
        self.list(if blank { tag::BLANK_PAGE } else { tag::PAGE }, page);
    }

    #[inline]
    fn list(&mut self, tag: u8, page: PageId) {
        self.out.put(tag);
        put_number(self.out, page.file().get().into());
        put_number(self.out, page.page().get().into());
        (self.current_page, self.current_file) = (self.pages, Some(page.file()));
        self.pages += 1;
    }

    #[inline]
    pub fn select(&mut self, place: u32, file: FileId) {
        debug_assert!(place < self.pages, "a page is listed before it is selected");
        if place != self.current_page {
            self.out.put(tag::SELECT_PAGE);
            put_number(self.out, place.into());
            (self.current_page, self.current_file) = (place, Some(file));
        }
    }

    #[inline]
    pub fn edit(&mut self, edit: Edit<'_>, source: Option<u32>) {
        match (edit, source) {
            (Edit::Op(op), None) => {
                self.begin_op(op.len());
                self.out.put_all(op);
            }
            (Edit::Op(op), Some(source)) => {
                self.out.put(tag::OP_FROM);
                put_number(self.out, source.into());
                put_string(self.out, op);
            }
            (Edit::Write { offset, bytes }, _) => {
                self.begin_write(offset, bytes.len());
                self.out.put_all(bytes);
            }
            (Edit::Clear, _) => self.out.put(tag::CLEAR),
        }
    }

    #[inline]
    pub fn tally(&mut self, file: FileId, tally: Tally, delta: i64) {
        if self.current_file != Some(file) {
            self.out.put(tag::SELECT_FILE);
            put_number(self.out, file.get().into());
            self.current_file = Some(file);
        }
        let zigzag = (delta << 1 ^ delta >> 63) as u64;
        self.tag_with_operand(tag::TALLY | (tally.index() as u8) << 4, tag::DELTA_MASK, zigzag);
    }

    /// The op's `len` bytes must follow.
    #[inline]
    pub fn begin_op(&mut self, len: usize) {
        self.tag_with_operand(tag::OP, tag::LENGTH_MASK, len as u64);
    }

    /// The `len` bytes to write must follow.
    #[inline]
    pub fn begin_write(&mut self, offset: u16, len: usize) {
        self.out.put(tag::WRITE);
        put_number(self.out, offset.into());
        put_number(self.out, len as u64);
    }

    #[inline]
    fn tag_with_operand(&mut self, tag: u8, mask: u8, operand: u64) {
        if operand < mask.into() {
            self.out.put(tag | operand as u8);
        } else {
            self.out.put(tag | mask);
            put_number(self.out, operand);
        }
    }
}

impl Encoder<'_, Vec<u8>> {
    /// Lists a page with its contents, and returns the bytes that this takes.
    #[cold]
    pub fn imaged_page(&mut self, page: PageId, body: &Body) -> usize {
        let before = self.out.len();
        self.list(tag::IMAGED_PAGE, page);
        let count_at = self.out.len();
        self.out.extend_from_slice(&[0; 2]);
        image::pack(body, self.out);
        let count = (self.out.len() - count_at - 2) as u16;
        self.out[count_at..][..2].copy_from_slice(&count.to_le_bytes());
        self.out.len() - before
    }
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
