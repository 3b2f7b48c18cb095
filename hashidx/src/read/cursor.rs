//! Reading any number of entries a chunk at a time, with no latch held between chunks.
//!
//! A chunk is a copy of what one bucket holds in its chain, or of one page of a list. The cursor
//! remembers its place as a hash in scan order and as an ordinal in a list. Neither changes when
//! entries move, so each entry that is present throughout comes exactly once. A chunk is handed
//! out once the pages that it came from are as durable as the cursor asks.

use std::ops::Range as Span;
use std::sync::Arc;

use pagecache::PageNo;
use wal::Durability;
use zerocopy::little_endian::U64;

use super::bucket::{BucketView, Seen};
use crate::core::Core;
use crate::error::{Error, Result};
use crate::format::chain::Found;
use crate::format::entry::{Payload, Stub};
use crate::format::list::ListPage;
use crate::format::slots::Tag;
use crate::hash::KeyHash;
use crate::pairs::Pairs;
use crate::trail::Trail;

#[derive(Debug, Default)]
pub(crate) struct Cursor {
    durability: Durability,
    /// Where the next bucket starts in scan order, unless the cursor is done with buckets.
    place: Option<u64>,
    /// The lists still to read, the last first.
    lists: Vec<ListCursor>,
    chunk: Pairs,
    /// Those of the chunk's values, if it comes from the last of `lists`.
    ordinals: Vec<U64>,
}

#[derive(Clone, Debug)]
pub(crate) struct ListCursor {
    pub key: Vec<u8>,
    pub id: u64,
    /// It ends where the list ended when its bucket was copied. A value that reaches the list
    /// later is new, or was in that copy.
    unread: Span<u64>,
    last_read: Option<PageNo>,
    dissolved_before: i64,
    _reading: Arc<()>,
}

impl Cursor {
    /// A cursor before the first chunk of the whole index.
    pub fn over_all(durability: Durability) -> Self {
        Self { durability, place: Some(0), ..Self::default() }
    }

    /// A cursor at the first chunk of one key's values.
    pub fn over_key(core: &Core, key: &[u8], durability: Durability) -> Result<Self> {
        let (mut cursor, hash) = (Self { durability, ..Self::default() }, core.hash(key));
        let bucket = core.view(hash)?;
        bucket.for_each_page(|at, page| {
            let mut found = page.find(Tag::of(hash), key);
            found.try_for_each(|found| cursor.copy(&bucket, at, found.map_err(core.corrupt(at))?))
        })?;
        bucket.confirm(durability).map(|()| cursor)
    }

    pub fn len(&self) -> usize {
        self.chunk.len()
    }

    pub fn get(&self, at: usize) -> (&[u8], &[u8]) {
        let (key, value) = self.chunk.get(at);
        (self.list().map_or(key, |(list, _)| &list.key), value)
    }

    /// The list that the chunk comes from, and the ordinals of its values.
    pub fn list(&self) -> Option<(&ListCursor, &[U64])> {
        self.lists.last().filter(|_| !self.ordinals.is_empty()).map(|list| (list, &*self.ordinals))
    }

    /// Whether the bucket of this chunk has more chunks, in its lists.
    pub fn is_within_bucket(&self) -> bool {
        self.lists.iter().any(|list| !list.unread.is_empty())
    }

    /// Moves to the next chunk, which may be empty. Returns `false` at the end.
    pub fn advance(&mut self, core: &Core) -> Result<bool> {
        self.chunk.clear();
        self.ordinals.clear();
        self.lists.pop_if(|list| list.unread.is_empty());
        match (self.lists.is_empty(), self.place) {
            (false, _) => self.copy_list_page(core)?,
            (true, Some(place)) => self.copy_bucket(core, place)?,
            (true, None) => return Ok(false),
        }
        Ok(true)
    }

