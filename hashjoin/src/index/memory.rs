//! How a directory's memory is allocated, prefetched and divided into tasks.

use pagecache::memory::Region;
use zerocopy::FromZeros;

use crate::{Error, Result};

/// How many rows ahead memory is prefetched. A row takes about 2 ns, and a miss under load 250.
pub const AHEAD: usize = 128;

/// The cells of one slice, which is the unit of work on a whole directory.
pub const SLICE_CELLS: usize = 1 << 17;

pub fn zeroed<T: FromZeros>(len: usize) -> Result<Region<T>> {
    const PAGE_BYTES: usize = 4 << 10;
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let bytes = len.saturating_mul(size_of::<T>());
    let mut region = Region::<T>::zeroed(len).map_err(|_| Error::Resources { bytes })?;
    // A page that is read before it is written faults twice, so write to the small ones now.
    let in_small_pages = &mut region[(bytes - bytes % HUGE_PAGE_BYTES) / size_of::<T>()..];
    in_small_pages.iter_mut().step_by(PAGE_BYTES / size_of::<T>()).for_each(T::zero);
    Ok(region)
}
