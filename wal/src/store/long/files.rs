//! The files of the running long change, on a primary and in replay alike.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use pagecache::sync::native::FairMutex;
use pagecache::{BODY_BYTES, Body, Lsn, PAGE_BYTES, PageId, PageNo};

use super::dependants::Dependants;
use crate::Durability;
use crate::log::Urgency;
use crate::store::checkpoint::Closed;
use crate::store::commit::{ClaimedRuns, LongId, Pipeline};
use crate::store::error::Result;
use crate::store::files::{FileState, Files};
use crate::store::format::{Joined, Long, Malformed, Tally};
use crate::store::snapshot::{Pin, Shape};
use crate::store::storage::insist_on_frame;

const NOT_RUNNING: u64 = u64::MAX;

pub struct LongFiles {
    pipeline: Pipeline,
    files: Arc<Files>,
    /// Each with its base. Held while one joins, and throughout the end.
    joined: FairMutex<Vec<(Arc<FileState>, Arc<Pin>)>>,
    /// The snapshots that show its steps.
    pub own_pins: Dependants<Pin>,
    pub own_claims: Dependants<ClaimedRuns>,
    /// Where its first record starts. Set before that is appended, and cleared (Release) once all
    /// its files show the outcome.
    begun_at: AtomicU64,
}

impl LongFiles {
    pub fn new(pipeline: Pipeline, files: Arc<Files>) -> Self {
        let (joined, own_pins, own_claims) =
            (FairMutex::default(), Dependants::new(), Dependants::new());
        Self { pipeline, files, joined, own_pins, own_claims, begun_at: NOT_RUNNING.into() }
    }

    /// A position up to which every record is final, and shows.
    #[inline]
    pub fn settled_position(&self) -> Lsn {
        let end = self.pipeline.storage.log.end();
        end.min(Lsn::new(self.begun_at.load(Ordering::Acquire)))
    }

    pub fn is_running(&self) -> bool {
        !self.joined.lock().is_empty()
    }

    /// Returns once no rollback is under way.
    pub fn wait_for_rollback(&self) {
        drop(self.joined.lock());
    }

    /// Adds a file that nobody else can write, unless it has joined.
    pub fn join(&self, file: &Arc<FileState>, id: LongId) -> Result<()> {
        let (storage, mut joined) = (&*self.pipeline.storage, self.joined.lock());
        if file.is_hidden() {
            return Ok(());
        }
        storage.check_writable()?;
        file.check_exists()?;
        let entry = file.entry();
        let base =
            Joined { file: file.id, pages: entry.pages, tallies: entry.tallies, free: entry.free };
        // Replay knows nothing of an unlogged file's contents.
        let record = match file.is_logged() {
            true => base.encode(),
            false => Joined { file: file.id, ..Joined::default() }.encode(),
        };
        let claim = self.pipeline.claim(record.len())?;
        let log = || storage.check_writable().and_then(|()| self.pipeline.append(claim, &record));
        joined.push(self.hide(file, base, None, log)?);
        file.set_owner(id.get());
        Ok(())
    }

