//! Reading a record, and the parts that it links to.

use std::borrow::Cow;
use std::ops::Range;

use pagecache::{Body, PageNo};
use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::peek::Peek;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{
    Entry, Fragment, Head, INLINE_BYTES_MAX, LINKS_PER_TABLE, Link, Malformed, NARROW_BYTES_MAX,
    PART_BYTES, PartHeader, PartPage, Pointer, Settings, Shape, ValueHash, ValuePage, ensure,
};

/// How many parts are asked of the disk at once.
const PARTS_AHEAD: usize = 32;

/// A latched bucket, as the right to read the pages that it points to.
pub(crate) trait Pages {
    fn page_count(&self) -> u32;

    fn corrupt(&self, page: PageNo, problem: &'static str) -> Error;

    fn blame(&self, page: PageNo) -> impl Fn(Malformed) -> Error {
        move |Malformed(problem)| self.corrupt(page, problem)
    }

    /// A hint that `pages` are about to be looked at.
    fn read_ahead(&self, _pages: impl Iterator<Item = PageNo>) {}

    /// Latches `page` for as long as `visit` runs.
    fn look<T>(
        &mut self,
        page: PageNo,
        visit: impl FnOnce(&Body) -> Result<T, Malformed>,
    ) -> Result<T>;
}

/// A copy of a record's head. A narrow record is given the form of a wide one.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// A lookup of an entry that would fit a bucket allocates nothing.
    head: SmallVec<[u8; INLINE_BYTES_MAX + size_of::<Shape>()]>,
    value_hash: Option<ValueHash>,
    /// Where it was read from.
    pub origin: Option<Pointer>,
}

/// A page that a record links to, and where that link is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PartLink {
    pub to: PageNo,
    pub header: PartHeader,
    pub from: PageNo,
    pub offset: usize,
}

impl Record {
    /// From the pieces of its head.
    pub fn new(pieces: &[&[u8]], value_hash: Option<ValueHash>) -> Self {
        let mut head = SmallVec::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
        pieces.iter().for_each(|piece| head.extend_from_slice(piece));
        Self { head, value_hash, origin: None }
    }

    /// One without parts.
    pub fn of_pair(key: &[u8], value: &[u8]) -> Self {
        Self::new(&[Shape::new(key.len(), value.len(), 0, 0).as_bytes(), key, value], None)
    }

    pub fn found_at(self, pointer: Pointer) -> Self {
        Self { origin: Some(pointer), ..self }
    }

    pub fn load(pages: &mut impl Pages, pointer: Pointer) -> Result<Self> {
        let mut record = Self { head: SmallVec::new(), value_hash: None, origin: Some(pointer) };
        if pointer.rest.is_some() {
            pages.read_ahead(pointer.extents().map(|extent| extent.page));
        }
        for extent in pointer.extents() {
            pages.look(extent.page, |body| record.add(ValuePage::of(body)?.at(extent)?))?;
        }
        let page = pointer.first.page;
        let parts = Head::parse(&record.head).map_err(pages.blame(page))?.shape.parts();
        let agrees = parts == pointer.parts as usize
            && pointer.parts < pages.page_count()
            && record.is_narrow() == pointer.is_narrow;
        ensure(agrees, "a record disagrees with its pointer").map_err(pages.blame(page))?;
        Ok(record)
    }

    fn add(&mut self, fragment: Fragment<'_>) -> Result<(), Malformed> {
        match fragment {
            Fragment::Narrow { key, value } => {
                ensure(self.head.is_empty(), "a record goes on in another")?;
                let shape = Shape::new(key.len(), value.len(), 0, 0);
                [shape.as_bytes(), key, value]
                    .iter()
                    .for_each(|it| self.head.extend_from_slice(it));
            }
            Fragment::Wide { owner, bytes } => {
                let is_ours = *self.value_hash.get_or_insert(owner.value) == owner.value;
                ensure(is_ours, "a record goes on in another")?;
                self.head.extend_from_slice(bytes);
            }
        }
        Ok(())
    }

    /// Whether the record of `pointer` is one of `key`.
    pub fn is_of_key(
        file: &IndexFile,
        pages: &mut impl Pages,
        pointer: Pointer,
        key: &[u8],
    ) -> Result<bool> {
        if !pointer.is_narrow {
            return Self::load(pages, pointer)?.has_key(pages, key);
        }
        let page = file.locate(pointer.first.page);
        if page.frame().is_none() && Peek::new().has_key((page, pointer), key) {
            return Ok(true);
        }
        pages.look(pointer.first.page, |body| {
            Ok(ValuePage::of(body)?.narrow_at(pointer.first)?.0 == key)
        })
    }

