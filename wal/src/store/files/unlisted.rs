//! Judges what a directory holds beyond the last checkpoint. A file is deleted only on proof that
//! it is the store's, and one with changes that the log does not know keeps the store from opening.

use std::collections::BTreeSet;
use std::ops::Range;

use pagecache::{FileId, Lsn, PAGE_BYTES, PageId, PageNo, verify_page_lsn};

use super::page_offset;
use crate::log::InspectedLog;
use crate::store::control::{Control, State};
use crate::store::dir::{Dir, data_name};
use crate::store::error::{At, Result, StoreError};
use crate::store::record::{Action, Record, Reshape};

/// The files that are named like data files, but are not in the checkpoint. Those in neither list
/// are somebody else's.
#[derive(Debug, Default)]
pub(in crate::store) struct Unlisted {
    /// The store removed them, or created them since. Replay makes the latter afresh.
    pub(in crate::store) disposable: Vec<FileId>,
    /// A page of each that is newer than the log, with its position.
    pub(in crate::store) ahead: Vec<(PageId, Lsn)>,
}

/// What the first written page of some range shows.
enum FirstPage {
    None,
    Intact(PageId, Lsn),
    Foreign,
}

impl Unlisted {
    pub(in crate::store) fn find(dir: &Dir, control: &Control, log: &InspectedLog) -> Result<Self> {
        let checkpoint = &control.checkpoint;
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
                unlisted.disposable.push(id);
                continue;
            }
            let is_next = control.state != State::Closed && id.get() - 1 == last.get();
            last = if is_next { id } else { last };
            match first_page(dir, id, 0..u32::MAX)? {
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

/// The first written one of `pages`, with its position, if that lies beyond `log_end`.
pub(in crate::store) fn first_page_ahead(
    dir: &Dir,
    file: FileId,
    pages: Range<u32>,
    log_end: Lsn,
) -> Result<Option<(PageId, Lsn)>> {
    Ok(match first_page(dir, file, pages)? {
        FirstPage::Intact(page, lsn) => (lsn > log_end).then_some((page, lsn)),
        FirstPage::None | FirstPage::Foreign => None,
    })
}

fn files_created(log: &InspectedLog, from: Lsn) -> Result<BTreeSet<FileId>> {
    let mut created = BTreeSet::new();
    log.for_each_record(from, |record, end| {
        if let Record::Reshape(Reshape { file, action: Action::Create { .. } }) =
            Record::decode(record).map_err(|why| why.at(end))?
        {
            created.insert(file);
        }
        Ok::<(), StoreError>(())
    })?;
    Ok(created)
}

fn first_page(dir: &Dir, id: FileId, pages: Range<u32>) -> Result<FirstPage> {
    let Some(file) = dir.read_file(&data_name(id))? else { return Ok(FirstPage::Foreign) };
    let mut bytes = [0; PAGE_BYTES];
    for number in pages {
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
