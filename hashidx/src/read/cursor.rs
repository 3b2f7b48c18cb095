//! Reading any number of entries a chunk at a time, with no latch held between chunks.
//!
//! Entries come in the scan order of their keys' hashes, and then in that of their values' hashes.
//! Neither changes when an entry moves, so even outside a snapshot, each that is present throughout
//! comes exactly once. A chunk is handed out once the pages that it came from are durable.

use pagecache::Lsn;

use super::chunk::{CHUNK_BYTES, Chunk};
use super::group::{Group, size_of_record};
use super::view::{IndexView, Seen};
use crate::bucket::{BucketView, Buckets};
use crate::error::Result;
use crate::format::{Entry, HashRange, Key, KeyHash, Payload, Pointer, ValueHash};
use crate::v1::ListCursor;
use crate::values::Record;

/// How many primary pages a scan asks of the disk at once.
const BUCKETS_AHEAD: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Cursor {
    /// The key whose values it reads, unless it reads the whole index.
    only: Option<Vec<u8>>,
    /// The place in scan order of the next key, unless the cursor is done.
    place: Option<u64>,
    /// Where the values of that key go on, if it has read some.
    value: Option<ValueHash>,
    /// The place up to which primary pages have been read ahead.
    ahead: u64,
    is_within_bucket: bool,
    lists: Vec<ListCursor>,
    /// The newest position among the pages of the chunk.
    newest: Lsn,
    pub chunk: Chunk,
}

impl Cursor {
    /// A cursor before the first chunk of the whole index.
    pub fn over_all() -> Self {
        Self { place: Some(0), ..Self::default() }
    }

    /// A cursor at the first chunk of the values of a stored key.
    pub fn over_key(view: IndexView<'_>, key: &[u8]) -> Result<Seen<Self>> {
        let (only, place) = (Some(key.to_vec()), Some(view.file.settings.hash(key).place()));
        let mut cursor = Self { only, place, ..Self::default() };
        cursor.advance(view)?;
        let newest = cursor.newest;
        Ok((cursor, newest))
    }

    pub fn is_at_last_chunk(&self) -> bool {
        self.place.is_none() && self.lists.is_empty()
    }

    /// Whether the next chunk comes from the same bucket as this one.
    pub fn is_within_bucket(&self) -> bool {
        self.is_within_bucket
    }

    /// Moves to the next chunk, which may be empty. Returns `false` at the end.
    pub fn advance(&mut self, view: IndexView<'_>) -> Result<bool> {
        self.chunk.clear();
        // A list comes after the key's other values, to which an upgrade may be moving it.
        if self.value.is_none() && !self.lists.is_empty() {
            return self.copy_list_page(view).map(|()| true);
        }
        let Some(place) = self.place else { return Ok(false) };
        if self.only.is_none() && place >= self.ahead {
            self.read_buckets_ahead(view.buckets, place);
        }
        let hash = KeyHash::at_place(place);
        let bucket = view.buckets.read_in(view.file, hash)?;
        let takes_turns = self.only.is_some() || self.value.is_some();
        if takes_turns || !self.copy_bucket(&bucket, place)? {
            let group = Group::new(&bucket, &mut self.chunk, self.value.unwrap_or_default());
            self.value = group.copy(hash, self.only.as_deref(), &mut self.lists)?;
            if self.value.is_none() {
                self.place = place.checked_add(1).filter(|_| self.only.is_none());
            }
        }
        self.is_within_bucket =
            self.place.is_some_and(|it| bucket.range.covers(KeyHash::at_place(it)));
        self.newest = bucket.confirm(view.durability)?;
        Ok(true)
    }

    /// Copies the bucket's entries from `place` on, up to a key that needs chunks of its own.
    /// Returns `false` if that is the very first.
    fn copy_bucket(&mut self, bucket: &BucketView<'_>, place: u64) -> Result<bool> {
        let (mut pointers, first_stub) = self.copy_inline(bucket, place, None)?;
        pointers.sort_unstable_by_key(|pointer| KeyHash(pointer.hash).place());
        let mut bytes = 0;
        let first_beyond = pointers.iter().find(|&&pointer| {
            bytes += size_of_record(pointer);
            bytes > CHUNK_BYTES
        });
        let stop =
            first_beyond.map(|it| KeyHash(it.hash).place()).into_iter().chain(first_stub).min();
        if stop.is_some() {
            self.chunk.clear();
            (pointers, _) = self.copy_inline(bucket, place, stop)?;
        }
        bucket.read_records_ahead(pointers.iter().copied());
        let pages = &mut { bucket };
        for pointer in pointers {
            let record = Record::load(pages, pointer)?;
            let (key, value) = self.chunk.keep_record(pages, &record)?;
            self.chunk.push(key, value, 1);
        }
        // A stub of another bucket, in a corrupt page, must not make the scan skip any.
        self.place = stop.into_iter().chain(bucket.range.next_place()).min();
        Ok(stop != Some(place))
    }

    /// Copies the values in the chain that lie from `place` up to `stop`. Returns the pointers that
    /// do, and the place of the first stub.
    fn copy_inline(
        &mut self,
        bucket: &BucketView<'_>,
        place: u64,
        stop: Option<u64>,
    ) -> Result<(Vec<Pointer>, Option<u64>)> {
        let (settings, mut pointers, mut first_stub) = (&bucket.file.settings, Vec::new(), None);
        let takes_all = stop.is_none() && bucket.range.bucket.first_hash().place() == place;
        bucket.for_each_entry(|_, found| {
            let Entry { key, payload } = found.entry;
            let its_place = || settings.hash_of(key).place();
            if !takes_all && (its_place() < place || stop.is_some_and(|it| its_place() >= it)) {
                return Ok(());
            }
            match (key, payload) {
                (Key::Inline(key), Payload::Value(value)) => {
                    let (key, value) = (self.chunk.keep(key), self.chunk.keep(value));
                    self.chunk.push(key, value, 1);
                }
                // In a corrupt page it may lie before the bucket, and the scan must not go back.
                _ if its_place() < place => {}
                (Key::Outside(_), Payload::Value(_)) => pointers.extend(key.pointer()),
                _ => first_stub = Some(its_place().min(first_stub.unwrap_or(u64::MAX))),
            }
            Ok(())
        })?;
        Ok((pointers, first_stub))
    }

    fn read_buckets_ahead(&mut self, buckets: &Buckets, place: u64) {
        let (count, mut next) = (buckets.directory.buckets(), Some(place));
        let hashes = std::iter::from_fn(|| {
            let hash = KeyHash::at_place(next?);
            next = HashRange::of(hash.bucket(count), count).next_place();
            Some(hash)
        });
        buckets.read_ahead(hashes.take(BUCKETS_AHEAD));
        self.ahead = next.unwrap_or(u64::MAX);
    }

    fn copy_list_page(&mut self, view: IndexView<'_>) -> Result<()> {
        let (list, chunk) =
            (self.lists.last_mut().expect("the caller saw a list"), &mut self.chunk);
        let key = chunk.keep(&list.key);
        let bucket = list.advance((view.buckets, view.file), |value| {
            let value = chunk.keep(value);
            chunk.push(key.clone(), value, 1);
        })?;
        if bucket.is_none() {
            self.lists.pop();
        }
        bucket.map_or(Ok(()), |bucket| bucket.confirm(view.durability).map(drop))
    }
}
