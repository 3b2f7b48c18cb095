//! The ring in which appenders assemble records side by side, and from which they are written.
//!
//! Three positions divide it: `drained <= complete <= end`. Bytes from `drained` to `complete` are
//! read by the one holder of the [`Drain`], and copied to the mirror. Bytes from `complete` to `end`
//! belong to reservations, and a reservation is filled only once it ends within one ring of `drained`.
#![allow(unsafe_code)]

mod lanes;
mod mirror;
#[cfg(all(test, dbparts_loom))]
mod shadow;

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU8;

use crossbeam::utils::CachePadded;
use pagecache::fs::Mapping;
use pagecache::memory::{Region, prefetch_to_write};

use self::lanes::{Lane, Lanes, WhenTaken};
pub(super) use self::mirror::Reflection;
#[cfg(feature = "reference")]
use crate::reference::{INSERTION_LOCKS, SpinHead};
use crate::sync::FairMutex;
use crate::sync::atomic::{AtomicU64, Ordering};

const PREFETCH_BYTES: u64 = 1024;
const LINE_BYTES: u64 = 64;

pub(super) struct Ring {
    head: CachePadded<Head>,
    drained: CachePadded<AtomicU64>,
    lanes: Lanes,
    mirror: CachePadded<Mirror>,
    /// A power of two in length. Atomics only because they may change behind a shared reference.
    bytes: Region<AtomicU8>,
    /// Lets loom check the accesses to `bytes`.
    #[cfg(all(test, dbparts_loom))]
    shadow: shadow::Shadow,
}

struct Mirror {
    /// Also held to move `drained`, so that the bytes that are being copied stay in the ring.
    mapping: FairMutex<Option<Box<dyn Mapping>>>,
    /// Stored with Release and loaded with Acquire, so that whoever sees a position
    /// comes after its copy.
    end: AtomicU64,
}

/// The right to take bytes out of a ring. Each ring has exactly one.
pub(super) struct Drain(());

impl Ring {
    pub(super) fn new(capacity: usize, end: u64) -> io::Result<(Self, Drain)> {
        assert!(capacity.is_power_of_two());
        let ring = Self {
            head: CachePadded::new(Head::Atomic(end.into())),
            drained: CachePadded::new(end.into()),
            lanes: Lanes::for_this_machine(),
            mirror: CachePadded::new(Mirror { mapping: FairMutex::new(None), end: end.into() }),
            bytes: Region::zeroed_sparse(capacity)?,
            #[cfg(all(test, dbparts_loom))]
            shadow: shadow::Shadow::new(capacity),
        };
        Ok((ring, Drain(())))
    }

    #[cfg(feature = "reference")]
    pub(super) fn into_baseline(mut self) -> Self {
        *self.head = Head::Spin(SpinHead::new(self.end()));
        self.lanes = Lanes::new(INSERTION_LOCKS, WhenTaken::Wait);
        self
    }

    #[cfg(feature = "reference")]
    pub(super) fn for_cores(self, cores: usize) -> Self {
        Self { lanes: Lanes::for_cores(cores), ..self }
    }

