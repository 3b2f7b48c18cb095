//! What is recorded of each file.

use pagecache::FileId;

use super::free_pages::FreePages;
use crate::store::error::{Result, StoreError};
use crate::store::redo::FileKind;

/// Whether a file's changes go through the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Logging {
    /// The file survives crashes, and reaches backups and standbys.
    #[default]
    Logged,
    /// The file's contents survive only a clean close. After a crash, in a backup and on a standby
    /// it has no pages, and its tallies are zero.
    Unlogged,
}

/// One of the four counters of a file. They change with commits and are recovered with them, yet
/// threads that add to one share no latch and no cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tally(u8);

impl Tally {
    /// The number of tallies that each file has.
    pub const COUNT: usize = 4;
    pub(crate) const ALL: [Self; Self::COUNT] = [Self(0), Self(1), Self(2), Self(3)];

    /// The tally with this number.
    ///
    /// # Panics
    ///
    /// Unless `number` is below [`Tally::COUNT`].
    #[inline]
    pub const fn new(number: u8) -> Self {
        assert!((number as usize) < Self::COUNT, "a file has four tallies");
        Self(number)
    }

    #[inline]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// A file as a checkpoint saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileEntry {
    pub id: FileId,
    pub name: String,
    pub kind: FileKind,
    pub logging: Logging,
    pub pages: u32,
    pub tallies: [i64; Tally::COUNT],
    pub free: FreePages,
}

impl FileEntry {
    pub fn without_pages(id: FileId, name: &str, kind: FileKind, logging: Logging) -> Self {
        let (pages, tallies, free) = Default::default();
        Self { id, name: name.to_owned(), kind, logging, pages, tallies, free }
    }
}

/// Checks the name of a file or of a standby.
pub fn check_name(name: &str) -> Result<()> {
    match name.len() {
        1..=255 => Ok(()),
        bytes => Err(StoreError::BadName { bytes }),
    }
}
