//! Reading any number of entries a chunk at a time, with no latch held between chunks.
//!
//! A chunk is a copy of what one bucket holds in its chain, or of one page of a list. The cursor
//! remembers its place as a hash in scan order and as an ordinal in a list. Neither changes when
//! entries move, so each entry that is present throughout comes exactly once. A chunk is handed
//! out once the pages that it came from are as durable as the cursor asks.

use std::ops::Range;
use std::sync::Arc;

use pagecache::PageNo;
use pagecache::sync::native::RwLock;
use wal::Durability;
use zerocopy::little_endian::U64;

use crate::bucket::{BucketView, Buckets};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{DISSOLVED_LISTS, Entry, Found, KeyHash, ListPage, Payload, Stub};
use crate::pairs::Pairs;
use crate::space::Step;

/// What the cursors of one opening read from, and what they and a compaction know of each other.
///
/// The values of a list that is dissolved lose their ordinals, so a cursor that has yet to read
/// them could not tell them from those it has. Lists therefore stay while this opening has such a
/// cursor. A cursor of another opening notices that lists were dissolved, and fails.
#[derive(Debug)]
pub(crate) struct StreamSource {
    buckets: Arc<Buckets>,
    /// Cloned by each cursor for each list that it has yet to read.
    unread_lists: Arc<()>,
    /// The lists that this opening has dissolved. It is locked while their tally changes.
    dissolved_here: RwLock<i64>,
}

impl StreamSource {
    pub fn new(buckets: &Arc<Buckets>) -> Arc<Self> {
        let (buckets, unread_lists) = (Arc::clone(buckets), Arc::default());
        Arc::new(Self { buckets, unread_lists, dissolved_here: RwLock::new(0) })
    }

    /// Cursors find lists under the bucket's latch, so `false` holds until the caller releases it.
    pub fn has_unread_lists(&self) -> bool {
        Arc::strong_count(&self.unread_lists) > 1
    }

    /// Commits a step that dissolves a list.
    pub fn commit_dissolved(&self, step: Step) -> Result<()> {
        let mut here = self.dissolved_here.write();
        step.commit_then(move || *here += 1)
    }

    /// A cursor at the start of the list of `stub`, which is in the page `at` of `bucket`.
    #[cold]
    fn list(&self, bucket: &BucketView, key: &[u8], at: PageNo, stub: &Stub) -> Result<ListCursor> {
        let (_, tail) = stub.ends().map_err(bucket.file.blame(at))?;
        let end = bucket.search_list((at, stub), tail, |_, page| Ok(Some(page.ordinals().end)))?;
        Ok(ListCursor {
            key: key.to_vec(),
            id: stub.id.get(),
            unread: 0..end.unwrap_or(0),
            last_read: None,
            dissolved_before: self.dissolved_elsewhere(),
            _unread_list: Arc::clone(&self.unread_lists),
        })
    }

    fn dissolved_elsewhere(&self) -> i64 {
        let here = self.dissolved_here.read();
        self.buckets.file.tally(DISSOLVED_LISTS).wrapping_sub(*here)
    }
}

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
    unread: Range<u64>,
    last_read: Option<PageNo>,
    dissolved_before: i64,
    _unread_list: Arc<()>,
}

impl Cursor {
    /// A cursor before the first chunk of the whole index.
    pub fn over_all(durability: Durability) -> Self {
        Self { durability, place: Some(0), ..Self::default() }
    }

    /// A cursor at the first chunk of the values of a stored key.
    pub fn over_key(source: &StreamSource, key: &[u8], durability: Durability) -> Result<Self> {
        let mut cursor = Self { durability, ..Self::default() };
        let hash = source.buckets.file.settings.hash(key);
        let bucket = source.buckets.read(hash)?;
        bucket.search_key(hash, key, |at, payload| {
            match payload {
                Payload::Value(value) => cursor.chunk.push(key, value),
                Payload::Stub(stub) => cursor.lists.push(source.list(&bucket, key, at, stub)?),
            }
            Ok(None::<()>)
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
    pub fn advance(&mut self, source: &StreamSource) -> Result<bool> {
        self.chunk.clear();
        self.ordinals.clear();
        self.lists.pop_if(|list| list.unread.is_empty());
        match (self.lists.is_empty(), self.place) {
            (false, _) => self.copy_list_page(source)?,
            (true, Some(place)) => self.copy_bucket(source, place)?,
            (true, None) => return Ok(false),
        }
        Ok(true)
    }

    fn copy_bucket(&mut self, source: &StreamSource, place: u64) -> Result<()> {
        let bucket = source.buckets.read(KeyHash::at_place(place))?;
        // After a merge, the bucket may also hold entries that the cursor has passed.
        let is_all_new = bucket.range.bucket.first_hash().place() == place;
        bucket.for_each_entry(|at, Found { entry: Entry { key, payload }, .. }| {
            match payload {
                _ if !is_all_new && bucket.file.settings.hash(key).place() < place => {}
                Payload::Value(value) => self.chunk.push(key, value),
                Payload::Stub(stub) => self.lists.push(source.list(&bucket, key, at, stub)?),
            }
            Ok(())
        })?;
        self.place = bucket.range.next_place();
        debug_assert!(self.place.is_none_or(|next| next > place), "a scan only moves forward");
        bucket.confirm(self.durability)
    }

    fn copy_list_page(&mut self, source: &StreamSource) -> Result<()> {
        let list = self.lists.last_mut().expect("the caller saw a list");
        let (file, mut page_read) = (&source.buckets.file, None);
        let hash = file.settings.hash(&list.key);
        let bucket = source.buckets.read(hash)?;
        let stub = bucket.search_key(hash, &list.key, |at, payload| match payload {
            Payload::Stub(stub) => Ok(Some((at, *stub))),
            Payload::Value(_) => Ok(None),
        })?;
        if let Some((stub_page, stub)) = stub.filter(|(_, stub)| stub.id == list.id) {
            let unread = list.unread.start.max(stub.floor.get())..list.unread.end;
            let (head, _) = stub.ends().map_err(file.blame(stub_page))?;
            let first = list.page_before(file, unread.start).unwrap_or(head);
            page_read = bucket.search_list((stub_page, &stub), first, |at, page| {
                if page.ordinals().end <= unread.start {
                    return Ok(None);
                }
                for value in page.values_from(unread.start) {
                    let (ordinal, value) = value.map_err(file.blame(at))?;
                    if ordinal < unread.end {
                        self.chunk.push(&[], value);
                        self.ordinals.push(ordinal.into());
                    }
                }
                Ok(Some((Some(at), page.ordinals().end)))
            })?;
        } else if source.dissolved_elsewhere() != list.dissolved_before {
            return Err(Error::Interrupted);
        }
        (list.last_read, list.unread.start) = page_read.unwrap_or((None, list.unread.end));
        bucket.confirm(self.durability)
    }
}

impl ListCursor {
    /// The page last read, if a search for `ordinal` can start there. The caller has latched the
    /// list's bucket. The page may belong to another by now, so it must not be waited for.
    pub fn page_before(&self, file: &IndexFile, ordinal: u64) -> Option<PageNo> {
        let body = file.locate(self.last_read?).try_read().ok()??;
        let start = ListPage::of(&body, self.id).ok()?.ordinals().start;
        self.last_read.filter(|_| start <= ordinal)
    }
}