    pub(super) fn capacity(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Whether appenders write before the ring is full, which PostgreSQL's do not.
    pub(super) fn drains_early(&self) -> bool {
        self.lanes.when_taken == WhenTaken::TryOthers
    }

    /// The end of the last reservation.
    pub(super) fn end(&self) -> u64 {
        self.head.end()
    }

    #[inline]
    pub(super) fn drained(&self) -> u64 {
        // Acquire pairs with `set_drained`: the bytes before it are no longer being read.
        self.drained.load(Ordering::Acquire)
    }

    /// Reserves `bytes` positions, unless `admit` says no. It is asked while a lane is held, so
    /// [`Ring::quiesce`] waits for every appender that it let in.
    #[inline(always)]
    pub(super) fn reserve(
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
        for line in 0..bytes.min(PREFETCH_BYTES).div_ceil(LINE_BYTES) {
            prefetch_to_write(self.at(self.index(start + PREFETCH_BYTES + line * LINE_BYTES)));
        }
        Some(Reservation { ring: self, lane, start, next: start, end: start + bytes })
    }

    /// Waits for the reservations before `target`, which must not exceed an [`Ring::end`] that
    /// the caller has seen.
    pub(super) fn wait_complete(&self, target: u64) {
        self.lanes.wait_past(target);
    }

    /// Passes the complete bytes, if any, to `write` in up to two parts, and then frees them.
    pub(super) fn drain<E>(
        &self,
        drain: &mut Drain,
        write: impl FnOnce([&[u8]; 2]) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.drained();
        let end = self.lanes.lowest_bound(self.end());
        if end <= start {
            return Ok(());
        }
        // Only a reservation that was abandoned, which poisons the log, can reach further.
        let end = end.min(start + self.capacity());
        // SAFETY: every reservation before `end` has released its lane, and only the caller drains.
        write(unsafe { self.read(start..end) })?;
        self.set_drained(drain, end);
        Ok(())
    }

    /// The bytes at `positions`; the second part is empty unless they wrap.
    ///
    /// # Safety
    ///
    /// They are complete, lie within one ring of `drained`, and are not drained while they are
    /// borrowed. Later reservations then stay off them.
    #[inline]
    unsafe fn read(&self, positions: Range<u64>) -> [&[u8]; 2] {
        #[cfg(all(test, dbparts_loom))]
        self.shadow.read(positions.clone());
        self.pieces(positions.start, (positions.end - positions.start) as usize).map(|piece| {
            // SAFETY: the piece lies inside the ring, and the caller vouches that nobody writes it.
            unsafe { std::slice::from_raw_parts(self.at(piece.start), piece.len()) }
        })
    }

    /// Waits for the appenders that are under way. The caller has made `admit` refuse new ones.
    pub(super) fn quiesce(&self) {
        self.lanes.wait_for_holders();
    }

    /// Moves a drained ring back to `end`. It must stay quiesced throughout.
    pub(super) fn rewind(&self, drain: &mut Drain, end: u64) {
        assert_eq!(self.drained(), self.end(), "the ring is in use");
        self.head.reset(end);
        self.set_drained(drain, end);
    }

    /// Gives back the memory of a drained ring. No appender may begin meanwhile.
    pub(super) fn release_memory(&self) {
        assert_eq!(self.drained(), self.end(), "the ring is in use");
        self.bytes.release(0..self.bytes.len());
    }

    fn set_drained(&self, _: &mut Drain, position: u64) {
        let _no_copy = self.mirror.mapping.lock();
        // Release pairs with `drained`.
        self.drained.store(position, Ordering::Release);
    }

    fn index(&self, position: u64) -> usize {
        position as usize & (self.bytes.len() - 1)
    }

    fn at(&self, index: usize) -> *mut u8 {
        self.bytes.as_ptr().wrapping_add(index).cast::<u8>().cast_mut()
    }

    /// Where `len` bytes from `position` lie; the second piece is empty unless they wrap.
    #[inline]
    fn pieces(&self, position: u64, len: usize) -> [Range<usize>; 2] {
        let index = self.index(position);
        let first = len.min(self.bytes.len() - index);
        [index..index + first, 0..len - first]
    }
}

/// A range of positions that its holder fills. Dropping it lets the log be written past it.
pub(super) struct Reservation<'a> {
    ring: &'a Ring,
    lane: &'a Lane,
    start: u64,
    next: u64,
    end: u64,
}

impl Reservation<'_> {
    pub(super) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Whether the ring has been drained far enough for [`Reservation::put`].
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.end <= self.ring.drained() + self.ring.capacity()
    }

    /// Lets everything before this reservation be drained while its holder waits.
    pub(super) fn show_start(&self) {
        self.lane.raise(self.start);
    }

    /// Copies the next bytes of the reservation into the ring: `head`, and then `rest`.
    #[inline]
    pub(super) fn put(&mut self, head: &[u8], rest: &[u8]) {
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
    pub(super) fn bypass(&mut self, drain: &mut Drain) {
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

/// The end of the last reservation: the seam between the arms.
enum Head {
    Atomic(AtomicU64),
    #[cfg(feature = "reference")]
    Spin(SpinHead),
}

impl Head {
    fn end(&self) -> u64 {
        match self {
            // Acquire shows the lane of every reservation up to here as taken, or as released.
            Self::Atomic(end) => end.load(Ordering::Acquire),
            #[cfg(feature = "reference")]
            Self::Spin(head) => head.end(),
        }
    }

    /// Returns the start of `bytes` new positions. The caller holds a lane.
    #[inline]
    fn reserve(&self, bytes: u64) -> u64 {
        match self {
            // Release publishes the taken lane to whoever reads an end past this reservation.
            Self::Atomic(end) => end.fetch_add(bytes, Ordering::Release),
            #[cfg(feature = "reference")]
            Self::Spin(head) => head.reserve(bytes),
        }
    }

    fn reset(&self, position: u64) {
        match self {
            // Release, like every change of the head.
            Self::Atomic(end) => end.store(position, Ordering::Release),
            #[cfg(feature = "reference")]
            Self::Spin(head) => head.reset(position),
        }
    }
}
