//! The usual case of each call, in as few instructions as will do: no resize, no overflow and no
//! second key with the same fingerprint. On anything else each returns `None` and changes nothing.

use pagecache::FrameId;

use super::arrays::Tuned;
use super::bucket::{Bucket, Entry, Fingerprint, Header};
use super::shape::Shape;
use crate::Key;

impl<K: Key> Tuned<K> {
    #[inline]
    pub(super) fn lookup_fast(&self, key: &K, hash: u64) -> Option<Option<FrameId>> {
        let shape = self.shape();
        let home = self.buckets.get(shape.likely_home(hash))?;
        let header = home.header();
        let is_unchanged = || home.is_unchanged(header) && shape == self.shape();
        match header.slots_with(Fingerprint::of(hash)).next() {
            // A matching key is the answer even in a resize, when this may not be its bucket.
            Some(slot) => {
                let frame = home.frame(slot);
                (self.frames.holds(frame, key) && is_unchanged()).then_some(Some(frame))
            }
            None => {
                (shape.is_power_of_two() && !header.is_linked() && is_unchanged()).then_some(None)
            }
        }
    }

    /// If only one frame can hold the key, that is the hint.
    #[inline]
    pub(super) fn hint_fast(&self, hash: u64) -> Option<Option<FrameId>> {
        let shape = self.shape();
        let (home, header) = self.unchained_home(shape, hash)?;
        let mut slots = header.slots_with(Fingerprint::of(hash));
        let frame = slots.next().map(|slot| home.frame(slot));
        let is_unchanged = || home.is_unchanged(header) && shape == self.shape();
        (slots.next().is_none() && is_unchanged()).then_some(frame)
    }

    /// The bucket of `hash`, if no resize is under way and the bucket has no chain.
    #[inline]
    fn unchained_home(&self, shape: Shape, hash: u64) -> Option<(&Bucket, Header)> {
        let home = self.buckets.get(shape.likely_home(hash)).filter(|_| shape.is_power_of_two())?;
        Some((home, home.header())).filter(|(_, header)| !header.is_linked())
    }

    #[inline]
    pub(super) fn insert_fast(&self, key: &K, hash: u64, frame: FrameId) -> Option<()> {
        let (home, header) = self.unchained_home(self.shape(), hash)?;
        let fingerprint = Fingerprint::of(hash);
        if header.slots_with(fingerprint).next().is_some() {
            return None;
        }
        let slot = header.empty_slots().next()?;
        self.frames.claim(frame).ok()?;
        let edit = home.edit();
        self.frames.set_key(frame, key);
        edit.put(slot, Entry { fingerprint, frame });
        Some(())
    }

    #[inline]
    pub(super) fn unlink_fast(&self, hash: u64, frame: FrameId) -> Option<()> {
        let (home, header) = self.unchained_home(self.shape(), hash)?;
        let slot = header.slots_with(Fingerprint::of(hash)).next()?;
        (home.frame(slot) == frame).then(|| home.edit().clear(slot))
    }
}
