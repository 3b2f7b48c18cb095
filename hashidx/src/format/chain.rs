//! A page of a bucket's chain, or a leaf: a header, a small hash table of slots, and a heap of entries.
//!
//! Slots come in groups of one cache line, and a full group spills into the next. Finding an entry
//! reads the header, a group and the entry, all at places that its tag predicts.

use std::mem::offset_of;

use pagecache::memory::prefetch;
use pagecache::{BODY_BYTES, Body, PAGE_BYTES, PageNo};
use static_assertions::{const_assert, const_assert_eq};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::entry::{Entry, INLINE_BYTES_MAX, Key, Stub};
use super::hash::{Bucket, HashRange, KeyHash};
use super::heap::{ARENA_BYTES, Arenas, HEAP_BYTES};
use super::page::{Kind, Link, Malformed, ensure, view, view_mut};
use super::pointer::Pointer;
use super::slots::{GROUPS, Group, Probe, Slot, SlotSet, Tag};

/// Some slots stay empty, so that a search for an absent key ends early.
const ENTRIES_MAX: usize = 396;

/// About what the ends of the arenas waste of a page of small entries.
const SLACK_BYTES: usize = 128;

const FULL: Malformed = Malformed("no room for an entry");

/// What an entry of `size` bytes adds to the load. A tiny one fills slots sooner than the heap.
pub(crate) fn load_of(size: usize) -> i64 {
    size.max(HEAP_BYTES / ENTRIES_MAX) as i64
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    kind: u8,
    /// With `bucket`, the range of a primary page; zero in an overflow page.
    bits: u8,
    entries: U16,
    /// With `bucket`, the id of the tree in a leaf.
    next: Link,
    bucket: U32,
    /// What the entries take of the heap. Removed ones take more until the page is rebuilt.
    live_bytes: U16,
    arenas: Arenas,
    reserved: u8,
}

#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct ChainPage {
    header: Header,
    groups: [Group; GROUPS],
    heap: [u8; HEAP_BYTES],
}

const_assert_eq!(size_of::<ChainPage>(), BODY_BYTES);
const_assert_eq!(offset_of!(Header, next), Link::NEXT_OFFSET);
const_assert_eq!((PAGE_BYTES - BODY_BYTES + offset_of!(ChainPage, groups)) % size_of::<Group>(), 0);
const_assert!(3 * (INLINE_BYTES_MAX + 4 + size_of::<Stub>()) <= HEAP_BYTES);

/// An entry, and where it is in its page.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found<'p> {
    pub entry: Entry<'p>,
    pub slot: Slot,
    /// The entry as it is stored.
    pub bytes: &'p [u8],
    /// Where its value or stub starts in the body. Only adding entries can move it.
    pub payload_offset: usize,
}

impl Found<'_> {
    /// Where its key or pointer starts in the body.
    pub fn key_offset(&self) -> usize {
        self.payload_offset - self.entry.key.bytes().len()
    }
}

/// The space left in a page.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    pub bytes: usize,
    pub entries: usize,
}

impl Room {
    pub const OF_EMPTY_PAGE: Self = Self { bytes: HEAP_BYTES, entries: ENTRIES_MAX };

    /// Sets aside the space for an entry of `size` bytes, if there is enough.
    pub fn take(&mut self, size: usize) -> bool {
        self.take_all(Self { bytes: size, entries: 1 })
    }

    pub fn take_all(&mut self, need: Self) -> bool {
        let fits = need.bytes <= self.bytes && need.entries <= self.entries;
        if fits {
            *self = Self { bytes: self.bytes - need.bytes, entries: self.entries - need.entries };
        }
        fits
    }

    /// So many parts of this.
    pub fn share(self, parts: usize, of: usize) -> Self {
        Self { bytes: self.bytes * parts / of, entries: self.entries * parts / of }
    }

    /// What is taken in a page that has this much left.
    pub fn taken(self) -> Self {
        Self { bytes: HEAP_BYTES - self.bytes, entries: ENTRIES_MAX - self.entries }
    }
}

impl ChainPage {
    /// The hashes that the page's bucket covers, if it is a primary page.
    #[inline]
    pub fn primary_range(body: &Body) -> Option<HashRange> {
        let header = &Self::of(body).header;
        let range = HashRange { bucket: Bucket(header.bucket.get()), bits: header.bits };
        (Kind::Primary.is(body) && range.bits <= HashRange::BITS_MAX).then_some(range)
    }

