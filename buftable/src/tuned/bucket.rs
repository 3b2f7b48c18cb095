//! One cache line: twelve fingerprints, twelve frame ids, and a version that guards its readers.
//!
//! The version is a sequence lock. All other words are accessed as relaxed, because a reader uses
//! what it has read only if [`Bucket::is_unchanged`] then returns true.

use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pagecache::FrameId;

use crate::sync::atomic::{AtomicU32, fence};
use crate::wide::Bytes;

pub(super) const SLOTS: usize = 12;

// The flags of a version. The count above them carries over from `EDITING` as an edit ends.
const LINKED: u32 = 1;
const EDITING: u32 = 2;

/// A place for an entry. Its number is that of both the byte that holds its fingerprint and the
/// word that holds its frame, so the first is 4.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

impl Slot {
    pub const FIRST: Self = Self(4);
    pub const SECOND: Self = Self(5);

    /// In a linked bucket this slot has no fingerprint, and holds the link in place of a frame.
    pub const LINK: Self = Self(15);
}

/// Eight bits of a hash, never zero, which marks an empty slot.
#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    byte: u8,
    repeated: Bytes,
}

impl Fingerprint {
    #[inline]
    pub fn of(hash: u64) -> Self {
        Self { byte: hash.to_be_bytes()[0].max(1), repeated: Bytes::fingerprint(hash) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub fingerprint: Fingerprint,
    pub frame: FrameId,
}

/// A copy of a bucket's version and fingerprints.
#[derive(Clone, Copy)]
pub(super) struct Header {
    version: u32,
    bytes: Bytes,
}

impl Header {
    #[inline]
    pub fn slots_with(self, fingerprint: Fingerprint) -> Slots {
        Slots(self.bytes.equal(fingerprint.repeated) & Slots::ALL)
    }

    /// Includes the link's slot, if there is a link.
    #[inline]
    pub fn empty_slots(self) -> Slots {
        Slots(self.bytes.equal(Bytes::repeat(0)) & Slots::ALL)
    }

    pub fn used_slots(self) -> Slots {
        Slots(self.empty_slots().0 ^ Slots::ALL)
    }

    #[inline]
    pub fn is_linked(self) -> bool {
        self.version & LINKED != 0
    }
}

/// A set of slots, a bit for each.
pub(super) struct Slots(u32);

impl Slots {
    const ALL: u32 = ((1 << SLOTS) - 1) << Slot::FIRST.0;
}

impl Iterator for Slots {
    type Item = Slot;

    #[inline]
    fn next(&mut self) -> Option<Slot> {
        let slot = (self.0 != 0).then(|| Slot(self.0.trailing_zeros() as usize))?;
        self.0 &= self.0 - 1;
        Some(slot)
    }
}

/// Sixteen words: the version, three of fingerprints, and twelve frames.
#[cfg_attr(not(all(test, dbparts_loom)), derive(zerocopy::FromZeros))]
#[cfg_attr(all(test, dbparts_loom), derive(Default))]
#[repr(C, align(64))]
pub(super) struct Bucket([AtomicU32; 16]);

#[cfg(not(all(test, dbparts_loom)))]
static_assertions::assert_eq_size!(Bucket, [u8; 64]);

#[cfg(not(all(test, dbparts_loom)))]
#[allow(unsafe_code)]
// SAFETY: it is an array of atomic integers.
unsafe impl pagecache::memory::Atomics for Bucket {}

#[cfg(all(test, dbparts_loom))]
impl crate::sync::Wipe for Bucket {
    fn wipe(&self) {
        self.0.iter().for_each(AtomicU32::wipe);
    }
}

impl Bucket {
    #[inline]
    fn version(&self) -> &AtomicU32 {
        &self.0[0]
    }

    #[inline]
    pub fn header(&self) -> Header {
        // Acquire pairs with the end of an edit: all that is read later is at least as new.
        let version = self.version().load(Acquire);
        Header { version, bytes: Bytes::load_tail(&self.0.as_chunks().0[0]) }
    }

    /// Whether no edit has overlapped the reads since `header` was taken.
    #[inline]
    pub fn is_unchanged(&self, header: Header) -> bool {
        // Pairs with the fence in `edit`: whoever read any of an edit's writes sees it begun.
        fence(Acquire);
        // Acquire: releasing a bucket's memory resets its version, so an old version can recur. A
        // reader who sees that must also see the shape that changed in between.
        self.version().load(Acquire) == header.version & !EDITING
    }

    /// Makes readers of this bucket and its chain retry. The caller has the bucket's lock.
    #[inline]
    pub fn edit(&self) -> Edit<'_> {
        update(self.version(), |version| {
            debug_assert!(version & EDITING == 0, "two edits of one bucket overlap");
            version | EDITING
        });
        fence(Release);
        Edit(self)
    }

    #[inline]
    pub fn frame(&self, slot: Slot) -> FrameId {
        FrameId::new(self.0[slot.0].load(Relaxed))
    }

    /// The word that holds a slot's fingerprint, and how far up in it.
    #[inline]
    fn fingerprint_at(&self, slot: Slot) -> (&AtomicU32, usize) {
        (&self.0[slot.0 / 4], slot.0 % 4 * 8)
    }

    pub fn entry(&self, slot: Slot) -> Entry {
        let (word, shift) = self.fingerprint_at(slot);
        let byte = (word.load(Relaxed) >> shift) as u8;
        let fingerprint = Fingerprint { byte, repeated: Bytes::repeat(byte) };
        Entry { fingerprint, frame: self.frame(slot) }
    }

    /// Fills an empty slot.
    #[inline]
    pub fn put(&self, slot: Slot, entry: Entry) {
        self.0[slot.0].store(entry.frame.get(), Relaxed);
        let (word, shift) = self.fingerprint_at(slot);
        update(word, |bytes| {
            debug_assert!((bytes >> shift) as u8 == 0, "the slot is in use");
            bytes | u32::from(entry.fingerprint.byte) << shift
        });
    }

    #[inline]
    pub fn clear(&self, slot: Slot) {
        let (word, shift) = self.fingerprint_at(slot);
        update(word, |bytes| bytes & !(0xff << shift));
    }

    pub fn take(&self, slot: Slot) -> Entry {
        let entry = self.entry(slot);
        self.clear(slot);
        entry
    }

    /// What the link's slot holds, whether or not the bucket is linked.
    #[inline]
    pub fn link(&self) -> u32 {
        self.frame(Slot::LINK).get()
    }

    /// Turns the empty [`Slot::LINK`] into a link.
    pub fn set_link(&self, link: u32) {
        self.0[Slot::LINK.0].store(link, Relaxed);
        update(self.version(), |version| version | LINKED);
    }

    pub fn unlink(&self) {
        update(self.version(), |version| version & !LINKED);
    }
}

/// Changes a word that has one writer at a time.
#[inline]
fn update(word: &AtomicU32, change: impl FnOnce(u32) -> u32) {
    word.store(change(word.load(Relaxed)), Relaxed);
}

/// A change to a bucket and its chain, which ends when this is dropped.
pub(super) struct Edit<'a>(&'a Bucket);

impl Deref for Edit<'_> {
    type Target = Bucket;

    #[inline]
    fn deref(&self) -> &Bucket {
        self.0
    }
}

impl Drop for Edit<'_> {
    #[inline]
    fn drop(&mut self) {
        let version = self.0.version();
        version.store(version.load(Relaxed).wrapping_add(EDITING), Release);
    }
}
