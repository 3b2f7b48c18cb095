//! The index's ops in the log: how each is staged, and how it is applied to a page.
//!
//! The store applies an op with the same call at commit, in recovery and on a standby. Fields at
//! known offsets, such as links, are set with the store's own `write` and need no op.

use std::ops::Range as Span;

use pagecache::{Body, PageNo};
use wal::{BadOp, Change, FileKind, Held, Redo};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use super::chain::ChainPage;
use super::entry::{ENTRY_BYTES_MAX, Entry};
use super::list::ListPage;
use super::maps::Bitmap;
use super::slots::{Slot, SlotSet, Tag};
use super::{Kind, Link, Malformed};
use crate::hash::{Bucket, Range};

/// The kind of an index's file in a store.
pub(crate) const FILE_KIND: FileKind = FileKind::new(72);

/// The first byte of an op.
#[derive(Clone, Copy, TryFromBytes, Immutable, KnownLayout)]
#[repr(u8)]
enum Code {
    Insert = 1,
    Remove = 2,
    CopySlots = 3,
    DropSlots = 4,
    MakePrimary = 5,
    MakeOverflow = 6,
    Append = 7,
    RemoveOrdinals = 8,
    Absorb = 9,
    MarkFree = 10,
    MarkUsed = 11,
}

/// Stages the index's ops in a change.
pub(crate) trait Stage {
    /// May pack the page, so ops that name a slot or a payload's offset must come first.
    fn insert(&mut self, page: Held, tag: Tag, entry: Entry<'_>);
    fn remove(&mut self, page: Held, slot: Slot);
    /// Moves entries between two pages. The log gets the set of slots, not the entries.
    fn move_slots(&mut self, from: Held, to: Held, slots: SlotSet);
    fn drop_slots(&mut self, page: Held, slots: SlotSet);
    fn make_primary(&mut self, page: Held, range: Range);
    fn make_overflow(&mut self, page: Held);
    fn set_next(&mut self, page: Held, next: Option<PageNo>);
    /// Makes a page unrecognisable to those who still hold its number.
    fn retire(&mut self, page: Held);
    fn append(&mut self, page: Held, value: &[u8]);
    fn remove_ordinals(&mut self, page: Held, ascending: &[U64]);
    fn absorb(&mut self, page: Held, next: Held);
    fn mark(&mut self, bitmap: Held, pages: Span<u32>, free: bool);
}

/// Lends `stage` the parts of the op that inserts `entry`.
#[inline(always)]
pub(crate) fn with_insert(tag: Tag, entry: Entry<'_>, stage: impl FnOnce(&[&[u8]])) {
    let ([low, high], key, payload) = (tag.get().to_le_bytes(), entry.key, entry.payload.bytes());
    let mut prefix = [Code::Insert as u8, low, high, 0, 0, 0, 0];
    let end = 3 + entry.put_lengths(&mut prefix[3..]);
    stage(&[&prefix[..end], key, payload]);
}

impl Stage for Change<'_> {
    #[inline]
    fn insert(&mut self, page: Held, tag: Tag, entry: Entry<'_>) {
        with_insert(tag, entry, |op| self.stage(page, op));
    }

    fn remove(&mut self, page: Held, slot: Slot) {
        self.stage(page, &[&[Code::Remove as u8], &slot.get().to_le_bytes()]);
    }

    fn move_slots(&mut self, from: Held, to: Held, slots: SlotSet) {
        self.stage_from(to, from, &[&[Code::CopySlots as u8], slots.as_bytes()]);
        self.drop_slots(from, slots);
    }

    fn drop_slots(&mut self, page: Held, slots: SlotSet) {
        self.stage(page, &[&[Code::DropSlots as u8], slots.as_bytes()]);
    }

    fn make_primary(&mut self, page: Held, range: Range) {
        self.stage(page, &[&[Code::MakePrimary as u8, range.bits], &range.bucket.0.to_le_bytes()]);
    }

    fn make_overflow(&mut self, page: Held) {
        self.stage(page, &[&[Code::MakeOverflow as u8]]);
    }

    fn set_next(&mut self, page: Held, next: Option<PageNo>) {
        self.write(page, Link::NEXT_OFFSET, Link::to(next).as_bytes());
    }

    fn retire(&mut self, page: Held) {
        self.write(page, Kind::OFFSET, &[Kind::Plain as u8]);
    }

    fn append(&mut self, page: Held, value: &[u8]) {
        self.stage(page, &[&[Code::Append as u8], value]);
    }

