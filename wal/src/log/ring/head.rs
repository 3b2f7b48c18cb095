//! The end of the last reservation: the seam between the arms.

#[cfg(feature = "reference")]
use crate::reference::SpinHead;
use crate::sync::atomic::{AtomicU64, Ordering};

pub(super) enum Head {
    Atomic(AtomicU64),
    #[cfg(feature = "reference")]
    Spin(SpinHead),
}

impl Head {
    pub(super) fn end(&self) -> u64 {
        match self {
            // Acquire shows the lane of every reservation up to here as taken, or as released.
            Self::Atomic(end) => end.load(Ordering::Acquire),
            #[cfg(feature = "reference")]
            Self::Spin(head) => head.end(),
        }
    }

    /// Returns the start of `bytes` new positions. The caller holds a lane.
    #[inline]
    pub(super) fn reserve(&self, bytes: u64) -> u64 {
        match self {
            // Release publishes the taken lane to whoever reads an end past this reservation.
            Self::Atomic(end) => end.fetch_add(bytes, Ordering::Release),
            #[cfg(feature = "reference")]
            Self::Spin(head) => head.reserve(bytes),
        }
    }

    pub(super) fn reset(&self, position: u64) {
        match self {
            // Release, like every change of the head.
            Self::Atomic(end) => end.store(position, Ordering::Release),
            #[cfg(feature = "reference")]
            Self::Spin(head) => head.reset(position),
        }
    }
}
