//! One edit to each of some pages of one file, on the stack and encoded as it is staged.
//!
//! That is the record if the commit is ordinary. Any other moves to a [`WriteSet`].

use std::cell::Cell;
use std::mem;
use std::ops::Range;

use pagecache::{Lsn, WriteGuard};
use smallvec::SmallVec;

use super::admission::Ticket;
use super::buffers::KEPT_BYTES_MAX;
use super::pipeline::{Commit, Edits, Encoded, Pipeline};
use super::write_set::WriteSet;
use crate::store::error::{Result, StoreError};
use crate::store::files::FileState;
use crate::store::format::{Edit, Encoder, HEAD_BYTES, Head, Tally, write_fits};

thread_local!(static SPARE_RECORD: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

pub struct QuickSet<'a> {
    file: &'a FileState,
    /// Each with the file that it really is of.
    pages: SmallVec<[(WriteGuard<'a>, &'a FileState, Staged); 16]>,
    tallies: [i64; Tally::COUNT],
    /// The first `len` bytes are the record so far.
    record: Vec<u8>,
    len: usize,
}

/// What a commit does to a page. The bytes are in the record.
enum Staged {
    Touch,
    Op(Range<usize>),
    Write { offset: usize, bytes: Range<usize> },
}

impl<'a> QuickSet<'a> {
    #[inline(always)]
    pub fn new(file: &'a FileState) -> Self {
        let record = SPARE_RECORD.try_with(Cell::take).unwrap_or_default();
        Self { file, pages: SmallVec::new(), tallies: [0; Tally::COUNT], record, len: 0 }
    }

    #[inline(always)]
    pub fn op(&mut self, page: WriteGuard<'a>, file: &'a FileState, parts: &[&[u8]]) {
        let bytes = self.put(parts, |encoder, len| {
            encoder.page(page.id(), false);
            encoder.begin_op(len);
        });
        self.pages.push((page, file, Staged::Op(bytes)));
    }

    #[inline]
    pub fn write(
        &mut self,
        page: WriteGuard<'a>,
        file: &'a FileState,
        offset: usize,
        bytes: &[u8],
    ) {
        let bytes = self.put(&[bytes], |encoder, len| {
            encoder.page(page.id(), false);
            encoder.begin_write(offset as u16, len);
        });
        self.pages.push((page, file, Staged::Write { offset, bytes }));
    }

    #[inline]
    pub fn touch(&mut self, page: WriteGuard<'a>, file: &'a FileState) {
        self.put(&[], |encoder, _| encoder.page(page.id(), false));
        self.pages.push((page, file, Staged::Touch));
    }

    #[inline]
    pub fn tally(&mut self, tally: Tally, delta: i64) {
        self.tallies[tally.index()] = self.tallies[tally.index()].wrapping_add(delta);
    }

    pub fn is_staged(&self) -> bool {
        !self.pages.is_empty() || self.tallies != [0; Tally::COUNT]
    }

    #[inline]
    pub fn clear(&mut self) {
        self.pages.clear();
        (self.tallies, self.len) = ([0; Tally::COUNT], 0);
    }

    #[inline(always)]
    pub fn commit(&mut self, pipeline: &Pipeline, ticket: &mut Ticket) -> Result<Option<Lsn>> {
        let checking = pipeline.storage.settings.checking;
        let may_be_ordinary = self.file.is_logged() && !checking && self.len <= KEPT_BYTES_MAX;
        if may_be_ordinary && let Some(end) = pipeline.commit(ticket, self)? {
            return Ok(Some(end));
        }
        self.commit_in_general(pipeline, ticket)
    }

    #[inline(never)]
    fn commit_in_general(
        &mut self,
        pipeline: &Pipeline,
        ticket: &mut Ticket,
    ) -> Result<Option<Lsn>> {
        let mut set = WriteSet::new(pipeline.storage.settings.checking);
        self.deltas().for_each(|(tally, delta)| set.tally(self.file, tally, delta));
        for (page, file, staged) in self.pages.drain(..) {
            if !std::ptr::eq(file, self.file) {
                return Err(StoreError::ForeignFile);
            }
            let id = page.id();
            let held = set.insert(page, file, id);
            match staged {
                Staged::Touch => set.touch(held),
                Staged::Op(op) => set.op(held, &[&self.record[op]]),
                Staged::Write { offset, bytes } => set.write(held, offset, &self.record[bytes]),
            }
        }
        set.commit(pipeline, ticket)
    }

