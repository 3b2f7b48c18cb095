//! Reading a list.

use pagecache::PageNo;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::list_page::ListPage;
use crate::bucket::{BucketView, Buckets, CycleGuard};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{LIST_STUB_BYTES, Link, Malformed, Payload, ensure};
use crate::values::Pages;

/// Stands in a bucket for the values of a key that are in a list.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct ListStub {
    /// The values at or above `floor`.
    pub count: U64,
    /// Values with a lower ordinal are removed.
    pub floor: U64,
    /// Repeated in each page of the list.
    pub id: U64,
    pub head: Link,
    pub tail: Link,
}

impl ListStub {
    pub fn of(bytes: &[u8; LIST_STUB_BYTES]) -> Self {
        zerocopy::transmute!(*bytes)
    }

    /// Shows `visit` the pages of the list until it finds something. The stub is in the page `home`.
    fn search<T>(
        &self,
        mut bucket: &BucketView<'_>,
        home: PageNo,
        mut visit: impl FnMut(PageNo, &ListPage) -> Result<Option<T>, Malformed>,
    ) -> Result<Option<T>> {
        let (mut guard, mut next) = (CycleGuard::new(bucket.primary_page(), home), self.head.get());
        while let Some(at) = next {
            let found = bucket.look(guard.follow(bucket.file, at)?, |body| {
                let page = ListPage::of(body, self.id.get())?;
                next = page.next();
                visit(at, page)
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Checks the list. It stops at a page that `claim` refuses.
    pub fn verify(
        &self,
        bucket: &BucketView<'_>,
        home: PageNo,
        mut claim: impl FnMut(PageNo) -> bool,
    ) -> Result<()> {
        let (mut last, mut end, mut live) = (None, 0, 0);
        let stopped = self.search(bucket, home, |at, page| {
            if !claim(at) {
                return Ok(Some(()));
            }
            page.verify()?;
            ensure(page.ordinals().start >= end, "it overlaps the page before it in its list")?;
            (last, end) = (Some(at), page.ordinals().end);
            live += page.values_from(self.floor.get()).flatten().count() as u64;
            Ok(None)
        })?;
        let agrees =
            last.is_some() && last == self.tail.get() && self.count == live && self.floor <= end;
        bucket.file.ensure(agrees || stopped.is_some(), home, "a stub disagrees with its list")
    }

    /// The first of its values that is `wanted`.
    pub fn find(
        &self,
        bucket: &BucketView<'_>,
        home: PageNo,
        mut wanted: impl FnMut(&[u8]) -> bool,
    ) -> Result<Option<Vec<u8>>> {
        if self.count == 0 {
            return Ok(None);
        }
        self.search(bucket, home, |_, page| {
            let mut values = page.values_from(self.floor.get());
            let found = values.find(|it| it.map_or(true, |(_, value)| wanted(value)));
            Ok(found.transpose()?.map(|(_, value)| value.to_vec()))
        })
    }
}

/// Reads a list a page at a time. Outside a snapshot, a change to the list interrupts it.
#[derive(Debug)]
pub(crate) struct ListCursor {
    pub key: Vec<u8>,
    stub: ListStub,
    next: Option<PageNo>,
    guard: CycleGuard,
}

impl ListCursor {
    pub fn new(key: &[u8], home: PageNo, stub: ListStub) -> Self {
        let next = stub.head.get().filter(|_| stub.count != 0);
        Self { key: key.to_vec(), stub, next, guard: CycleGuard::new(home, home) }
    }

    /// Shows `visit` the values of the next page, and returns the bucket. `None` at the end.
    pub fn advance<'b>(
        &mut self,
        (buckets, file): (&'b Buckets, &'b IndexFile),
        mut visit: impl FnMut(&[u8]),
    ) -> Result<Option<BucketView<'b>>> {
        let Some(at) = self.next else { return Ok(None) };
        let hash = buckets.file.settings.hash(&self.key);
        let bucket = buckets.read_in(file, hash)?;
        let is_same =
            |payload: Payload| matches!(payload, Payload::List(it) if it == self.stub.as_bytes());
        let same =
            bucket.search_key(hash, &self.key, |_, it| Ok(is_same(it.payload).then_some(())));
        same?.ok_or(Error::Interrupted)?;
        self.next = (&bucket).look(self.guard.follow(bucket.file, at)?, |body| {
            let page = ListPage::of(body, self.stub.id.get())?;
            page.values_from(self.stub.floor.get()).try_for_each(|it| it.map(|it| visit(it.1)))?;
            Ok(page.next())
        })?;
        Ok(Some(bucket))
    }
}
