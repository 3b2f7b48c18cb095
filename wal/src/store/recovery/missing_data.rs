//! Tracks missing or unreadable files and pages. Recovery or a backup fails unless the log rewrites
//! or deletes each one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use pagecache::{FileId, Lsn, PageId};

use crate::store::error::{Result, StoreError};
use crate::store::format::{
    Action, Basis, Dir, FileEntry, FileOp, Item, Joined, Long, Malformed, Record,
};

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
    redo: Lsn,
    /// The files of the long change that the log is in, and their lengths before it.
    joined: BTreeMap<FileId, u32>,
    /// Those of `pages` that a rollback of it would rewrite.
    undone: BTreeSet<PageId>,
}

impl MissingData {
    /// For the checkpoint whose redo point this is.
    pub fn since(redo: Lsn) -> Self {
        Self { redo, ..Self::default() }
    }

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

    /// Forgets what the record that ends at `end` rewrites or deletes. One before the redo point is
    /// not replayed, and only tells what a rollback would do.
    pub fn note_record(&mut self, record: &[u8], end: Lsn) -> Result<(), Malformed> {
        let is_replayed = end > self.redo;
        match Record::decode(record)? {
            Record::FileOp(FileOp { file, action }) if is_replayed => match action {
                Action::Remove => self.cut(file, None),
                Action::Truncate { pages } => self.cut(file, Some(pages)),
                Action::Create { .. } | Action::Grow { .. } | Action::Rename { .. } => {}
            },
            Record::Change(mut items) if !self.pages.is_empty() => {
                while let Some(item) = items.next()? {
                    let Item::Page(page, Basis::Blank | Basis::Image(_)) = item else { continue };
                    if is_replayed {
                        self.pages.remove(&page);
                    } else if self.joined.contains_key(&page.file()) && self.pages.contains(&page) {
                        self.undone.insert(page);
                    }
                }
            }
            Record::Long(Long::Join(bytes)) => {
                let Joined { file, pages, .. } = Joined::decode(bytes)?;
                self.joined.insert(file, pages);
            }
            Record::Long(outcome) => {
                let (joined, undone) = (take(&mut self.joined), take(&mut self.undone));
                if let Long::RollBack = outcome {
                    self.pages.retain(|page| !undone.contains(page));
                    joined.into_iter().for_each(|(file, pages)| self.cut(file, Some(pages)));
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
