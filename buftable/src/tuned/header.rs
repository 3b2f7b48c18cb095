//! A bucket's header: twelve fingerprints, and a version that is also the bucket's lock.
//!
//! The version is a sequence lock. All other words, and the slots, are accessed as relaxed, because
//! a reader uses what it has read only if [`Header::is_unchanged`] then returns true.
//! A header is never given back or reset, so an old version does not recur.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::atomic::{AtomicU32, fence};
use crate::wide::{Bytes, store_byte, word_equals};

pub(super) const SLOTS: usize = 12;

// The flags of a version. The count above them carries over from `EDITING` as an edit ends.
const LINKED: u32 = 1;
const LOCKED: u32 = 2;
const EDITING: u32 = 4;

/// The version comes before the fingerprints.
const VERSION_BYTES: usize = 4;

/// A place for an entry in a bucket.
#[derive(Clone, Copy)]
pub(super) struct Slot(pub usize);

impl Slot {
    /// In a linked bucket this slot has no fingerprint, and holds the link in place of a frame.
    pub const LINK: Self = Self(SLOTS - 1);

    /// Where in the header its fingerprint is.
    #[inline]
    fn byte(self) -> usize {
        VERSION_BYTES + self.0
    }
}

/// A set of slots, a bit for each.
pub(super) struct Slots(u32);

impl Slots {
    const ALL: u32 = (1 << SLOTS) - 1;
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

/// A header as it was read.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    version: u32,
    bytes: Bytes,
}

impl Seen {
    #[inline]
    pub fn slots_with(self, fingerprint: Fingerprint) -> Slots {
        Slots(self.bytes.equal(fingerprint.repeated) >> VERSION_BYTES)
    }

    /// Includes the link's slot, if there is a link.
    #[inline]
    pub fn empty_slots(self) -> Slots {
        Slots(self.bytes.equal(Bytes::repeat(0)) >> VERSION_BYTES)
    }

    pub fn used_slots(self) -> Slots {
        Slots(self.empty_slots().0 ^ Slots::ALL)
    }

    #[inline]
    pub fn is_linked(self) -> bool {
        self.version & LINKED != 0
    }
}

/// Four words: the version, and three of fingerprints.
#[cfg_attr(not(all(test, dbparts_loom)), derive(zerocopy::FromZeros))]
#[cfg_attr(all(test, dbparts_loom), derive(Default))]
#[repr(C, align(16))]
pub(super) struct Header([AtomicU32; 4]);

impl Header {
    #[inline]
    fn version(&self) -> &AtomicU32 {
        &self.0[0]
    }

    #[inline]
    pub fn read(&self) -> Seen {
        // Acquire pairs with the end of an edit: all that is read later is at least as new.
        let version = self.version().load(Acquire);
        Seen { version, bytes: Bytes::load_tail(&self.0) }
    }

    /// Whether no edit has overlapped the reads since `seen` was taken.
    pub fn is_unchanged(&self, seen: Seen) -> bool {
        // Pairs with the fence that begins an edit: whoever read any of its writes sees it begun.
        fence(Acquire);
        self.version().load(Relaxed) & !LOCKED == seen.version & !(LOCKED | EDITING)
    }

    /// Like [`Header::is_unchanged`] in fewer instructions, but a mere lock can make it `false`.
    #[inline]
    pub fn is_untouched(&self, seen: Seen) -> bool {
        // As in `is_unchanged`.
        fence(Acquire);
        seen.version & EDITING == 0 && word_equals(self.version(), seen.version)
    }

    /// Locks the bucket and begins an edit, unless it is locked or has changed since `seen`. That
    /// vouches for what was read meanwhile.
    #[inline]
    pub fn try_edit(&self, seen: Seen) -> Option<QuickEdit<'_>> {
        let (free, editing) = (seen.version & !LOCKED, seen.version | LOCKED | EDITING);
        // Acquire pairs with the last holder's release.
        self.version().compare_exchange(free, editing, Acquire, Relaxed).ok()?;
        fence(Release);
        Some(QuickEdit { header: self, next: free.wrapping_add(2 * EDITING) })
    }

    pub fn try_lock(&self) -> Option<Lock<'_>> {
        // Acquire pairs with the last holder's release.
        let lock = |version| (version & LOCKED == 0).then_some(version | LOCKED);
        self.version().fetch_update(Acquire, Relaxed, lock).ok().map(|_| Lock(self))
    }

    pub fn fingerprint(&self, slot: Slot) -> Fingerprint {
        let byte = self.0[slot.byte() / 4].load(Relaxed).to_le_bytes()[slot.byte() % 4];
        Fingerprint { byte, repeated: Bytes::repeat(byte) }
    }

    #[inline]
    pub fn fill(&self, slot: Slot, fingerprint: Fingerprint) {
        debug_assert!(self.fingerprint(slot).byte == 0, "the slot is in use");
        store_byte(&self.0, slot.byte(), fingerprint.byte);
    }

    #[inline]
    pub fn clear(&self, slot: Slot) {
        store_byte(&self.0, slot.byte(), 0);
    }

    pub fn set_linked(&self, is_linked: bool) {
        let version = self.version().load(Relaxed) & !LINKED;
        self.version().store(if is_linked { version | LINKED } else { version }, Relaxed);
    }
}

/// The right to change a bucket and its chain. It holds up no reader.
#[must_use]
pub(super) struct Lock<'a>(&'a Header);

impl Lock<'_> {
    /// Makes readers of the bucket and its chain retry.
    pub fn edit(&self) -> Edit<'_> {
        let version = self.0.version().load(Relaxed);
        debug_assert!(version & EDITING == 0, "two edits of one bucket overlap");
        self.0.version().store(version | EDITING, Relaxed);
        fence(Release);
        Edit(self.0)
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let version = self.0.version();
        version.store(version.load(Relaxed) & !LOCKED, Release);
    }
}

/// A change under a [`Lock`], which ends when this is dropped.
#[must_use]
pub(super) struct Edit<'a>(&'a Header);

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        let version = self.0.version();
        version.store(version.load(Relaxed).wrapping_add(EDITING), Release);
    }
}

/// A [`Lock`] and an [`Edit`] in one, for a change that leaves the bucket's link as it is.
#[must_use]
pub(super) struct QuickEdit<'a> {
    header: &'a Header,
    next: u32,
}

impl Drop for QuickEdit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.header.version().store(self.next, Release);
    }
}