    /// Replays a join that lies between `start` and `end`. `log` sees to its record.
    pub fn replay_join(
        &self,
        bytes: &[u8],
        (start, end): (Lsn, Lsn),
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<(Arc<FileState>, Arc<Pin>)> {
        let base = Joined::decode(bytes).map_err(|why| why.at(end))?;
        let fits = |file: &Arc<FileState>| !file.is_hidden() && base.pages <= file.pages();
        let file = self.files.get(base.file).ok().filter(fits);
        let file = file.ok_or(Malformed("it does not fit the store's files").at(end))?;
        let mut joined = self.joined.lock();
        Ok(joined.push_mut(self.hide(&file, base, Some(start), log)?).clone())
    }

    fn hide(
        &self,
        file: &Arc<FileState>,
        Joined { pages, tallies, free, .. }: Joined,
        start: Option<Lsn>,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<(Arc<FileState>, Arc<Pin>)> {
        let (storage, mut closed) = (&*self.pipeline.storage, self.pipeline.gate.close());
        let start = start.unwrap_or_else(|| storage.log.end());
        self.begun_at.fetch_min(start.get(), Ordering::Relaxed);
        let position = log()?;
        self.files.catalog.write().long_from.get_or_insert(start);
        closed.require_images_to(position);
        let (free, revision) = (Arc::new(OnceLock::from(free)), file.revision.settle());
        let shape = Shape { position, pages, tallies, free, revision };
        let base = Pin::new(&file.history, shape, storage.vault.lease());
        file.hide(Arc::clone(&base));
        Ok((Arc::clone(file), base))
    }

    /// Ends the change on a primary, once no step is running. A failure poisons the store.
    pub fn end(&self, outcome: Long<'_>) -> Result<Lsn> {
        let storage = &*self.pipeline.storage;
        if !self.is_running() {
            return Ok(storage.log.end());
        }
        let commits = matches!(outcome, Long::Commit);
        let record = if commits { Long::COMMIT_RECORD } else { Long::ROLL_BACK_RECORD };
        storage.check_open()?;
        let ended = self.pipeline.claim_as(record.len(), Urgency::Checkpoint).and_then(|claim| {
            let log = || self.pipeline.append(claim, record);
            if commits { self.commit(log) } else { self.roll_back(log) }
        });
        ended.map_err(|error| storage.poison(error))
    }

    /// `log` must see to the record, and return its end.
    pub fn commit(&self, log: impl FnOnce() -> Result<Lsn>) -> Result<Lsn> {
        let mut joined = self.joined.lock();
        let closed = self.pipeline.gate.close();
        let end = self.log_end(&closed, log)?;
        self.show(closed, &mut joined, end);
        Ok(end)
    }

    /// Likewise.
    pub fn roll_back(&self, log: impl FnOnce() -> Result<Lsn>) -> Result<Lsn> {
        let (storage, mut joined) = (&*self.pipeline.storage, self.joined.lock());
        joined.iter().for_each(|(file, _)| file.set_owner(0));
        self.own_pins.take().iter().for_each(|pin| pin.make_void());
        self.own_claims.take().iter().for_each(|claim| claim.make_void());
        // A page that is put back may be written, and torn. The log must have its image by then.
        storage.sync_log()?;
        for (file, base) in &*joined {
            for (page, kept) in base.changed_pages() {
                let (id, shape) = (PageId::new(file.id, page), &base.shape);
                if !file.is_logged() || self.is_past(id, shape.position)? {
                    self.put_back(file, shape, page, &*kept.load(id)?)?;
                }
            }
        }
        let closed = self.pipeline.gate.close();
        let end = self.log_end(&closed, log)?;
        let grown =
            Vec::from_iter(joined.iter().filter(|(file, it)| file.pages() > it.shape.pages));
        let cut: u64 =
            grown.iter().map(|(file, it)| u64::from(file.pages() - it.shape.pages)).sum();
        joined.iter().for_each(|(file, base)| reset(file, &base.shape, end));
        drop(closed);
        if !grown.is_empty() {
            storage.wait(end, Durability::Sync)?;
        }
        grown.iter().try_for_each(|(file, base)| self.files.cut(file, Some(base.shape.pages)))?;
        self.pipeline.schedule.note_space_to_replay(cut * PAGE_BYTES as u64);
        self.show(self.pipeline.gate.close(), &mut joined, end);
        Ok(end)
    }

    /// A page that was kept for a step which then failed has no image in the log, and must be left
    /// alone. A torn one is from a rollback that a crash cut short.
    fn is_past(&self, page: PageId, position: Lsn) -> Result<bool> {
        let storage = &*self.pipeline.storage;
        match insist_on_frame(|| storage.pool.read_once(page)) {
            Ok(guard) => Ok(guard.lsn() > position),
            Err(error) if error.damaged_page().is_some() => Ok(true),
            Err(error) => Err(storage.explain(error)),
        }
    }

    /// Makes `page` what it was at the join, or all zero if it was free.
    pub fn put_back(&self, file: &FileState, base: &Shape, page: PageNo, old: &Body) -> Result<()> {
        let storage = &*self.pipeline.storage;
        if page.get() < base.pages {
            let guard = insist_on_frame(|| storage.pool.overwrite(PageId::new(file.id, page)));
            let mut guard = guard.map_err(|error| storage.explain(error))?;
            *guard.body_mut() = if file.was_in_use(base, page) { *old } else { [0; BODY_BYTES] };
            guard.set_lsn(if file.is_logged() { base.position } else { Lsn::default() });
        }
        Ok(())
    }

    fn log_end(&self, closed: &Closed<'_>, log: impl FnOnce() -> Result<Lsn>) -> Result<Lsn> {
        let end = log()?;
        let from = self.files.catalog.write().long_from.take();
        if from.is_some_and(|from| from < closed.redo()) {
            self.pipeline.schedule.note_log_released();
        }
        Ok(end)
    }

    /// Whoever finds a file hidden passes the gate, so all show at one moment.
    fn show(&self, mut closed: Closed<'_>, joined: &mut Vec<(Arc<FileState>, Arc<Pin>)>, end: Lsn) {
        joined.iter().for_each(|(file, _)| file.show(end));
        self.begun_at.store(NOT_RUNNING, Ordering::Release);
        closed.require_images_to(Lsn::default());
        drop(closed);
        drop((self.own_pins.take(), self.own_claims.take()));
        joined.clear();
    }
}

/// Gives `file` the length, revision, tallies and free pages of `shape`.
fn reset(file: &FileState, shape: &Shape, at: Lsn) {
    file.set_pages(shape.pages, at);
    file.revision.reset_to(shape.revision);
    file.free.reset_to(file.free.frozen(&shape.free));
    for (tally, sum) in Tally::ALL.into_iter().zip(shape.tallies) {
        file.add(tally, sum.wrapping_sub(file.sum(tally)));
    }
}