    pub fn overflow(body: &Body) -> Result<&Self, Malformed> {
        ensure(Kind::Overflow.is(body), "a chain leads here, but it is no overflow page")?;
        Ok(view(body))
    }

    /// The page, if it is a leaf of tree `id`.
    #[inline]
    pub fn leaf(body: &Body, id: u64) -> Result<&Self, Malformed> {
        ensure(
            Self::tree_id(body) == Some(id),
            "a tree leads here, but it is no leaf of that tree",
        )?;
        Ok(view(body))
    }

    /// The id of the page's tree, if it is a leaf.
    #[inline]
    pub fn tree_id(body: &Body) -> Option<u64> {
        let id = body[offset_of!(Header, next)..].first_chunk().filter(|_| Kind::Leaf.is(body));
        id.copied().map(u64::from_le_bytes)
    }

    /// The first bytes of an empty leaf of tree `id`.
    pub fn leaf_header(id: u64) -> impl IntoBytes + Immutable {
        let mut header = Header { kind: Kind::Leaf as u8, ..Header::new_zeroed() };
        header.as_mut_bytes()[offset_of!(Header, next)..][..8].copy_from_slice(&id.to_le_bytes());
        header
    }

    /// A page whose kind the caller has checked since latching it.
    #[inline]
    pub fn of(body: &Body) -> &Self {
        view(body)
    }

    pub(super) fn of_mut(body: &mut Body) -> Result<&mut Self, Malformed> {
        let is_chain = Kind::Primary.is(body) || Kind::Overflow.is(body) || Kind::Leaf.is(body);
        is_chain.then(|| view_mut(body)).ok_or(Malformed("not a page of a chain"))
    }

    /// Where in the body a search for `tag` starts.
    pub fn group_offset(tag: Tag) -> usize {
        offset_of!(Self, groups) + tag.home() * size_of::<Group>()
    }

    pub fn next(&self) -> Option<PageNo> {
        self.header.next.get()
    }

    pub fn room(&self) -> Room {
        Room {
            bytes: HEAP_BYTES.saturating_sub(self.header.live_bytes.get().into()),
            entries: ENTRIES_MAX.saturating_sub(self.header.entries.get().into()),
        }
    }

    /// Less than [`ChainPage::room`]: the last bytes lie between arenas, and are not worth a packing.
    pub fn room_for_inserts(&self) -> Room {
        let Room { bytes, entries } = self.room();
        Room { bytes: bytes.saturating_sub(SLACK_BYTES), entries }
    }

    /// Where in the body the cache lines start that are likely to hold an entry with `tag`.
    #[inline]
    pub fn arena_offsets(tag: Tag) -> [usize; ARENA_BYTES / 64] {
        std::array::from_fn(|line| Self::body_offset(Arenas::home(tag)) + line * 64)
    }

    /// Starts fetching the lines that a small entry with `tag` is likely to go to now.
    #[inline]
    pub fn prefetch_room(&self, tag: Tag, size: usize) {
        let start = self.heap.as_ptr().wrapping_add(self.header.arenas.likely_start(tag, size));
        prefetch(start);
        prefetch(start.wrapping_add(size));
    }

    /// Where in the body the first entry with `tag` lies, without reading it.
    #[inline]
    pub fn first_offset(&self, tag: Tag) -> Option<usize> {
        let slot = Probe::new(&self.groups, tag).next()?;
        Some(Self::body_offset(self.start(slot)))
    }

    /// Whether the page is sure to have no entry of `key`.
    #[inline(always)]
    pub fn lacks(&self, hash: KeyHash, key: &[u8]) -> bool {
        Probe::new(&self.groups, Tag::of(hash)).next().is_none()
            || self.lacks_despite_tag(hash, key)
    }

    #[cold]
    fn lacks_despite_tag(&self, hash: KeyHash, key: &[u8]) -> bool {
        self.find(hash, key).next().is_none()
    }