    #[inline]
    fn deltas(&self) -> impl Iterator<Item = (Tally, i64)> + use<> {
        Tally::ALL.into_iter().zip(self.tallies).filter(|&(_, delta)| delta != 0)
    }

    /// Appends what `head` encodes and then `parts`, and returns where those went.
    #[inline(always)]
    fn put(
        &mut self,
        parts: &[&[u8]],
        head: impl FnOnce(&mut Encoder<'_, Head<'_>>, usize),
    ) -> Range<usize> {
        let len = parts.iter().map(|part| part.len()).sum();
        if self.record.len() < self.len + HEAD_BYTES + len {
            grow(&mut self.record, self.len + HEAD_BYTES + len);
        }
        let room = &mut self.record[self.len..];
        let mut sink = Head::new(room.first_chunk_mut().expect("room was made"));
        head(&mut Encoder::in_file(&mut sink, self.file.id), len);
        let mut at = sink.len();
        let start = self.len + at;
        for part in parts {
            room[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        self.len = start + len;
        start..self.len
    }
}

impl Edits for QuickSet<'_> {
    #[inline(always)]
    fn encode(&mut self, commit: &Commit<'_>) -> Result<Encoded> {
        let (file, deltas) = (self.file, self.deltas());
        let is_current = |lsn| !commit.needs_image(lsn) && !commit.is_ahead(lsn);
        let (mut is_ordinary, mut has_edit) = (true, false);
        for (page, its_file, staged) in &self.pages {
            is_ordinary &= std::ptr::eq(*its_file, file) && page.id().page().get() < file.pages();
            has_edit |= !matches!(staged, Staged::Touch);
            is_ordinary &= match staged {
                Staged::Touch => true,
                Staged::Op(_) => file.redo.is_some() && is_current(page.lsn()),
                Staged::Write { offset, bytes } => {
                    write_fits(*offset, bytes.len()) && is_current(page.lsn())
                }
            };
        }
        self.put(&[], |encoder, _| deltas.for_each(|(tally, n)| encoder.tally(file.id, tally, n)));
        Ok(if is_ordinary && has_edit { Encoded::Logged(self.len) } else { Encoded::Declined })
    }

    #[inline(always)]
    fn apply(&mut self) -> Result<&[u8]> {
        let record = &self.record[..self.len];
        for (page, file, staged) in &mut self.pages {
            let edit = match staged {
                Staged::Touch => continue,
                Staged::Op(op) => Edit::Op(&record[op.clone()]),
                Staged::Write { offset, bytes } => {
                    Edit::Write { offset: *offset as u16, bytes: &record[bytes.clone()] }
                }
            };
            let applied = edit.apply(file.redo.as_deref(), page.body_mut(), None);
            applied.map_err(|cause| StoreError::BadOp { page: page.id(), cause })?;
        }
        Ok(record)
    }

    #[inline]
    fn stamp(&mut self, lsn: Lsn) {
        let edited = self.pages.iter_mut().filter(|(.., staged)| !matches!(staged, Staged::Touch));
        edited.for_each(|(page, ..)| page.set_lsn(lsn));
    }

    #[inline]
    fn add_tallies(&self) {
        self.deltas().for_each(|(tally, delta)| self.file.add(tally, delta));
    }
}

#[cold]
fn grow(record: &mut Vec<u8>, len: usize) {
    record.resize(len.next_power_of_two(), 0);
}

impl Drop for QuickSet<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.record.len() <= KEPT_BYTES_MAX {
            // This fails only while the thread ends, and then the memory is simply freed.
            _ = SPARE_RECORD.try_with(|spare| spare.set(mem::take(&mut self.record)));
        }
    }
}
