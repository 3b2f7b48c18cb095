//! Tracks missing or unreadable files and pages. Recovery or a backup fails unless the log rewrites
//! or deletes each one.

use std::collections::{BTreeMap, BTreeSet};

use pagecache::{FileId, Lsn, PageId};

use crate::store::error::{Result, StoreError};
use crate::store::format::{Action, Basis, Dir, FileEntry, FileOp, Item, Malformed, Record};

/// A file with fewer pages than the checkpoint gave it.
#[derive(Clone, Copy, Debug)]
struct Short {
    /// `None` if the file is missing.
    found: Option<u32>,
    expected: u32,
}

/// What the log after a checkpoint has yet to explain.
#[derive(Debug, Default)]
pub struct MissingData {
    files: BTreeMap<FileId, Short>,
    pages: BTreeSet<PageId>,
    /// The newest page that is newer than the whole log. It shows that log is missing.
    ahead: Option<(PageId, Lsn)>,
}

impl MissingData {
    /// Notes how many of a file's pages were `found`, which is `None` if the file is missing.
    pub fn note_length(&mut self, file: &FileEntry, found: Option<u32>) {
        if found.is_none_or(|found| found < file.pages) {
            self.files.insert(file.id, Short { found, expected: file.pages });
        }
    }

    pub fn note_damage(&mut self, page: PageId) {
        self.pages.insert(page);
    }

    pub fn note_ahead(&mut self, page: PageId, lsn: Lsn) {
        if self.position_ahead() < Some(lsn) {
            self.ahead = Some((page, lsn));
        }
    }

    pub fn position_ahead(&self) -> Option<Lsn> {
        self.ahead.map(|(_, lsn)| lsn)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.pages.is_empty()
    }

    pub fn is_short(&self, file: FileId) -> bool {
        self.files.contains_key(&file)
    }

    /// Forgets what `record` rewrites or deletes.
    pub fn note_record(&mut self, record: &[u8]) -> Result<(), Malformed> {
        match Record::decode(record)? {
            Record::FileOp(FileOp { file, action: Action::Remove }) => self.cut(file, None),
            Record::FileOp(FileOp { file, action: Action::Truncate { pages } }) => {
                self.cut(file, Some(pages));
            }
            Record::Change(mut items) if !self.pages.is_empty() => {
                while let Some(item) = items.next()? {
                    if let Item::Page(page, Basis::Blank | Basis::Image(_)) = item {
                        self.pages.remove(&page);
                    }
                }
            }
            Record::FileOp(_) | Record::Change(_) | Record::Checkpoint => {}
        }
        Ok(())
    }

    fn cut(&mut self, file: FileId, kept: Option<u32>) {
        self.files.retain(|&id, short| id != file || kept > short.found);
        self.pages.retain(|page| page.file() != file || kept > Some(page.page().get()));
    }

    /// Fails if anything is still missing.
    pub fn check(&self, dir: &Dir) -> Result<()> {
        if let Some((&file, &Short { found, expected })) = self.files.first_key_value() {
            let path = dir.data_path(file);
            return Err(match found {
                None => StoreError::FileMissing { path },
                Some(found) => StoreError::FileShort { path, found, expected },
            });
        }
        if let Some((page, lsn)) = self.ahead {
            return Err(StoreError::PageAhead { page, lsn });
        }
        self.pages.first().map_or(Ok(()), |&page| Err(StoreError::PageDamaged { page }))
    }
}
