//! What a read goes through: an index as it is or as it was, at some durability.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use pagecache::{Lsn, ReadGuard};
use wal::{Durability, Logging, Store};

use super::search::{any_value, copies_of_value, count_values};
use crate::bucket::{BucketView, Buckets, covering};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::KeyHash;
use crate::values::Value;

#[derive(Clone, Copy)]
pub(crate) struct IndexView<'a> {
    pub buckets: &'a Buckets,
    /// That of `buckets`, or a snapshot of it.
    pub file: &'a IndexFile,
    pub durability: Durability,
}

/// An [`IndexView`] that borrows nothing, and keeps the store open.
#[derive(Clone, Debug)]
pub(crate) struct OwnedView {
    _keeps_open: Store,
    buckets: Arc<Buckets>,
    past: Option<Arc<IndexFile>>,
    durability: Durability,
}

/// An answer, and the newest position among the pages that it came from.
pub(crate) type Seen<T> = (T, Lsn);

impl OwnedView {
    pub fn new(store: &Store, buckets: &Arc<Buckets>, durability: Durability) -> Self {
        Self { _keeps_open: store.clone(), buckets: Arc::clone(buckets), past: None, durability }
    }

    /// The same index in a snapshot.
    pub fn at(self, past: Arc<IndexFile>) -> Self {
        Self { past: Some(past), ..self }
    }

    /// One that goes on showing what this one shows now.
    pub fn frozen(self) -> Self {
        let past = self.past.clone().unwrap_or_else(|| self.buckets.file.snapshot().into());
        self.at(past)
    }

    #[inline]
    pub fn view(&self) -> IndexView<'_> {
        let (buckets, durability) = (&*self.buckets, self.durability);
        IndexView { buckets, file: self.past.as_deref().unwrap_or(&buckets.file), durability }
    }
}

impl<'a> IndexView<'a> {
    #[inline]
    pub fn of(buckets: &'a Buckets, durability: Durability) -> Self {
        Self { buckets, file: &buckets.file, durability }
    }

    /// Runs `read` on a snapshot, which is this view if it is one.
    pub fn in_snapshot<T>(self, read: impl FnOnce(IndexView<'_>) -> T) -> T {
        read(IndexView { file: &self.file.snapshot(), ..self })
    }

    /// Whether pages that are no newer than [`Store::settled_position`] are known to be unchanged.
    pub fn has_positions(self) -> bool {
        self.file.logging() == Logging::Logged
    }

    pub fn len(self) -> Result<u64> {
        // The count has two parts, of which a long change might show only one.
        match self.file.is_hidden() {
            true => self.in_snapshot(|past| past.len()),
            false => self.confirmed(self.file.len()?),
        }
    }

    /// Waits for an answer that may rest on any commit so far, such as a count.
    pub fn confirmed<T>(self, answer: T) -> Result<T> {
        if self.has_positions() {
            self.file.confirm(self.file.position(), self.durability)?;
        }
        Ok(answer)
    }

    pub fn get_range(self, key: &[u8], bytes: impl RangeBounds<u64>) -> Result<Option<Vec<u8>>> {
        let start = match bytes.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bytes.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        self.look_up(key, |pages, value| {
            let end = end.min(value.len() as u64);
            Ok(value.range(pages, start.min(end) as usize..end as usize)?.into_owned())
        })
    }

    pub fn contains(self, key: &[u8]) -> Result<bool> {
        Ok(self.look_up(key, |_, _| Ok(()))?.is_some())
    }

    pub fn contains_value(self, key: &[u8], value: &[u8]) -> Result<bool> {
        Ok(self.copies(self.file.settings.stored_key(key).bytes(), value, 1)?.0 > 0)
    }

    pub fn count(self, key: &[u8]) -> Result<u64> {
        Ok(self.count_stored(self.file.settings.stored_key(key).bytes())?.0)
    }

    /// Gives `take` one of the values of `key`, for a caller who may not want all of it.
    #[inline]
    pub fn look_up<T>(
        self,
        key: &[u8],
        take: impl Fn(&mut &BucketView<'_>, Value<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let found = self.with_key(self.file.settings.stored_key(key).bytes(), |bucket, key| {
            any_value(bucket, key, |value| take(&mut { bucket }, value))
        });
        Ok(found?.0)
    }

    /// How often a key, as pages store it, has `value`. It may stop counting at `enough`.
    pub fn copies(self, key: &[u8], value: &[u8], enough: u64) -> Result<Seen<u64>> {
        self.with_key(key, |bucket, key| copies_of_value(bucket, key, value, enough))
    }

    /// For a key as pages store it.
    pub fn count_stored(self, key: &[u8]) -> Result<Seen<u64>> {
        self.with_key(key, count_values)
    }

    #[inline]
    pub(super) fn with_key<T>(
        self,
        key: &[u8],
        read: impl Fn(&BucketView<'_>, (KeyHash, &[u8])) -> Result<T>,
    ) -> Result<Seen<T>> {
        let hash = self.file.settings.hash(key);
        let guess = self.buckets.guess_alone(hash);
        self.file.store.check_outside_callback()?;
        self.with_bucket(hash, self.file.read_now(guess), |bucket| read(bucket, (hash, key)))
    }

    /// Gives what `read` finds in the bucket of `hash`, once that is durable. `guessed` is the page
    /// that was guessed, if it could be had at once.
    #[inline]
    pub(super) fn with_bucket<T>(
        self,
        hash: KeyHash,
        guessed: Option<ReadGuard<'a>>,
        mut read: impl FnMut(&BucketView<'_>) -> Result<T>,
    ) -> Result<Seen<T>> {
        let mut bucket = match guessed.and_then(|body| Some((covering(&body, hash)?, body))) {
            Some((range, primary)) => BucketView::new(self.file, primary, range),
            None => self.find_bucket(hash)?,
        };
        let answer = loop {
            match read(&bucket) {
                Err(Error::Interrupted) if bucket.may_not_wait() => bucket = bucket.unlatch(),
                answer => break answer?,
            }
        };
        Ok((answer, bucket.confirm(self.durability)?))
    }

    #[inline(never)]
    fn find_bucket(self, hash: KeyHash) -> Result<BucketView<'a>> {
        let bucket = self.buckets.read_in(self.file, hash)?;
        self.buckets.directory.refresh_frame(self.file, hash);
        Ok(bucket)
    }
}