    pub fn head(&self) -> Head<'_> {
        Head::parse(&self.head).expect("a record is checked as it is loaded")
    }

    pub fn head_bytes(&self) -> &[u8] {
        &self.head
    }

    pub fn shape(&self) -> &Shape {
        self.head().shape
    }

    pub fn is_narrow(&self) -> bool {
        let Head { shape, front, back, .. } = self.head();
        shape.parts() == 0 && Entry::of_value(front, back).size() <= NARROW_BYTES_MAX
    }

    /// The value, if the record has no parts.
    pub fn partless_value(&self) -> Option<&[u8]> {
        let shape = self.shape();
        (shape.parts() == 0).then(|| &self.head[self.head.len() - shape.value_bytes()..])
    }

    pub fn value_hash(&self, settings: &Settings) -> ValueHash {
        // Only a record without parts can lack it.
        let compute = || settings.value_hash(self.partless_value().unwrap_or_default());
        self.value_hash.unwrap_or_else(compute)
    }

    pub fn has_key(&self, pages: &mut impl Pages, key: &[u8]) -> Result<bool> {
        Ok(self.shape().key_bytes() == key.len() && self.key(pages)? == key)
    }

    pub fn key(&self, pages: &mut impl Pages) -> Result<Cow<'_, [u8]>> {
        self.get(pages, 0..self.shape().key_bytes())
    }

    /// Some bytes of the value, which must have them.
    pub fn value(&self, pages: &mut impl Pages, bytes: Range<usize>) -> Result<Cow<'_, [u8]>> {
        let start = self.shape().key_bytes();
        self.get(pages, start + bytes.start..start + bytes.end)
    }

    /// Some bytes of the key and the value, counted as one string.
    fn get(&self, pages: &mut impl Pages, bytes: Range<usize>) -> Result<Cow<'_, [u8]>> {
        let (head, middle) = (self.head(), self.head().middle());
        if bytes.end <= middle.start || middle.is_empty() {
            return Ok(
                self.head[self.head.len() - head.front.len() - head.back.len()..][bytes].into()
            );
        }
        let mut copy = Vec::with_capacity(bytes.len());
        self.copy(pages, bytes, &mut copy).map(|()| copy.into())
    }

    /// Like [`Record::get`], to the end of `into`.
    pub fn copy(
        &self,
        pages: &mut impl Pages,
        bytes: Range<usize>,
        into: &mut Vec<u8>,
    ) -> Result<()> {
        let (head, middle) = (self.head(), self.head().middle());
        // What `bytes` has of the piece that starts at `start`, in that piece's terms.
        let within = |start: usize, len: usize| {
            bytes.start.saturating_sub(start).min(len)..bytes.end.saturating_sub(start).min(len)
        };
        into.extend_from_slice(&head.front[within(0, head.front.len())]);
        let wanted = within(middle.start, middle.len());
        let end = if wanted.is_empty() { 0 } else { wanted.end.div_ceil(PART_BYTES) };
        let mut next = wanted.start / PART_BYTES;
        while next < end {
            let links = self.part_links(pages, next..end.min(next + PARTS_AHEAD))?;
            pages.read_ahead(links.iter().map(|link| link.to));
            for link in links {
                let start = middle.start + next * PART_BYTES;
                let bytes = within(start, PART_BYTES.min(middle.end - start));
                pages.look(link.to, |body| {
                    into.extend_from_slice(&PartPage::of(body, link.header)?.bytes[bytes]);
                    Ok(())
                })?;
                next += 1;
            }
        }
        into.extend_from_slice(&head.back[within(middle.end, head.back.len())]);
        Ok(())
    }

    /// Shows `visit` the link to each part, and after them those to the tables.
    pub fn for_each_link<P: Pages>(
        &self,
        pages: &mut P,
        mut visit: impl FnMut(&mut P, PartLink) -> Result<()>,
    ) -> Result<()> {
        let mut next = 0;
        loop {
            let links = self.links_from(pages, next)?;
            if links.is_empty() {
                return Ok(());
            }
            next += links.len();
            links.into_iter().try_for_each(|link| visit(pages, link))?;
        }
    }

    /// Some of those links, from the one numbered `first` on. None after the last.
    pub fn links_from(&self, pages: &mut impl Pages, first: usize) -> Result<Vec<PartLink>> {
        let parts = self.shape().parts();
        if first < parts {
            return self.part_links(pages, first..parts);
        }
        let tables = if Shape::needs_tables(parts) { self.head().links.len() } else { 0 };
        (first - parts..tables).map(|at| self.head_link(pages, at, PartHeader::of_table)).collect()
    }

    /// The links to some of `parts`, from the first on: those that lie in one page.
    fn part_links(&self, pages: &mut impl Pages, parts: Range<usize>) -> Result<Vec<PartLink>> {
        if !Shape::needs_tables(self.shape().parts()) {
            return parts.map(|at| self.head_link(pages, at, PartHeader::of_part)).collect();
        }
        let (number, id) = (parts.start / LINKS_PER_TABLE, self.shape().id());
        let table = self.head_link(pages, number, PartHeader::of_table)?;
        let parts = parts.start..parts.end.min((number + 1) * LINKS_PER_TABLE);
        let page_count = pages.page_count();
        pages.look(table.to, |body| {
            let links = PartPage::of(body, table.header)?.links();
            let link = |part| {
                let (at, header) = (part % LINKS_PER_TABLE, PartHeader::of_part(id, part));
                let to = target(links[at], page_count)?;
                Ok(PartLink { to, header, from: table.to, offset: PartPage::link_offset(at) })
            };
            parts.map(link).collect()
        })
    }

    fn head_link(
        &self,
        pages: &impl Pages,
        at: usize,
        header: fn(u64, usize) -> PartHeader,
    ) -> Result<PartLink> {
        let Head { shape, links, .. } = self.head();
        let first = self.origin.map(|pointer| pointer.first);
        let (from, start) = first.map_or_else(Default::default, |it| (it.page, it.offset));
        let to = target(links[at], pages.page_count()).map_err(pages.blame(from))?;
        let offset = usize::from(start) + Head::link_offset(at);
        Ok(PartLink { to, header: header(shape.id(), at), from, offset })
    }
}

fn target(link: Link, page_count: u32) -> Result<PageNo, Malformed> {
    let page = link.get().filter(|page| page.get() < page_count);
    page.ok_or(Malformed("a record's link leads out of the file"))
}
