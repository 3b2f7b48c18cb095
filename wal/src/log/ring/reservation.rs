//! The appender's side of the ring: reserving a range of positions and filling it.
#![allow(unsafe_code)]

use std::ops::Range;

use pagecache::memory::prefetch;

use super::lanes::Lane;
use super::{Drain, Ring};

const PREFETCH_BYTES: u64 = 512;

impl Ring {
    /// Reserves `bytes` positions, unless `admit` says no. It is asked while a lane is held, so
    /// [`Ring::quiesce`] waits for every appender that it let in.
    #[inline(always)]
    pub(in crate::log) fn reserve(
        &self,
        bytes: u64,
        admit: impl FnOnce() -> bool,
    ) -> Option<Reservation<'_>> {
        let lane = self.lanes.take();
        if !admit() {
            lane.release(0);
            return None;
        }
        let start = self.head.reserve(bytes);
        // The flusher's core has had these lines since the last lap.
        prefetch(self.bytes.as_ptr().wrapping_add(self.index(start + PREFETCH_BYTES)));
        Some(Reservation { ring: self, lane, start, next: start, end: start + bytes })
    }
}

/// A range of positions that its holder fills. Dropping it lets the log be written past it.
pub(in crate::log) struct Reservation<'a> {
    ring: &'a Ring,
    lane: &'a Lane,
    start: u64,
    next: u64,
    end: u64,
}

impl Reservation<'_> {
    #[inline]
    pub(in crate::log) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Whether the ring has been drained far enough for [`Reservation::put`].
    #[inline]
    pub(in crate::log) fn has_room(&self) -> bool {
        self.end <= self.ring.drained() + self.ring.capacity()
    }

    /// Lets everything before this reservation be drained while its holder waits.
    pub(in crate::log) fn show_start(&self) {
        self.lane.raise(self.start);
    }

    /// Copies the next bytes of the reservation into the ring: `head`, and then `rest`.
    #[inline]
    pub(in crate::log) fn put(&mut self, head: &[u8], rest: &[u8]) {
        let (ring, len) = (self.ring, head.len() + rest.len());
        assert!(len as u64 <= self.end - self.next && self.has_room());
        #[cfg(all(test, dbparts_loom))]
        ring.shadow.write(self.next..self.next + len as u64);
        let copy = |bytes: &[u8], index| {
            // SAFETY: the callers below stay inside the ring and inside this reservation. Its last
            // lap has been drained, and the held lane keeps the drain away from this one.
            unsafe { ring.at(index).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
        };
        let index = ring.index(self.next);
        if index + len <= ring.bytes.len() {
            copy(head, index);
            copy(rest, index + head.len());
        } else {
            std::hint::cold_path();
            for (bytes, position) in [(head, self.next), (rest, self.next + head.len() as u64)] {
                let [first, second] = ring.pieces(position, bytes.len());
                copy(&bytes[..first.len()], first.start);
                copy(&bytes[first.len()..], second.start);
            }
        }
        self.next += len as u64;
    }

    /// Notes that the holder has written the reservation itself, without using the ring.
    pub(in crate::log) fn bypass(&mut self, drain: &mut Drain) {
        assert_eq!(self.ring.drained(), self.start, "earlier records are still in the ring");
        self.next = self.end;
        self.ring.set_drained(drain, self.end);
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.lane.release(self.end);
    }
}
