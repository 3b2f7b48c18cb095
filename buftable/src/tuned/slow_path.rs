//! The general case of each call, which follows overflow chains and copes with a resize.

use pagecache::FrameId;

use super::arrays::Tuned;
use super::bucket::{Bucket, Entry, Fingerprint, Header};
use crate::{InsertError, Key};

impl<K: Key> Tuned<K> {
    #[cold]
    #[inline(never)]
    pub(super) fn lookup_slow(&self, key: &K, hash: u64) -> Option<FrameId> {
        let shape = self.shape();
        let home = &self.buckets[shape.home(hash)];
        let header = home.header();
        let found = self.search(home, header, key, hash);
        // The shape is read again last, as a resize may have ended before the header was read.
        if home.is_unchanged(header) && shape.kept_home(self.shape(), hash) {
            return found;
        }
        let _lock = self.lock(hash as usize);
        let home = self.home(hash);
        self.search(home, home.header(), key, hash)
    }

    fn search(&self, home: &Bucket, header: Header, key: &K, hash: u64) -> Option<FrameId> {
        let fingerprint = Fingerprint::of(hash);
        self.overflow.find(home, header, fingerprint, |frame| self.frames.holds(frame, key))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn insert_slow(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        let home = self.home(hash);
        if let Some(holder) = self.search(home, home.header(), key, hash) {
            return Ok(Some(holder));
        }
        self.frames.claim(frame)?;
        let edit = home.edit();
        self.frames.set_key(frame, key);
        self.overflow.push(&edit, Entry { fingerprint: Fingerprint::of(hash), frame });
        Ok(None)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn unlink_slow(&self, hash: u64, frame: FrameId) -> bool {
        self.overflow.remove(self.home(hash), Entry { fingerprint: Fingerprint::of(hash), frame })
    }
}
