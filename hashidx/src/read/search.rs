//! Finding a value of a key in a bucket that is latched for reading, wherever that keeps it.

use pagecache::PageNo;
use smallvec::SmallVec;

use crate::bucket::BucketView;
use crate::error::Result;
use crate::format::{ChainPage, Entry, KeyHash, Payload, Pointer, Stub, Tag, ValueHash, copies};
use crate::tree::{MEMBER_BYTES_MAX, Path, copies_of};
use crate::v1::ListStub;
use crate::values::{Pages, Record, Value};

/// Shows `visit` the entries of `key`, each with its page and its record, until it finds something.
fn search_entries<T>(
    bucket: &BucketView<'_>,
    (hash, key): (KeyHash, &[u8]),
    mut visit: impl FnMut(PageNo, Payload<'_>, Option<&Record>) -> Result<Option<T>>,
) -> Result<Option<T>> {
    bucket.search_key(hash, key, |at, Entry { key: stored, payload }| {
        let Some(pointer) = stored.pointer() else { return visit(at, payload, None) };
        let page = bucket.file.locate(pointer.first.page);
        let record = match bucket.peek((page, pointer), key, |value| Record::of_pair(key, value)) {
            Some(record) => record.found_at(pointer),
            None => Record::load(&mut { bucket }, pointer)?,
        };
        if record.has_key(&mut { bucket }, key)? {
            visit(at, payload, Some(&record))
        } else {
            Ok(None)
        }
    })
}

/// Gives `take` one of the values of `key`.
pub(super) fn any_value<T>(
    bucket: &BucketView<'_>,
    key: (KeyHash, &[u8]),
    take: impl FnOnce(Value<'_>) -> Result<T>,
) -> Result<Option<T>> {
    let mut take = Some(take);
    let mut take = |value: Value<'_>| take.take().map(|take| take(value)).transpose();
    search_entries(bucket, key, |at, payload, record| match payload {
        Payload::Value(value) => take(record.map_or(Value::Bytes(value), Value::Stored)),
        Payload::Tree(stub) => match first_member(bucket, (at, stub))? {
            Some(Member::Stored(pointer)) => {
                take(Value::Stored(&Record::load(&mut { bucket }, pointer)?))
            }
            Some(Member::Inline(value)) => take(Value::Bytes(&value)),
            None => Ok(None),
        },
        Payload::List(stub) => match ListStub::of(stub).find(bucket, at, |_| true)? {
            Some(value) => take(Value::Bytes(&value)),
            None => Ok(None),
        },
    })
}

#[expect(clippy::large_enum_variant, reason = "a read allocates nothing")]
enum Member {
    Stored(Pointer),
    Inline(SmallVec<[u8; MEMBER_BYTES_MAX]>),
}

#[inline(never)]
fn first_member(mut bucket: &BucketView<'_>, tree: (PageNo, &Stub)) -> Result<Option<Member>> {
    let mut next = (tree.1.count != 0).then_some(ValueHash::default());
    while let Some(hash) = next {
        let path = Path::to(&mut bucket, tree, hash)?;
        let first = bucket.look(path.leaf, |body| {
            let first = ChainPage::leaf(body, tree.1.id.get())?.entries().next().transpose()?;
            first.map(|it| copies(&it.entry)).transpose()?;
            Ok(first.map(|it| match it.entry.key.pointer() {
                Some(pointer) => Member::Stored(pointer),
                None => Member::Inline(it.entry.key.bytes().into()),
            }))
        })?;
        if first.is_some() {
            return Ok(first);
        }
        next = path.end;
    }
    Ok(None)
}

/// It may stop counting at `enough`.
pub(super) fn copies_of_value(
    bucket: &BucketView<'_>,
    key: (KeyHash, &[u8]),
    value: &[u8],
    enough: u64,
) -> Result<u64> {
    let (pages, mut copies) = (&mut { bucket }, 0u64);
    search_entries(bucket, key, |at, payload, record| {
        copies = copies.saturating_add(match payload {
            Payload::Value(stored) => {
                let stored = record.map_or(Value::Bytes(stored), Value::Stored);
                stored.equals(pages, Value::Bytes(value))?.into()
            }
            Payload::Tree(stub) => {
                copies_of(pages, (at, stub), (bucket.file.settings.value_hash(value), value))?
            }
            Payload::List(stub) => {
                let mut met = 0;
                ListStub::of(stub).find(bucket, at, |it| {
                    met += u64::from(it == value);
                    met >= enough
                })?;
                met
            }
        });
        Ok((copies >= enough).then_some(()))
    })?;
    Ok(copies)
}

pub(super) fn count_values(bucket: &BucketView<'_>, key: (KeyHash, &[u8])) -> Result<u64> {
    let mut count = 0u64;
    search_entries(bucket, key, |_, payload, _| {
        count = count.saturating_add(payload.count());
        Ok(None::<()>)
    })?;
    Ok(count)
}

/// Finds a record with parts again, wherever it has moved since.
pub(super) fn record_by_id(
    bucket: &BucketView<'_>,
    key: (KeyHash, &[u8]),
    (hash, id): (ValueHash, u64),
) -> Result<Option<Record>> {
    let pages = &mut { bucket };
    search_entries(bucket, key, |at, payload, record| {
        let Payload::Tree(stub) = payload else {
            return Ok(record.filter(|record| record.shape().id() == id).cloned());
        };
        if stub.count == 0 {
            return Ok(None);
        }
        let leaf = Path::to(pages, (at, stub), hash)?.leaf;
        let pointers = pages.look(leaf, |body| {
            let members = ChainPage::leaf(body, stub.id.get())?.tagged(Tag::of_member(hash));
            members.map(|found| Ok(found?.entry.key.pointer())).collect::<Result<Vec<_>, _>>()
        })?;
        let records = pointers.into_iter().flatten().map(|pointer| Record::load(pages, pointer));
        { records }.find(|it| it.as_ref().map_or(true, |it| it.shape().id() == id)).transpose()
    })
}