    fn copy_bucket(&mut self, core: &Core, place: u64) -> Result<()> {
        let bucket = core.view(KeyHash::at_place(place))?;
        // After a merge, the bucket may also hold entries that the cursor has passed.
        let is_all_new = bucket.range.bucket.first_hash().place() == place;
        bucket.for_each_page(|at, page| {
            for found in page.entries() {
                let found = found.map_err(core.corrupt(at))?;
                if is_all_new || core.hash(found.entry.key).place() >= place {
                    self.copy(&bucket, at, found)?;
                }
            }
            Ok(())
        })?;
        self.place = bucket.range.next_place();
        bucket.confirm(self.durability)
    }

    fn copy(&mut self, bucket: &BucketView<'_>, at: PageNo, found: Found<'_>) -> Result<()> {
        match found.entry.payload {
            Payload::Value(value) => self.chunk.push(found.entry.key, value),
            Payload::Stub(stub) => {
                let (id, (_, tail)) = (stub.id.get(), bucket.ends(at, stub)?);
                let end = |_, page: &ListPage| Ok(Some(page.ordinals().end));
                let end = bucket.core.search_list(
                    bucket.trail().through(at),
                    &bucket.seen,
                    id,
                    tail,
                    end,
                )?;
                let (key, unread) = (found.entry.key.to_vec(), 0..end.unwrap_or(0));
                self.lists.push(ListCursor {
                    key,
                    id,
                    unread,
                    last_read: None,
                    dissolved_before: bucket.core.dissolved_elsewhere(),
                    _reading: Arc::clone(&bucket.core.list_readers),
                });
            }
        }
        Ok(())
    }

    fn copy_list_page(&mut self, core: &Core) -> Result<()> {
        let list = self.lists.last_mut().expect("the caller saw a list");
        let hash = core.hash(&list.key);
        let bucket = core.view(hash)?;
        let mut page_read = None;
        if let Some(stub) = bucket.stub(hash, &list.key)?.filter(|stub| stub.id == list.id) {
            let unread = list.unread.start.max(stub.floor.get())..list.unread.end;
            page_read =
                list.seek(core, bucket.trail(), &bucket.seen, &stub, unread.start, |at, page| {
                    for value in page.values_from(unread.start) {
                        let (ordinal, value) = value.map_err(core.corrupt(at))?;
                        if ordinal < unread.end {
                            self.chunk.push(&[], value);
                            self.ordinals.push(ordinal.into());
                        }
                    }
                    Ok((Some(at), page.ordinals().end))
                })?;
        } else if core.dissolved_elsewhere() != list.dissolved_before {
            return Err(Error::Interrupted);
        }
        (list.last_read, list.unread.start) = page_read.unwrap_or((None, list.unread.end));
        bucket.confirm(self.durability)
    }
}

impl ListCursor {
    /// Shows `visit` the first page that reaches past `ordinal`. The caller has latched the bucket.
    pub fn seek<T>(
        &self,
        core: &Core,
        trail: Trail,
        seen: &Seen,
        stub: &Stub,
        ordinal: u64,
        mut visit: impl FnMut(PageNo, &ListPage) -> Result<T>,
    ) -> Result<Option<T>> {
        // The page last read may belong to another bucket by now, so it must not be waited for.
        let is_on_the_way = |&page: &PageNo| {
            let body = core.file.locate(page).try_read().ok().flatten();
            body.is_some_and(|body| {
                ListPage::of(&body, self.id).is_ok_and(|it| it.ordinals().start <= ordinal)
            })
        };
        let Some(first) = self.last_read.filter(is_on_the_way).or(stub.head.get()) else {
            return Ok(None);
        };
        core.search_list(trail, seen, self.id, first, |at, page| {
            (page.ordinals().end > ordinal).then(|| visit(at, page)).transpose()
        })
    }
}

impl BucketView<'_> {
    fn stub(&self, hash: KeyHash, key: &[u8]) -> Result<Option<Stub>> {
        self.search(|at, page| {
            for found in page.find(Tag::of(hash), key) {
                if let Payload::Stub(stub) = found.map_err(self.core.corrupt(at))?.entry.payload {
                    return Ok(Some(*stub));
                }
            }
            Ok(None)
        })
    }
}
