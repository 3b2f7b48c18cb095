//! The measuring points that the benchmarks read. Without the `reference` feature they are empty.

#[cfg(feature = "reference")]
pub(crate) use crate::reference::Instruments;

/// Why a thread wants a page that the whole index shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To publish a change of the entry count.
    #[cfg(feature = "reference")]
    Count,
    /// To allocate a page.
    Allocate,
    /// To free a page.
    Free,
    /// To publish a split or a merge, or to shrink the file.
    Reshape,
}

#[cfg(not(feature = "reference"))]
#[derive(Debug, Default)]
pub(crate) struct Instruments {}

#[cfg(not(feature = "reference"))]
impl Instruments {
    pub fn latching<T>(&self, _: pagecache::PageNo, _: Purpose, latch: impl FnOnce() -> T) -> T {
        latch()
    }

    pub fn splitting<T>(&self, split: impl FnOnce() -> T) -> T {
        split()
    }
}
