//! Copying a ring's complete bytes into a mapped file, without freeing them.

use std::io;
use std::ops::Range;

use pagecache::fs::Mapping;
use zerocopy::IntoBytes;

use super::Ring;
use crate::log::format::{MIRROR_BYTES_MAX, Mark};
use crate::sync::atomic::Ordering;

/// What came of [`Ring::reflect`].
pub(in crate::log) enum Reflection {
    /// Everything before this position is drained or mirrored.
    Reached(u64),
    /// Another thread has the mirror.
    Busy,
    /// The copy would overwrite bytes that are not drained yet.
    Full,
    Absent,
}

impl Ring {
    /// Twice what the ring gathers before it asks to be drained, up to a limit.
    pub(in crate::log) fn mirror_bytes(&self) -> usize {
        (self.bytes.len() / 4).min(MIRROR_BYTES_MAX)
    }

    #[inline]
    pub(in crate::log) fn mirrored(&self) -> u64 {
        self.mirror.end.load(Ordering::Acquire)
    }

    /// There is no mapping, so nobody else stores the position.
    pub(in crate::log) fn forget_mirrored_after(&self, end: u64) {
        self.mirror.end.store(self.mirrored().min(end), Ordering::Release);
    }

    pub(in crate::log) fn has_mirror(&self) -> bool {
        self.mirror.mapping.lock().is_some()
    }

    /// `mapping` has [`Ring::mirror_bytes`], and then a mark. It must hold all that is mirrored and
    /// not yet drained.
    pub(in crate::log) fn set_mirror(&self, mapping: Option<Box<dyn Mapping>>) {
        let _unmapped_outside_the_lock =
            std::mem::replace(&mut *self.mirror.mapping.lock(), mapping);
    }

    /// Copies the complete bytes that the mirror lacks, and then the `mark` of their end. That is
    /// asked for first, and may refuse.
    #[inline]
    pub(in crate::log) fn reflect<E>(
        &self,
        waits: bool,
        mark: impl FnOnce(u64) -> Result<Mark, E>,
        failed: impl FnOnce(io::Error) -> E,
    ) -> Result<Reflection, E> {
        let lock = &self.mirror.mapping;
        let Some(mut mapping) = (if waits { Some(lock.lock()) } else { lock.try_lock() }) else {
            return Ok(Reflection::Busy);
        };
        let Some(mapping) = &mut *mapping else { return Ok(Reflection::Absent) };
        let (drained, bytes) = (self.drained(), self.mirror_bytes());
        let position = self.mirrored().max(drained);
        let end = self.lanes.lowest_bound(self.end()).max(position);
        if end - drained > bytes as u64 {
            return Ok(Reflection::Full);
        } else if end > position {
            let mark = mark(end)?;
            // SAFETY: the bytes are complete and not drained, and the lock keeps them so.
            unsafe { self.copy_to(&mut **mapping, position..end, mark) }.map_err(failed)?;
        }
        self.mirror.end.store(end, Ordering::Release);
        Ok(Reflection::Reached(end))
    }

    /// # Safety
    ///
    /// As for [`Ring::read`].
    #[inline]
    unsafe fn copy_to(
        &self,
        mapping: &mut dyn Mapping,
        positions: Range<u64>,
        mark: Mark,
    ) -> io::Result<()> {
        let (Range { start: mut position, end }, bytes) = (positions, self.mirror_bytes());
        while position < end {
            // The ring's length is a multiple of the mirror's, so no piece wraps in the ring.
            let offset = position as usize & (bytes - 1);
            let len = ((end - position) as usize).min(bytes - offset);
            // SAFETY: the caller vouches for all of `positions`.
            let [piece, _] = unsafe { self.read(position..position + len as u64) };
            mapping.write(piece, offset)?;
            position += len as u64;
        }
        mapping.write(mark.as_bytes(), bytes)
    }
}
