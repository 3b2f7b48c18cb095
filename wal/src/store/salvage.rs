//! Makes a damaged store open again, and says what that cost.

use std::path::Path;

use pagecache::{Lsn, PageId, PageNo, PageVersions};

use super::control::State;
use super::error::{Result, StoreError};
use super::open::{Opening, Purpose};
use super::{Logging, Store, StoreFile, StoreOptions};
use crate::log::InspectedLog;
use crate::{Durability, LogError, LogOptions};

/// What [`StoreOptions::salvage`] could not save.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StoreSalvage {
    /// The commits up to this position were kept.
    pub end: Lsn,
    /// How much log after `end` was known to be durable, and is lost. More may be lost: the damage
    /// can take with it the only sign of the last commits.
    pub lost_log_bytes: u64,
    /// What was wrong with the log.
    pub log_damage: Option<LogError>,
    /// The files that were missing or short. Their pages that held data, and that the log could not
    /// rebuild, are among the damaged ones.
    pub short_files: Vec<String>,
    /// Pages that show lost commits, which cannot be undone. They are kept as they are, and may
    /// disagree with other pages and with tallies.
    pub pages_ahead: Vec<PageId>,
    /// Pages that are not what was last written. Reading one fails until a change blanks it.
    pub damaged_pages: Vec<PageId>,
    /// The record of what each page should hold was lost, and has been made anew from the pages. A
    /// lost write from before now passes for the page's contents.
    pub has_lost_versions: bool,
    /// An earlier salvage was interrupted. What that one gave up may be missing from this report.
    pub resumed: bool,
}

impl StoreSalvage {
    /// Whether nothing at all was found wrong.
    pub fn is_whole(&self) -> bool {
        !self.resumed
            && !self.has_lost_versions
            && self.lost_log_bytes == 0
            && self.log_damage.is_none()
            && self.short_files.is_empty()
            && self.pages_ahead.is_empty()
            && self.damaged_pages.is_empty()
    }

    /// Notes that the log once reached `lsn`, as it does before a page with that position is written.
    fn note_durable(&mut self, lsn: Lsn) {
        self.lost_log_bytes = self.lost_log_bytes.max(lsn.get().saturating_sub(self.end.get()));
    }
}

impl StoreOptions {
    /// Repairs the store in `dir` in place, so that it opens again: ends the log before its first
    /// damage since the last checkpoint, refills short files, recovers, reads every page, and
    /// closes the store.
    ///
    /// This gives up what follows the damage, so copy the directory first. The result is a primary
    /// whose standbys need new backups. Unless the report [is whole](StoreSalvage::is_whole), check
    /// the structures in it.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let dir = scratch.path().join("db");
    /// # wal::Store::open(&dir)?.close()?;
    /// let report = wal::StoreOptions::new().salvage(&dir)?;
    /// if !report.is_whole() {
    ///     println!("kept the commits up to {}; unreadable: {:?}", report.end, report.damaged_pages);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the store is open, both copies of its control file are lost, its log is another store's,
    /// or on an I/O error. After an interruption the store opens only once a salvage has finished.
    pub fn salvage(&self, dir: impl AsRef<Path>) -> Result<StoreSalvage> {
        let options = self.clone().background(false).durability(Durability::Buffered);
        let mut opening = Opening::begin(&options, dir.as_ref(), Purpose::Salvage)?;
        let mut report = StoreSalvage::default();
        let log = opening.salvage_log(&mut report)?;
        let files = opening.control.checkpoint.files.clone();
        let store = opening.open_with(log, |doubts| {
            let short = files.into_iter().filter(|file| doubts.is_short(file.id));
            report.short_files = short.map(|file| file.name).collect();
            doubts.position_ahead().into_iter().for_each(|lsn| report.note_durable(lsn));
            Ok(())
        })?;
        // Closing would mark the salvage as finished.
        store.mend_pages(&mut report).map_err(|error| store.shared.poison(error))?;
        store.close().map(|()| report)
    }
}

impl Opening {
    /// Marks the store as being salvaged, and returns a log that reaches its last checkpoint.
    fn salvage_log(&mut self, report: &mut StoreSalvage) -> Result<InspectedLog> {
        let (dir, options) = (self.dir.log_or_create()?, self.options.log_options());
        LogOptions::id_in(dir.clone())?.map_or(Ok(()), |id| self.check_log_id(id))?;
        let redo = self.control.checkpoint.redo;
        let mut durable = self.control.log_end_min;
        report.resumed = self.control.state == State::Salvaging;
        self.control.state = State::Salvaging;
        self.control.log_end_min = redo;
        self.control.history = Default::default();
        self.control.kept.clear();
        match self.load_versions() {
            Err(StoreError::VersionsDamaged { .. }) => {
                (self.control.versions, report.has_lost_versions) = (None, true);
            }
            loaded => drop(loaded?),
        }
        self.file.save(&self.control)?;

        let log = match options.salvage_needing(dir.clone(), redo) {
            Ok(salvage) => {
                durable = durable.max(Lsn::new(salvage.end.get() + salvage.lost_bytes));
                report.log_damage = salvage.damage;
                Some(options.inspect(dir.clone())?)
            }
            Err(
                error @ (LogError::NotFound { .. }
                | LogError::Damaged { .. }
                | LogError::Missing { .. }),
            ) => {
                report.log_damage = Some(error);
                None
            }
            Err(error) => return Err(error.into()),
        };
        let log = match log.filter(|log| self.check_fit(log).is_ok()) {
            Some(log) => log,
            None => {
                LogOptions::discard(dir.clone(), self.control.log_id)?;
                options.create(true).create_at(self.control.log_id, redo).inspect(dir)?
            }
        };
        report.end = log.span().end;
        report.note_durable(durable);
        self.was_closed &= durable == redo;
        Ok(log)
    }
}

impl Store {
    fn mend_pages(&self, report: &mut StoreSalvage) -> Result<()> {
        let files = self.files();
        files.iter().try_for_each(|file| self.survey(file, report))?;
        // Once the log grows past them, a resumed salvage could not tell that they were ahead.
        self.shared.save_with_versions(&mut self.shared.ledger.lock(), |_| {})?;
        for file in &files {
            for page in report.pages_ahead.iter().filter(|page| page.file() == file.id()) {
                // Its position would pass for one that the log has yet to hand out.
                let mut change = self.change();
                let held = change.latch(file, page.page())?;
                change.restamp(held);
                change.commit()?;
            }
        }
        Ok(())
    }

    /// Only the lost log would have shown that a page written after `log_end` is the right one.
    fn position_of(&self, file: &StoreFile, page: PageNo, log_end: Lsn) -> Result<Lsn> {
        match self.shared.pool.read(PageId::new(file.id(), page)) {
            Err(pagecache::Error::Stale { page, found, lsn, .. }) if lsn > log_end => {
                self.shared.versions.table.set(page, found);
                Ok(lsn)
            }
            read => Ok(read.map_err(|error| file.explain(page, error))?.lsn()),
        }
    }

    fn survey(&self, file: &StoreFile, report: &mut StoreSalvage) -> Result<()> {
        for page in (0..file.page_count()).map(PageNo::new) {
            let id = PageId::new(file.id(), page);
            match self.position_of(file, page, report.end) {
                Ok(lsn) if lsn > report.end && file.logging() == Logging::Logged => {
                    report.pages_ahead.push(id);
                    report.note_durable(lsn);
                }
                Ok(_) => {}
                Err(StoreError::Pool(error)) if error.damaged_page().is_some() => {
                    report.damaged_pages.push(id);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
