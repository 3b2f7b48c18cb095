//! Building a table.

use pagecache::TableSize;

use crate::any_table::AnyTable;
#[cfg(feature = "reference")]
use crate::reference::{Arm, Partitioned};
use crate::tuned::Tuned;
use crate::{BufTable, Key, KeyHasher, RandomHasher, SizeError, handle};

/// Builds a [`BufTable`].
///
/// ```
/// use buftable::{SizeError, TableOptions};
///
/// let table = TableOptions::new(1024).frames_max(4096).build::<u64>()?;
/// table.resize(4096)?;
/// assert_eq!(table.frames(), 4096);
/// assert!(matches!(table.resize(4097), Err(SizeError::TooLarge { .. })));
/// # Ok::<(), SizeError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TableOptions<H = RandomHasher> {
    size: TableSize,
    hasher: H,
    #[cfg(feature = "reference")]
    arm: Option<Arm>,
}

impl TableOptions {
    /// The most frames that any table can have: just under 16 TiB of 8 KiB pages.
    pub const FRAMES_MAX: usize = handle::FRAMES_MAX;

    /// Options for a table of the frames `0..frames`, which can shrink but not grow past that.
    pub fn new(frames: usize) -> Self {
        TableSize::new(frames, frames).into()
    }
}

impl From<TableSize> for TableOptions {
    fn from(size: TableSize) -> Self {
        Self {
            size,
            hasher: RandomHasher::default(),
            #[cfg(feature = "reference")]
            arm: None,
        }
    }
}

impl<H> TableOptions<H> {
    /// Lets the table grow to `frames_max`. Until it does, that costs only addresses, and up to
    /// 6 MiB where the system rounds to huge pages. A maximum below the first size counts as that size.
    pub fn frames_max(self, frames_max: usize) -> Self {
        Self { size: TableSize::new(self.size.frames(), frames_max), ..self }
    }

    /// Replaces the hash function.
    pub fn hasher<G>(self, hasher: G) -> TableOptions<G> {
        TableOptions {
            size: self.size,
            hasher,
            #[cfg(feature = "reference")]
            arm: self.arm,
        }
    }

    /// Builds one of the reference tables in place of the tuned one.
    #[cfg(feature = "reference")]
    pub fn reference(self, arm: Arm) -> Self {
        Self { arm: Some(arm), ..self }
    }

    /// Builds an empty table.
    ///
    /// # Errors
    ///
    /// [`SizeError::TooLarge`] if the maximum is past [`TableOptions::FRAMES_MAX`], and
    /// [`SizeError::Resources`] if its addresses cannot be reserved.
    pub fn build<K: Key>(self) -> Result<BufTable<K, H>, SizeError>
    where
        H: KeyHasher<K>,
    {
        BufTable::build(self.size, self.hasher, |size| {
            #[cfg(feature = "reference")]
            match self.arm {
                Some(Arm::Baseline) => return Partitioned::new(size).map(AnyTable::Baseline),
                Some(Arm::Patched) => return Partitioned::new(size).map(AnyTable::Patched),
                None => {}
            }
            Tuned::new(size).map(AnyTable::Tuned)
        })
    }
}
