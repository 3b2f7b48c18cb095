//! Judges what a directory holds beyond the last checkpoint. A file is deleted only on proof that
//! it is the store's, and one with changes that the log does not know keeps the store from opening.

use std::collections::BTreeSet;

use pagecache::{FileId, Lsn, PAGE_BYTES, PageId, PageNo, verify_page_lsn};

use crate::dirs::is_unreadable;
use crate::log::InspectedLog;
use crate::store::error::{At, Result, StoreError};
use crate::store::files::{CHUNK_PAGES, page_offset};
use crate::store::format::{Action, Checkpoint, Dir, FileOp, Record, data_name};

/// The files that are named like data files, but are not in the checkpoint. Those in neither list
/// are somebody else's.
#[derive(Debug, Default)]
pub struct Unlisted {
    /// The store removed them, or created them since. Replay makes the latter afresh.
    pub disposable: Vec<FileId>,
    /// A page of each that is newer than the log, with its position.
    pub ahead: Vec<(PageId, Lsn)>,
}

/// What the first written page of a file shows.
enum FirstPage {
    None,
    Intact(PageId, Lsn),
    Foreign,
}

impl Unlisted {
    pub fn find(
        dir: &Dir,
        checkpoint: &Checkpoint,
        was_closed: bool,
        log: &InspectedLog,
    ) -> Result<Self> {
        let (disposable, others): (Vec<_>, Vec<_>) = (dir.contents()?.data.into_iter())
            .filter(|&id| !checkpoint.lists(id))
            .partition(|id| checkpoint.removed.contains(id));
        let mut unlisted = Self { disposable, ahead: Vec::new() };
        let newer = Vec::from_iter(others.into_iter().filter(|&id| id > checkpoint.last_file));
        if newer.is_empty() {
            return Ok(unlisted);
        }

        let created = files_created(log, checkpoint.redo)?;
        // A crash can leave the files of the next ids without their records.
        let mut last = created.last().copied().unwrap_or(checkpoint.last_file);
        for id in newer {
            if created.contains(&id) {
                match page_ahead(dir, id, 0, log.span().end)? {
                    Some(ahead) => unlisted.ahead.push(ahead),
                    None => unlisted.disposable.push(id),
                }
                continue;
            }
            let is_next = !was_closed && id.get() - 1 == last.get();
            last = if is_next { id } else { last };
            let first = match first_page(dir, id) {
                Err(StoreError::Io { source, .. }) if is_unreadable(&source) => continue,
                first => first?,
            };
            match first {
                FirstPage::Intact(page, lsn) if lsn > log.span().end => {
                    unlisted.ahead.push((page, lsn));
                }
                // Only an unlogged file can have been written before its record was.
                FirstPage::Intact(_, lsn) if is_next && lsn == Lsn::default() => {
                    unlisted.disposable.push(id);
                }
                FirstPage::None if is_next => unlisted.disposable.push(id),
                FirstPage::None | FirstPage::Intact(..) | FirstPage::Foreign => {}
            }
        }
        Ok(unlisted)
    }
}

/// A page from `first` on whose position lies beyond `log_end`.
///
/// The search ends with a chunk that has no logged page, as a crash may leave gigabytes of blank
/// ones. So it reads little more than replay is about to write.
pub fn page_ahead(
    dir: &Dir,
    id: FileId,
    first: u32,
    log_end: Lsn,
) -> Result<Option<(PageId, Lsn)>> {
    let Some(file) = dir.read_file(&data_name(id))? else { return Ok(None) };
    let mut chunk = vec![[0; PAGE_BYTES]; CHUNK_PAGES as usize];
    for first in (first..u32::MAX).step_by(chunk.len()) {
        // A sector that the crash has made unreadable is no loss: replay makes these pages afresh.
        let read = file.read_full_at(chunk.as_flattened_mut(), page_offset(first)).unwrap_or(0);
        let pages = &chunk[..read / PAGE_BYTES];
        let ids = (first..u32::MAX).map(|number| PageId::new(id, PageNo::new(number)));
        let newest = (pages.iter().zip(ids))
            .filter_map(|(bytes, page)| Some((page, verify_page_lsn(bytes, page).ok()?)))
            .max_by_key(|&(_, lsn)| lsn);
        match newest {
            Some((_, lsn)) if lsn > log_end => return Ok(newest),
            Some((_, lsn)) if lsn > Lsn::default() => {}
            _ => break,
        }
    }
    Ok(None)
}

fn files_created(log: &InspectedLog, from: Lsn) -> Result<BTreeSet<FileId>> {
    let mut created = BTreeSet::new();
    log.for_each_record(from, |record, end| {
        if let Record::FileOp(FileOp { file, action: Action::Create { .. } }) =
            Record::decode(record).map_err(|why| why.at(end))?
        {
            created.insert(file);
        }
        Ok::<(), StoreError>(())
    })?;
    Ok(created)
}

fn first_page(dir: &Dir, id: FileId) -> Result<FirstPage> {
    let Some(file) = dir.read_file(&data_name(id))? else { return Ok(FirstPage::Foreign) };
    let mut bytes = [0; PAGE_BYTES];
    for number in 0..u32::MAX {
        let read = file.read_full_at(&mut bytes, page_offset(number));
        let (read, page) =
            (read.at("read", &dir.data_path(id))?, PageId::new(id, PageNo::new(number)));
        if bytes != [0; PAGE_BYTES] {
            let lsn = verify_page_lsn(&bytes, page);
            return Ok(lsn.map_or(FirstPage::Foreign, |lsn| FirstPage::Intact(page, lsn)));
        } else if read < PAGE_BYTES {
            break;
        }
    }
    Ok(FirstPage::None)
}
