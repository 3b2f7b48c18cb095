//! How a directory's memory is allocated, prefetched and divided into tasks.

use pagecache::memory::Region;
use zerocopy::FromZeros;

use crate::{Error, Result};

/// How many rows ahead memory is prefetched. A row takes about 2 ns, and a miss under load 250.
pub const AHEAD: usize = 128;

/// The cells of one slice, which is the unit of work on a whole directory.
pub const SLICE_CELLS: usize = 1 << 17;

pub fn zeroed<T: FromZeros>(len: usize) -> Result<Region<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    Region::zeroed_brief(len).map_err(|_| Error::Resources { bytes })
}
