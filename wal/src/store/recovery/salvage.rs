//! Makes a damaged store open again, and says what that cost.

use std::path::Path;

use pagecache::{Lsn, PageId, PageNo, PageVersions};

use super::open::{Opening, Purpose};
use super::start::start;
use crate::log::InspectedLog;
use crate::store::commit::{Kind, Scope, WriteSet};
use crate::store::error::{Result, StoreError};
use crate::store::files::FileState;
use crate::store::format::{Long, State};
use crate::store::parts::Parts;
use crate::store::settings::Settings;
use crate::{LogError, LogOptions};

/// What [`StoreOptions::salvage`](crate::StoreOptions::salvage) could not save.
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
    /// The log that could have rolled a long change back was lost, so its steps up to `end` stay.
    pub has_lost_rollback: bool,
    /// An earlier salvage was interrupted. What that one gave up may be missing from this report.
    pub resumed: bool,
}

impl StoreSalvage {
    /// Whether nothing at all was found wrong.
    pub fn is_whole(&self) -> bool {
        !self.resumed
            && !self.has_lost_versions
            && !self.has_lost_rollback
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

pub fn salvage(settings: &Settings, dir: &Path) -> Result<StoreSalvage> {
    let settings = Settings { background: false, ..settings.clone() };
    let mut opening = Opening::begin(&settings, dir, Purpose::Salvage)?;
    let mut report = StoreSalvage::default();
    let log = opening.salvage_log(&mut report)?;
    let findings = opening.inspect_files(&log)?;
    let short = findings.checkpoint.files.iter().filter(|file| findings.missing.is_short(file.id));
    report.short_files = short.map(|file| file.name.clone()).collect();
    findings.missing.position_ahead().into_iter().for_each(|lsn| report.note_durable(lsn));
    let parts = start(opening, log, findings)?;
    // The poison keeps the close from marking the salvage as finished.
    let mended = mend_pages(&parts, &mut report).map_err(|error| parts.storage.poison(error));
    mended.and(parts.close()).map(|()| report)
}

impl Opening {
    /// Marks the store as being salvaged, and returns a log that reaches its last checkpoint.
    fn salvage_log(&mut self, report: &mut StoreSalvage) -> Result<InspectedLog> {
        let (dir, options) = (self.dir.log_or_create()?, self.settings.log_options());
        LogOptions::id_in(dir.clone())?.map_or(Ok(()), |id| self.check_log_id(id))?;
        let redo = self.control.checkpoint.redo;
        let mut durable = self.control.log_end_min;
        report.resumed = self.control.state == State::Salvaging;
        self.control.state = State::Salvaging;
        self.control.log_end_min = redo;
        self.control.timelines = Default::default();
        self.control.kept.clear();
        match self.load_versions() {
            Err(StoreError::VersionsDamaged { .. }) => {
                (self.control.versions, report.has_lost_versions) = (None, true);
            }
            loaded => drop(loaded?),
        }
        self.file.save(&self.control)?;

        let log = match options.salvage_from(dir.clone(), redo) {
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
        let log = log.map(|log| self.give_up_lost_images(log, report)).transpose()?.flatten();
        let log = match log.filter(|log| self.check_fit(log).is_ok()) {
            Some(log) => log,
            None => {
                report.has_lost_rollback |= self.control.checkpoint.long_from.take().is_some();
                self.file.save(&self.control)?;
                LogOptions::discard(dir.clone(), self.control.log_id)?;
                options.create(true).create_at(self.control.log_id, redo).inspect(dir)?
            }
        };
        report.end = log.span().end;
        report.note_durable(durable);
        self.was_closed &= durable == redo;
        Ok(log)
    }

    /// Forgets a long change whose first records are lost. Gives `None` if the log rolls that back,
    /// and so cannot be replayed.
    fn give_up_lost_images(
        &mut self,
        log: InspectedLog,
        report: &mut StoreSalvage,
    ) -> Result<Option<InspectedLog>> {
        let (checkpoint, span) = (&self.control.checkpoint, log.span());
        if span.start <= checkpoint.log_start()
            || !(span.start..=span.end).contains(&checkpoint.redo)
        {
            return Ok(Some(log));
        }
        let mut commits = None;
        log.for_each_record(checkpoint.redo, |record, _| {
            let end = Long::decode(record).filter(|mark| !matches!(mark, Long::Join(_)));
            commits = commits.or(end.map(|end| matches!(end, Long::Commit)));
            Ok::<_, StoreError>(())
        })?;
        if commits == Some(false) {
            return Ok(None);
        }
        (report.has_lost_rollback, self.control.checkpoint.long_from) = (commits.is_none(), None);
        self.file.save(&self.control).map(|()| Some(log))
    }
}

fn mend_pages(parts: &Parts, report: &mut StoreSalvage) -> Result<()> {
    let files = Vec::from_iter(parts.files.catalog.read().files().cloned());
    files.iter().try_for_each(|file| check_pages(parts, file, report))?;
    // Once the log grows past them, a resumed salvage could not tell that they were ahead.
    parts.control.lock().save_with_versions(|_| {})?;
    report.pages_ahead.iter().try_for_each(|&page| restamp(parts, page))
}

fn check_pages(parts: &Parts, file: &FileState, report: &mut StoreSalvage) -> Result<()> {
    for page in (0..file.pages()).map(|number| PageId::new(file.id, PageNo::new(number))) {
        let lsn = match parts.storage.pool.read(page) {
            Ok(guard) => guard.lsn(),
            // Only the lost log would have shown that a page written after its end is the right one.
            Err(pagecache::Error::Stale { found, lsn, .. }) if lsn > report.end => {
                parts.files.versions.table.set(page, found);
                lsn
            }
            Err(error) if error.damaged_page().is_some() => {
                report.damaged_pages.push(page);
                continue;
            }
            Err(error) => return Err(parts.storage.explain(error)),
        };
        if lsn > report.end && file.is_logged() {
            report.pages_ahead.push(page);
            report.note_durable(lsn);
        }
    }
    Ok(())
}

/// Logs a page's image and gives it a new position. Its own would pass for one that the log has yet
/// to hand out.
fn restamp(parts: &Parts, page: PageId) -> Result<()> {
    let (storage, file) = (&*parts.storage, parts.files.get(page.file())?);
    let (mut ticket, mut set) = (parts.admission.admit(Scope::Store)?, WriteSet::new());
    let mut guard = storage.pool.write(page).map_err(|error| storage.explain(error))?;
    guard.set_lsn(Lsn::default());
    let held = set.insert(guard, &file, page);
    set.write(held, 0, &[]);
    parts.pipeline.commit(&mut ticket, &mut set, Kind::Step).map(drop)
}