    /// The entry in the first place to look for `tag`, if it is a common one.
    #[inline(always)]
    pub fn likely_entry(&self, tag: Tag) -> Option<Entry<'_>> {
        let start = self.groups[tag.home()].first_offset(tag)?;
        Entry::parse_common(self.heap.get(start..)?).map(|(entry, _)| entry)
    }

    /// The slots of the entries that are `wanted`, given their key and size.
    #[inline]
    pub fn select(
        &self,
        mut wanted: impl FnMut(Key<'_>, usize) -> bool,
    ) -> Result<SlotSet, Malformed> {
        // The page is cold, and its entries are read in no order that the processor foresees.
        self.as_bytes().iter().step_by(64).for_each(|byte| prefetch(byte));
        let mut slots = SlotSet::default();
        SlotSet::in_use(&self.groups).try_for_each(&self.groups, |slot, _, start| {
            let (key, entry) = Entry::split_off(self.heap_from(start)?)?;
            slots.add_if(slot, wanted(key, entry.len()));
            Ok(())
        })?;
        Ok(slots)
    }

    fn heap_from(&self, start: usize) -> Result<&[u8], Malformed> {
        self.heap.get(start..).ok_or(Malformed("a slot points outside its page"))
    }

    /// The entries of `key`, and those that point to a record of a key with its hash.
    #[inline]
    pub fn find<'p>(
        &'p self,
        hash: KeyHash,
        key: &[u8],
    ) -> impl Iterator<Item = Result<Found<'p>, Malformed>> {
        let is_candidate = move |found: Found| found.entry.key.may_be(hash.0, key);
        self.tagged(Tag::of(hash)).filter(move |found| found.map_or(true, is_candidate))
    }

    /// The entries with `tag`.
    #[inline]
    pub fn tagged(&self, tag: Tag) -> impl Iterator<Item = Result<Found<'_>, Malformed>> {
        Probe::new(&self.groups, tag).map(|slot| self.at(slot))
    }

    /// Whether a search for `tag` comes to `slot`.
    pub fn leads_to(&self, tag: Tag, slot: Slot) -> bool {
        Probe::new(&self.groups, tag).any(|candidate| candidate == slot)
    }

    pub fn entries(&self) -> impl Iterator<Item = Result<Found<'_>, Malformed>> {
        SlotSet::in_use(&self.groups).into_iter().map(|slot| self.at(slot))
    }

    /// The pointers among the entries.
    pub fn pointers(&self) -> Result<Vec<(Slot, Pointer)>, Malformed> {
        let pointer = |found: Found| Some((found.slot, found.entry.key.pointer()?));
        self.entries().filter_map(|found| found.map(pointer).transpose()).collect()
    }

    #[inline(always)]
    pub fn at(&self, slot: Slot) -> Result<Found<'_>, Malformed> {
        let start = self.start(slot);
        let rest = self.heap_from(start)?;
        let (entry, size) = Entry::parse(rest)?;
        let payload_offset = Self::body_offset(start + size - entry.payload.bytes().len());
        Ok(Found { entry, slot, bytes: &rest[..size], payload_offset })
    }

    /// Where in the heap the entry of `slot` starts.
    fn start(&self, slot: Slot) -> usize {
        self.groups[slot.group()].offset(slot)
    }

    fn body_offset(heap_offset: usize) -> usize {
        offset_of!(Self, heap) + heap_offset
    }

    /// Whether the heap has anything but zeros outside its entries.
    pub fn has_dead_bytes(&self) -> Result<bool, Malformed> {
        let mut heap = self.heap;
        for found in self.entries() {
            let Found { slot, bytes, .. } = found?;
            heap[self.start(slot)..][..bytes.len()].fill(0);
        }
        Ok(heap != [0; HEAP_BYTES])
    }

    /// Checks that the header agrees with the slots, and that no two entries overlap.
    pub fn verify(&self) -> Result<(), Malformed> {
        let extent = |found: Found| (self.start(found.slot), found.bytes.len());
        let mut extents =
            self.entries().map(|found| found.map(extent)).collect::<Result<Vec<_>, _>>()?;
        extents.sort_unstable();
        let mut end = 0;
        for &(start, size) in &extents {
            ensure(start >= end, "two entries overlap")?;
            end = start + size;
            let is_taken = self.header.arenas.are_taken(start..end);
            ensure(is_taken, "an entry lies in space that counts as free")?;
        }
        let live_bytes: usize = extents.iter().map(|(_, size)| size).sum();
        let header = &self.header;
        let agrees = extents.len() == header.entries.get().into()
            && live_bytes == header.live_bytes.get().into();
        ensure(agrees, "the header disagrees with the entries")
    }
}

/// The changes that the log's ops make.
impl ChainPage {
    /// Makes this the primary page of `range`, or else an overflow page. It keeps its entries.
    pub(super) fn set_role(body: &mut Body, range: Option<HashRange>) {
        let header = &mut view_mut::<Self>(body).header;
        header.kind = if range.is_some() { Kind::Primary } else { Kind::Overflow } as u8;
        let range = range.unwrap_or(HashRange::ALL);
        (header.bucket, header.bits) = (range.bucket.0.into(), range.bits);
    }

