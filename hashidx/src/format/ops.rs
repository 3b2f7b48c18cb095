//! The index's ops in the log: how each is staged, and how it is applied to a page.
//!
//! The store applies an op with the same call at commit, in recovery and on a standby. Fields at
//! known offsets, such as links, are set with the store's own `write` and need no op.

use pagecache::{Body, PageNo};
use wal::{Change, FileKind, Held};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, IntoBytes};

use super::chain::ChainPage;
use super::entry::Entry;
use super::hash::{Bucket, HashRange};
use super::page::{Kind, Link, Malformed};
use super::slots::{Slot, SlotSet, Tag};
use super::value_page::{ValuePage, WideHeader};

/// The kind of an index's file in a store.
pub(crate) const FILE_KIND: FileKind = FileKind::new(72);

// The first byte of an op.
const INSERT: u8 = 1;
const REMOVE: u8 = 2;
const COPY_SLOTS: u8 = 3;
const DROP_SLOTS: u8 = 4;
const MAKE_PRIMARY: u8 = 5;
const MAKE_OVERFLOW: u8 = 6;
// Version 1 has 7 to 11.
const APPEND: u8 = 12;

pub(crate) const GARBLED: Malformed = Malformed("not an op of a hash index");

/// May pack the page, so ops that name a slot or a payload's offset must come first.
#[inline(always)]
pub(crate) fn insert(change: &mut Change<'_>, page: Held, tag: Tag, entry: Entry<'_>) {
    let [low, high] = tag.get().to_le_bytes();
    let mut prefix = [INSERT, low, high, 0, 0, 0, 0];
    let end = 3 + entry.put_lengths(&mut prefix[3..]);
    change.stage(page, &[&prefix[..end], entry.key.bytes(), entry.payload.bytes()]);
}

pub(crate) fn remove(change: &mut Change<'_>, page: Held, slot: Slot) {
    change.stage(page, &[&[REMOVE], &slot.get().to_le_bytes()]);
}

/// Moves entries between two pages. The log gets the set of slots, not the entries.
pub(crate) fn move_slots(change: &mut Change<'_>, from: Held, to: Held, slots: SlotSet) {
    change.stage_from(to, from, &[&[COPY_SLOTS], slots.as_bytes()]);
    drop_slots(change, from, slots);
}

pub(crate) fn drop_slots(change: &mut Change<'_>, page: Held, slots: SlotSet) {
    change.stage(page, &[&[DROP_SLOTS], slots.as_bytes()]);
}

pub(crate) fn make_primary(change: &mut Change<'_>, page: Held, range: HashRange) {
    change.stage(page, &[&[MAKE_PRIMARY, range.bits], &range.bucket.0.to_le_bytes()]);
}

pub(crate) fn make_overflow(change: &mut Change<'_>, page: Held) {
    change.stage(page, &[&[MAKE_OVERFLOW]]);
}

pub(crate) fn set_next(change: &mut Change<'_>, page: Held, next: Option<PageNo>) {
    change.write(page, Link::NEXT_OFFSET, Link::to(next).as_bytes());
}

/// Clears the kind of a page, so that those who still hold its number see that it is gone.
pub(crate) fn retire(change: &mut Change<'_>, page: Held) {
    change.write(page, Kind::OFFSET, &[Kind::Plain as u8]);
}

/// Adds a narrow record to a value page.
#[inline]
pub(crate) fn append_narrow(change: &mut Change<'_>, page: Held, key: &[u8], value: &[u8]) {
    let mut prefix = [APPEND, 0, 0, 0, 0];
    let end = 1 + Entry::of_value(key, value).put_lengths(&mut prefix[1..]);
    change.stage(page, &[&prefix[..end], key, value]);
}

/// Adds a fragment of a wide record to a value page.
pub(crate) fn append_wide(change: &mut Change<'_>, page: Held, header: WideHeader, bytes: &[u8]) {
    change.stage(page, &[&[APPEND], header.as_bytes(), bytes]);
}

#[inline]
pub(crate) fn apply(op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), Malformed> {
    match op {
        // The commonest op is spared the set-up that the others need.
        [INSERT, low, high, entry @ ..] => {
            ChainPage::of_mut(page)?.insert(Tag::parse(u16::from_le_bytes([*low, *high]))?, entry)
        }
        _ => apply_other(op, page, source),
    }
}

pub(crate) fn prefetch(op: &[u8], page: &Body) {
    if let [INSERT, low, high, ref entry @ ..] = *op
        && let Ok(tag) = Tag::parse(u16::from_le_bytes([low, high]))
    {
        pagecache::memory::prefetch(page.as_ptr().wrapping_add(ChainPage::group_offset(tag)));
        ChainPage::of(page).prefetch_room(tag, entry.len());
    }
}

pub(crate) fn name(op: &[u8]) -> Option<&'static str> {
    Some(match *op.first()? {
        INSERT => "insert",
        REMOVE => "remove",
        COPY_SLOTS => "copy-slots",
        DROP_SLOTS => "drop-slots",
        MAKE_PRIMARY => "make-primary",
        MAKE_OVERFLOW => "make-overflow",
        APPEND => "append-record",
        _ => return None,
    })
}

#[inline(never)]
fn apply_other(op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), Malformed> {
    let (&code, fields) = op.split_first().ok_or(GARBLED)?;
    let source = || source.ok_or(GARBLED);
    match code {
        REMOVE => ChainPage::of_mut(page)?.remove(Slot::parse(take::<U16>(fields)?.0.get())?),
        COPY_SLOTS => ChainPage::of_mut(page)?.copy_from(ChainPage::of(source()?), take(fields)?.0),
        DROP_SLOTS => ChainPage::of_mut(page)?.rebuild_without(take(fields)?.0),
        MAKE_PRIMARY => {
            let (bits, rest) = take(fields)?;
            let bucket = Bucket(take::<U32>(rest)?.0.get());
            ChainPage::set_role(page, Some(HashRange { bucket, bits }));
            Ok(())
        }
        MAKE_OVERFLOW => {
            ChainPage::set_role(page, None);
            Ok(())
        }
        APPEND => ValuePage::append(page, fields),
        _ => Err(GARBLED),
    }
}

fn take<T: FromBytes>(fields: &[u8]) -> Result<(T, &[u8]), Malformed> {
    T::read_from_prefix(fields).map_err(|_| GARBLED)
}
