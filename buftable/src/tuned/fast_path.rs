//! The usual case of each call, in as few instructions as will do: no sweep, no overflow and no
//! second key with the same fingerprint. On anything else each returns `None` and changes nothing.

use pagecache::FrameId;

use super::arrays::Tuned;
use super::bucket::{Bucket, Entry};
use super::header::{Fingerprint, QuickEdit, Seen};
use super::shape::{Place, Shape};
use crate::Key;
use crate::wide::long_equals;

/// The likely bucket of a hash, and how it was found.
pub(super) struct Visit<'a, K> {
    shape: Shape,
    pub bucket: Bucket<'a, K>,
    pub seen: Seen,
}

impl<K: Key> Tuned<K> {
    #[inline]
    pub(super) fn visit(&self, hash: u64) -> Visit<'_, K> {
        let shape = self.shape();
        let bucket = self.buckets.at(shape.likely_home(Place::of(hash)));
        Visit { shape, bucket, seen: bucket.header.read() }
    }

    /// Whether no sweep began before the header was read. A later one changes the version before it
    /// moves a key.
    #[inline]
    fn was_home(&self, visit: &Visit<'_, K>) -> bool {
        // The header's Acquire keeps this after it.
        visit.shape.is_at_rest() && long_equals(&self.shape, visit.shape.0)
    }

    /// Whether the hash's keys were in the bucket's own slots, and nowhere else.
    #[inline]
    fn saw_all(&self, visit: &Visit<'_, K>) -> bool {
        !visit.seen.is_linked() && self.was_home(visit)
    }

    #[inline]
    pub(super) fn lookup_fast(&self, key: &K, hash: u64) -> Option<Option<FrameId>> {
        let visit @ Visit { bucket, seen, .. } = self.visit(hash);
        let Some(slot) = seen.slots_with(Fingerprint::of(hash)).next() else {
            return (self.saw_all(&visit) && bucket.header.is_untouched(seen)).then_some(None);
        };
        // Behind that branch, it runs early only where the processor expects a hit.
        bucket.prefetch_front();
        // A matching key is the answer even in a sweep, when this may not be its bucket.
        let frame = bucket.frame(slot);
        (bucket.holds(slot, key) && bucket.header.is_untouched(seen)).then_some(Some(frame))
    }

    /// If only one slot can hold the key, its frame is the hint.
    #[inline]
    pub(super) fn hint_fast(&self, hash: u64) -> Option<Option<FrameId>> {
        let visit @ Visit { bucket, seen, .. } = self.visit(hash);
        let mut slots = seen.slots_with(Fingerprint::of(hash));
        let is_sure = || self.saw_all(&visit) && bucket.header.is_untouched(seen);
        let Some(slot) = slots.next() else { return is_sure().then_some(None) };
        bucket.prefetch_front();
        let frame = bucket.frame(slot);
        (slots.next().is_none() && is_sure()).then_some(Some(frame))
    }

    #[inline(always)]
    pub(super) fn insert_fast(&self, key: &K, hash: u64, frame: FrameId) -> Option<()> {
        let visit @ Visit { bucket, seen, .. } = self.visit(hash);
        bucket.prefetch_front();
        let fingerprint = Fingerprint::of(hash);
        seen.slots_with(fingerprint).next().is_none().then_some(())?;
        let slot = seen.empty_slots().next()?;
        let _edit = self.try_edit(&visit)?;
        self.claims.claim(frame).ok()?;
        bucket.put(slot, &Entry { fingerprint, key: *key, frame });
        Some(())
    }

    #[inline(always)]
    pub(super) fn remove_fast(&self, key: &K, hash: u64, frame: FrameId) -> Option<()> {
        let visit @ Visit { bucket, seen, .. } = self.visit(hash);
        bucket.prefetch_front();
        let slot = seen.slots_with(Fingerprint::of(hash)).next()?;
        (bucket.frame(slot) == frame && bucket.holds(slot, key)).then_some(())?;
        let _edit = self.try_edit(&visit)?;
        bucket.header.clear(slot);
        self.claims.unclaim(frame);
        Some(())
    }

    #[inline]
    fn try_edit<'a>(&self, visit: &Visit<'a, K>) -> Option<QuickEdit<'a>> {
        (self.saw_all(visit) && self.queues.may_skip()).then_some(())?;
        visit.bucket.header.try_edit(visit.seen)
    }
}