    #[inline]
    pub(super) fn insert(&mut self, tag: Tag, entry: &[u8]) -> Result<(), Malformed> {
        let at_home = self.header.arenas.take_at_home(tag, entry.len());
        let start = at_home.map_or_else(|| self.take_elsewhere(tag, entry.len()), Ok)?;
        self.put(start, tag, entry)
    }

    /// Takes room in another arena, or packs the page to get some.
    #[inline(never)]
    fn take_elsewhere(&mut self, tag: Tag, size: usize) -> Result<usize, Malformed> {
        self.take(tag, size, Spacing::ByArena).or_else(|_| {
            self.pack()?;
            self.take(tag, size, Spacing::Tight)
        })
    }

    #[inline(never)]
    fn pack(&mut self) -> Result<(), Malformed> {
        self.refill(&self.clone(), SlotSet::default(), Spacing::Tight)
    }

    fn take(&mut self, tag: Tag, size: usize, spacing: Spacing) -> Result<usize, Malformed> {
        let start = match spacing {
            Spacing::ByArena => self.header.arenas.find(tag, size),
            Spacing::Tight => Some(self.header.live_bytes.get().into()),
        };
        let start = start.filter(|start| start + size <= HEAP_BYTES).ok_or(FULL)?;
        self.header.arenas.take(start..start + size);
        Ok(start)
    }

    /// Leaves the entry's bytes in the heap, and every other entry in its slot.
    pub(super) fn remove(&mut self, slot: Slot) -> Result<(), Malformed> {
        let size = self.at(slot)?.bytes.len() as u16;
        let header = &mut self.header;
        let (entries, live_bytes) = (header.entries.get(), header.live_bytes.get());
        if entries == 0 || live_bytes < size || !self.groups[slot.group()].vacate(slot) {
            return Err(Malformed("no entry to remove"));
        }
        (header.entries, header.live_bytes) = ((entries - 1).into(), (live_bytes - size).into());
        Ok(())
    }

    pub(super) fn copy_from(&mut self, source: &Self, slots: SlotSet) -> Result<(), Malformed> {
        slots.try_for_each(&source.groups, |_, tag, start| {
            self.insert(tag, Entry::split_off(source.heap_from(start)?)?.1)
        })
    }

    /// Lays the page out afresh, leaving out the entries in `dropped`.
    pub(super) fn rebuild_without(&mut self, dropped: SlotSet) -> Result<(), Malformed> {
        let old = self.clone();
        self.refill(&old, dropped, Spacing::ByArena)
            .or_else(|_| self.refill(&old, dropped, Spacing::Tight))
    }

    fn refill(&mut self, old: &Self, dropped: SlotSet, spacing: Spacing) -> Result<(), Malformed> {
        self.groups.zero();
        self.heap.fill(0);
        self.header.arenas.zero();
        (self.header.entries, self.header.live_bytes) = (U16::ZERO, U16::ZERO);
        let kept = SlotSet::in_use(&old.groups).without(dropped);
        kept.try_for_each(&old.groups, |_, tag, start| {
            let (_, entry) = Entry::split_off(old.heap_from(start)?)?;
            let at_home = match spacing {
                Spacing::ByArena => self.header.arenas.take_at_home(tag, entry.len()),
                Spacing::Tight => None,
            };
            let start = at_home.map_or_else(|| self.take(tag, entry.len(), spacing), Ok)?;
            self.put(start, tag, entry)
        })
    }

    /// Writes an entry into room that was taken in the arenas.
    #[inline]
    fn put(&mut self, start: usize, tag: Tag, entry: &[u8]) -> Result<(), Malformed> {
        let entries = usize::from(self.header.entries.get()) + 1;
        let live_bytes = usize::from(self.header.live_bytes.get()) + entry.len();
        if entries > ENTRIES_MAX || live_bytes > HEAP_BYTES {
            return Err(FULL);
        }
        Group::occupy(&mut self.groups, tag, start as u16).ok_or(FULL)?;
        self.header.entries.set(entries as u16);
        self.header.live_bytes.set(live_bytes as u16);
        self.heap.get_mut(start..start + entry.len()).ok_or(FULL)?.copy_from_slice(entry);
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Spacing {
    /// Each entry in or near its arena, which leaves gaps that large entries may not fit.
    ByArena,
    /// End to end, so that all the room is in one piece.
    Tight,
}