    fn remove_ordinals(&mut self, page: Held, ascending: &[U64]) {
        self.stage(page, &[&[Code::RemoveOrdinals as u8], ascending.as_bytes()]);
    }

    fn absorb(&mut self, page: Held, next: Held) {
        self.stage_from(page, next, &[&[Code::Absorb as u8]]);
    }

    fn mark(&mut self, bitmap: Held, pages: Span<u32>, free: bool) {
        let code = if free { Code::MarkFree } else { Code::MarkUsed };
        self.stage(bitmap, &[&[code as u8], &pages.start.to_le_bytes(), &pages.end.to_le_bytes()]);
    }
}

/// Applies the index's ops.
#[derive(Debug)]
pub(crate) struct IndexRedo;

impl Redo for IndexRedo {
    fn apply(&self, op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), BadOp> {
        let applied = match op {
            // The commonest op is spared the set-up that the others need.
            [INSERT, low, high, entry @ ..] => Tag::parse(u16::from_le_bytes([*low, *high]))
                .and_then(|tag| ChainPage::of_mut(page)?.insert(tag, entry)),
            _ => apply(op, page, source),
        };
        applied.map_err(|Malformed(problem)| BadOp::new(problem))
    }

    fn prefetch(&self, op: &[u8], page: &Body) {
        if let Ok((Code::Insert, fields)) = Code::try_read_from_prefix(op)
            && let Ok(tag) = take::<U16>(fields).and_then(|(tag, _)| Tag::parse(tag.get()))
        {
            for offset in [ChainPage::group_offset(tag), ChainPage::of(page).append_offset(tag)] {
                pagecache::memory::prefetch(page.as_ptr().wrapping_add(offset));
            }
        }
    }

    fn name(&self, op: &[u8]) -> &'static str {
        match Code::try_read_from_prefix(op).map(|(code, _)| code) {
            Ok(Code::Insert) => "insert",
            Ok(Code::Remove) => "remove",
            Ok(Code::CopySlots) => "copy-slots",
            Ok(Code::DropSlots) => "drop-slots",
            Ok(Code::MakePrimary) => "make-primary",
            Ok(Code::MakeOverflow) => "make-overflow",
            Ok(Code::Append) => "list-append",
            Ok(Code::RemoveOrdinals) => "list-remove",
            Ok(Code::Absorb) => "list-absorb",
            Ok(Code::MarkFree) => "mark-free",
            Ok(Code::MarkUsed) => "mark-used",
            Err(_) => "unknown",
        }
    }
}

const GARBLED: Malformed = Malformed("not an op of a hash index");

const INSERT: u8 = Code::Insert as u8;

/// Any op but a whole insert.
#[inline(never)]
fn apply(op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), Malformed> {
    let (code, fields) = Code::try_read_from_prefix(op).map_err(|_| GARBLED)?;
    match code {
        Code::Insert => Err(GARBLED),
        Code::Remove => ChainPage::of_mut(page)?.remove(Slot::parse(take::<U16>(fields)?.0.get())?),
        Code::CopySlots => {
            let source = ChainPage::of(source.ok_or(GARBLED)?);
            ChainPage::of_mut(page)?.copy_from(source, take(fields)?.0)
        }
        Code::DropSlots => ChainPage::of_mut(page)?.rebuild_without(take(fields)?.0),
        Code::MakePrimary => {
            let (bits, rest) = take(fields)?;
            let bucket = Bucket(take::<U32>(rest)?.0.get());
            ChainPage::set_role(page, Some(Range { bucket, bits }));
            Ok(())
        }
        Code::MakeOverflow => {
            ChainPage::set_role(page, None);
            Ok(())
        }
        Code::Append if fields.len() > ENTRY_BYTES_MAX => Err(GARBLED),
        Code::Append => ListPage::of_mut(page)?.append(fields),
        Code::RemoveOrdinals => {
            let ordinals = <[U64]>::ref_from_bytes(fields).map_err(|_| GARBLED)?;
            ListPage::of_mut(page)?.remove(ordinals)
        }
        Code::Absorb => {
            ListPage::of_mut(page)?.absorb(ListPage::of_any_list(source.ok_or(GARBLED)?)?)
        }
        Code::MarkFree | Code::MarkUsed => {
            let ([start, end], _) = take::<[U32; 2]>(fields)?;
            Bitmap::mark(page, start.get()..end.get(), matches!(code, Code::MarkFree))
        }
    }
}

#[inline]
fn take<T: FromBytes>(fields: &[u8]) -> Result<(T, &[u8]), Malformed> {
    T::read_from_prefix(fields).map_err(|_| GARBLED)
}
