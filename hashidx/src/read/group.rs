//! Copying the entries of one key hash, which may be any number, in the order of their values' hashes.

use pagecache::{BODY_BYTES, PageNo};

use super::chunk::{CHUNK_BYTES, Chunk, Span};
use crate::bucket::BucketView;
use crate::error::Result;
use crate::format::{
    ChainPage, Entry, Key, KeyHash, Payload, Pointer, Stub, Tag, ValueHash, copies,
};
use crate::tree::Path;
use crate::v1::{ListCursor, ListStub};
use crate::values::{Pages, Record};

/// The bytes that reading the record of `pointer` may give.
pub(super) fn size_of_record(pointer: Pointer) -> usize {
    let head: usize = pointer.extents().map(|extent| usize::from(extent.bytes)).sum();
    head + pointer.parts as usize * BODY_BYTES
}

struct Item {
    hash: ValueHash,
    copies: u64,
    content: Content,
}

enum Content {
    Copied(Span, Span),
    Outside(Pointer),
}

/// One chunk of a group in the making.
pub(super) struct Group<'g> {
    bucket: &'g BucketView<'g>,
    chunk: &'g mut Chunk,
    items: Vec<Item>,
    from: ValueHash,
    /// Where the first leaf that it has read ends.
    end: Option<ValueHash>,
}

impl<'g> Group<'g> {
    pub fn new(bucket: &'g BucketView<'g>, chunk: &'g mut Chunk, from: ValueHash) -> Self {
        Self { bucket, chunk, items: Vec::new(), from, end: None }
    }

    /// Copies some values of the keys with `hash`, or of `only` one. Returns where the others start.
    pub fn copy(
        mut self,
        hash: KeyHash,
        only: Option<&[u8]>,
        lists: &mut Vec<ListCursor>,
    ) -> Result<Option<ValueHash>> {
        let (bucket, file) = (self.bucket, self.bucket.file);
        bucket.search(|at, page| {
            for found in page.tagged(Tag::of(hash)) {
                let entry = found.map_err(file.blame(at))?.entry;
                if file.settings.hash_of(entry.key) == hash {
                    self.add_entry(at, entry, only, lists)?;
                }
            }
            Ok(None::<()>)
        })?;
        self.finish()
    }

    fn add_entry(
        &mut self,
        at: PageNo,
        entry: Entry<'_>,
        only: Option<&[u8]>,
        lists: &mut Vec<ListCursor>,
    ) -> Result<()> {
        let (pages, settings) = (&mut { self.bucket }, &self.bucket.file.settings);
        let record = entry.key.pointer().map(|pointer| Record::load(pages, pointer)).transpose()?;
        let key = record.as_ref().map_or(Ok(entry.key.bytes().into()), |it| it.key(pages))?;
        if only.is_some_and(|only| *only != *key) {
            return Ok(());
        }
        let (hash, content) = match (entry.payload, &record) {
            (Payload::Tree(stub), _) => return self.add_leaf((at, stub), &key),
            (Payload::List(stub), _) => {
                let is_first = self.from == ValueHash::default();
                lists.extend(is_first.then(|| ListCursor::new(&key, at, ListStub::of(stub))));
                return Ok(());
            }
            (_, Some(record @ Record { origin: Some(pointer), .. })) => {
                (record.value_hash(settings), Content::Outside(*pointer))
            }
            (Payload::Value(value), _) => {
                let (key, copy) = (self.chunk.keep(&key), self.chunk.keep(value));
                (settings.value_hash(value), Content::Copied(key, copy))
            }
        };
        self.items.push(Item { hash, copies: 1, content });
        Ok(())
    }

    fn add_leaf(&mut self, (home, stub): (PageNo, &Stub), key: &[u8]) -> Result<()> {
        if stub.count == 0 {
            return Ok(());
        }
        let (pages, settings) = (&mut { self.bucket }, &self.bucket.file.settings);
        let (path, key) = (Path::to(pages, (home, stub), self.from)?, self.chunk.keep(key));
        self.end = self.end.into_iter().chain(path.end).min();
        pages.look(path.leaf, |body| {
            for found in ChainPage::leaf(body, stub.id.get())?.entries() {
                let member = found?.entry;
                let content = match (member.key, member.key.pointer()) {
                    (Key::Outside(_), Some(pointer)) => Content::Outside(pointer),
                    (value, _) => Content::Copied(key.clone(), self.chunk.keep(value.bytes())),
                };
                let (hash, copies) = (settings.member_hash(member.key), copies(&member)?);
                self.items.push(Item { hash, copies, content });
            }
            Ok(())
        })
    }

    /// Makes rows of the items that lie within all the leaves, and fit the chunk.
    fn finish(mut self) -> Result<Option<ValueHash>> {
        self.items.retain(|it| it.hash >= self.from && self.end.is_none_or(|end| it.hash < end));
        self.items.sort_unstable_by_key(|item| item.hash);
        let (mut bytes, mut taken) = (0, 0);
        for equals in self.items.chunk_by(|a, b| a.hash == b.hash) {
            bytes += equals.iter().filter_map(Item::pointer).map(size_of_record).sum::<usize>();
            if taken > 0 && bytes > CHUNK_BYTES {
                self.end = Some(equals[0].hash);
                break;
            }
            taken += equals.len();
        }
        self.items.truncate(taken);
        self.bucket.read_records_ahead(self.items.iter().filter_map(Item::pointer));
        let pages = &mut { self.bucket };
        for Item { copies, content, .. } in self.items {
            let (key, value) = match content {
                Content::Copied(key, value) => (key, value),
                Content::Outside(pointer) => {
                    let record = Record::load(pages, pointer)?;
                    self.chunk.keep_record(pages, &record)?
                }
            };
            self.chunk.push(key, value, copies);
        }
        Ok(self.end)
    }
}

impl Item {
    fn pointer(&self) -> Option<Pointer> {
        if let Content::Outside(pointer) = self.content { Some(pointer) } else { None }
    }
}
