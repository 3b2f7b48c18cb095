//! Giving space back without being asked: cleaning value pages, merging buckets, freeing emptied
//! trees, and shrinking the file.
//!
//! Removals wake a background worker, which goes in short steps. Writers that outrun it clean some
//! pages themselves. A store that may start no thread has its writers do all of it.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use pagecache::sync::native::{FairGuard, FairMutex, Mutex};
use pagecache::{Counter, PAGE_BYTES, PageNo, Worker};

use super::clean::{clean, survey};
use super::pack::Packer;
use super::shrink::Shrink;
use super::split::merge_if_underfull;
use super::sweep::Sweep;
use super::victims::{Chore, Victims};
use crate::bucket::Buckets;
use crate::error::Result;
use crate::format::{Bucket, DEAD_BYTES, EMPTY_TREES, KeyHash};

/// A thread looks for work each time its shard has removed this much more.
const CHECK_BYTES: i64 = 16 << 10;

/// The shares of the pages in use that may be dead: where cleaning stops, where it starts, and where
/// writers help. All are on top of an amount that covers the tails.
const DEAD_PERCENT_LOW: i64 = 28;
const DEAD_PERCENT_HIGH: i64 = 30;
const DEAD_PERCENT_MAX: i64 = 32;
const DEAD_BYTES_MIN: i64 = 256 << 10;
/// A writer that helps cleans a page for each so many bytes that it has removed, up to a limit.
const HELP_BYTES_PER_PAGE: i64 = 2 << 10;
const HELP_PAGES_MAX: i64 = 1024;

/// Buckets are merged once their load has fallen to the first share of the fill factor, until it is
/// back at the second.
const MERGE_PERCENTS: [i64; 2] = [50, 90];

/// The file shrinks if a quarter of it and this many more pages are free.
const FREE_PAGES_MIN: u32 = 32;

/// Costly work waits this long. Free pages are often used again at once, and a tree is briefly
/// empty when it is made.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Janitor {
    buckets: Arc<Buckets>,
    removed_bytes: Counter,
    /// Relaxed, like the next: both only time the cleaning.
    is_cleaning: AtomicBool,
    /// Cleaning has found nothing, and rests until this many bytes are dead.
    cleans_from: AtomicI64,
    victims: FairMutex<Victims>,
    /// Hashes of keys whose emptied tree is yet to be freed.
    emptied: Mutex<Vec<KeyHash>>,
    turn: FairMutex<Jobs>,
    worker: Worker,
    pub failures: Counter,
    /// Set if its writers are in a long change. It then leaves all work to this one, for later.
    superior: Option<Arc<Janitor>>,
}

/// The work that is under way.
#[derive(Default)]
pub(crate) struct Jobs {
    is_merging: bool,
    sweep: Option<Sweep>,
    shrink: Option<Shrink>,
    /// Since when costly work has been due.
    due_since: Option<Instant>,
    /// The counts of emptied trees and free pages that such work has left. Either is due again only
    /// once it has grown.
    trees_left: i64,
    pages_left: u32,
}

enum Progress {
    More,
    Later(Instant),
    Done,
}

impl Janitor {
    pub fn new(buckets: &Arc<Buckets>) -> Arc<Self> {
        let janitor = Arc::new(Self::idle(buckets));
        let weak = Arc::downgrade(&janitor);
        janitor.worker.start(move || run(&weak));
        janitor
    }

    /// For the writers of a long change. Moving what a rollback must put back would gain nothing.
    pub fn deputy(buckets: &Arc<Buckets>, of: &Arc<Self>) -> Arc<Self> {
        let superior = Arc::clone(of.superior.as_ref().unwrap_or(of));
        Arc::new(Self { superior: Some(superior), ..Self::idle(buckets) })
    }

    #[inline]
    pub fn is_deputy(&self) -> bool {
        self.superior.is_some()
    }

    fn idle(buckets: &Arc<Buckets>) -> Self {
        Self {
            buckets: Arc::clone(buckets),
            removed_bytes: Counter::new(),
            is_cleaning: AtomicBool::new(false),
            cleans_from: AtomicI64::new(0),
            victims: FairMutex::new(Victims::new(somewhere(buckets))),
            emptied: Mutex::default(),
            turn: FairMutex::default(),
            worker: Worker::new("hashidx-janitor"),
            failures: Counter::new(),
            superior: None,
        }
    }

    /// Stops all but the cleaning that writers do, until the guard is dropped.
    pub fn pause(&self) -> Result<FairGuard<'_, Jobs>> {
        self.buckets.file.check_may_wait()?;
        Ok(self.turn.lock())
    }

    /// For a commit that has removed `bytes`.
    #[inline]
    pub fn note_removal(&self, bytes: i64) {
        if bytes > 0 {
            // A shard's first commit checks too, for processes that each remove little.
            let before = self.removed_bytes.add(bytes);
            if before == 0 || before / CHECK_BYTES != (before + bytes) / CHECK_BYTES {
                self.help(bytes.max(CHECK_BYTES));
                self.look_for_work();
            }
        }
    }

    pub fn note_emptied_tree(&self, hash: KeyHash) {
        let mut emptied = self.emptied.lock();
        if !emptied.contains(&hash) {
            emptied.push(hash);
        }
        drop(emptied);
        self.look_for_work();
    }

    /// Sees to it that whatever is due gets done.
    #[cold]
    pub fn look_for_work(&self) {
        if let Some(superior) = &self.superior {
            // It looks again each second, until the change has ended.
            _ = self.buckets.file.store.has_background() && superior.worker.wake();
            return;
        }
        if !self.may_have_work() {
            return;
        }
        if !(self.buckets.file.store.has_background() && self.worker.wake()) {
            self.work_now(usize::MAX);
        }
    }

    /// Takes up to `steps` steps on this thread, without the usual patience.
    pub fn work_now(&self, steps: usize) {
        for _ in (0..steps).take_while(|_| !self.is_deputy() && !self.buckets.file.is_hidden()) {
            let Ok(mut jobs) = self.pause() else { return };
            match self.step(&mut jobs, Duration::ZERO) {
                Ok(Progress::More) => {}
                outcome => return self.note_failure(outcome.map(drop)),
            }
        }
    }

    /// Counts a failure of any upkeep.
    pub fn note_failure(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.superior.as_deref().unwrap_or(self).failures.add(1);
            tracing::warn!(index = self.buckets.file.name(), %error, "upkeep failed");
        }
    }

    fn may_have_work(&self) -> bool {
        // The reference arms keep the load there.
        _ = self.buckets.meta();
        self.is_dead_past(DEAD_PERCENT_HIGH)
            || self.is_underfull()
            || self.buckets.file.tally(EMPTY_TREES) > 1
            || self.spare_pages() > 0
    }

    fn help(&self, removed_bytes: i64) {
        for _ in 0..(removed_bytes / HELP_BYTES_PER_PAGE).min(HELP_PAGES_MAX) {
            if self.is_deputy() || !self.is_dead_past(DEAD_PERCENT_MAX) {
                return;
            }
            if let Err(error) = self.clean_one() {
                return self.note_failure(Err(error));
            }
        }
    }

    fn step(&self, jobs: &mut Jobs, patience: Duration) -> Result<Progress> {
        let (buckets, file) = (&*self.buckets, &self.buckets.file);
        if !file.store.is_writable() || file.page_count() == 0 || file.is_of_version_1()? {
            return Ok(Progress::Done);
        }
        if file.is_hidden() {
            return Ok(Progress::Later(Instant::now() + PATIENCE));
        }
        jobs.sweep = jobs.sweep.take().or_else(|| self.emptied.lock().pop().map(Sweep::of_one));
        let percent =
            if self.is_cleaning.load(Relaxed) { DEAD_PERCENT_LOW } else { DEAD_PERCENT_HIGH };
        self.is_cleaning.store(self.is_dead_past(percent), Relaxed);
        if let Some(sweep) = &mut jobs.sweep {
            if !sweep.step(buckets, &mut Packer)? {
                jobs.sweep = None;
            }
        } else if self.is_cleaning.load(Relaxed) {
            self.clean_one()?;
        } else if std::mem::take(&mut jobs.is_merging) || self.is_underfull() {
            jobs.is_merging = merge_if_underfull(buckets, MERGE_PERCENTS[1])?;
            if !jobs.is_merging && self.is_underfull() {
                return Ok(Progress::Done);
            }
        } else if let Some(shrink) = &mut jobs.shrink {
            let has_more = shrink.step(buckets);
            if !has_more.as_ref().map_or(!shrink.is_at_end(), |&more| more) {
                (jobs.shrink, jobs.pages_left) = (None, self.spare_pages());
            }
            has_more?;
        } else {
            return self.begin_costly_work(jobs, patience);
        }
        Ok(Progress::More)
    }

    fn begin_costly_work(&self, jobs: &mut Jobs, patience: Duration) -> Result<Progress> {
        let (buckets, file) = (&*self.buckets, &self.buckets.file);
        let (trees, spare) = (file.tally(EMPTY_TREES) - 1, self.spare_pages());
        (jobs.trees_left, jobs.pages_left) =
            (jobs.trees_left.min(trees), jobs.pages_left.min(spare));
        let has_trees = trees > jobs.trees_left.max(0);
        if !has_trees && spare <= jobs.pages_left + jobs.pages_left / 4 {
            jobs.due_since = None;
            return Ok(Progress::Done);
        }
        let begins_at = *jobs.due_since.get_or_insert_with(Instant::now) + patience;
        if Instant::now() < begins_at {
            return Ok(Progress::Later(begins_at));
        }
        jobs.due_since = None;
        let first = Bucket(somewhere(buckets) % buckets.meta()?.buckets.get());
        if has_trees {
            (jobs.sweep, jobs.trees_left) = (Some(Sweep::from(first)), trees);
        } else {
            jobs.pages_left = spare;
            file.trim()?;
            let spare = (file.page_count().saturating_sub(file.free_pages())) / 32;
            jobs.shrink = (self.spare_pages() > 0).then(|| Shrink::new(buckets, spare, first));
        }
        Ok(Progress::More)
    }

    fn clean_one(&self) -> Result<()> {
        let chore = self.victims.lock().next(&self.buckets);
        match chore {
            Some(Chore::Clean(page)) => clean(&self.buckets, page, PageNo::new(u32::MAX)),
            Some(Chore::Survey(page)) => survey(&self.buckets, page).map(drop),
            None => {
                let dead = self.buckets.file.tally(DEAD_BYTES);
                self.cleans_from.store(dead.saturating_add(dead / 4), Relaxed);
                Ok(())
            }
        }
    }

    fn is_dead_past(&self, percent: i64) -> bool {
        let file = &self.buckets.file;
        let used_bytes =
            i64::from(file.page_count().saturating_sub(file.free_pages())) * PAGE_BYTES as i64;
        let limit = DEAD_BYTES_MIN + used_bytes * percent / 100;
        file.tally(DEAD_BYTES) > limit.max(self.cleans_from.load(Relaxed))
    }

    fn is_underfull(&self) -> bool {
        self.buckets.may_merge(self.buckets.load(), MERGE_PERCENTS[0])
    }

    /// The free pages, if they are enough to shrink the file for.
    fn spare_pages(&self) -> u32 {
        let (pages, free) = (self.buckets.file.page_count(), self.buckets.file.free_pages());
        if free > pages / 4 + FREE_PAGES_MIN { free } else { 0 }
    }
}

/// The worker's job. It ends when the index's handles are gone.
fn run(janitor: &Weak<Janitor>) -> Option<Instant> {
    loop {
        let janitor = janitor.upgrade()?;
        match janitor.step(&mut janitor.turn.lock(), PATIENCE) {
            Ok(Progress::More) => {}
            Ok(Progress::Later(then)) => return Some(then),
            Ok(Progress::Done) => return None,
            // A store that closes, or an index that is destroyed, is no failure of upkeep.
            Err(_) if !janitor.buckets.file.store.is_writable() => return None,
            Err(_) if janitor.buckets.file.page_count() == 0 => return None,
            Err(error) => {
                janitor.note_failure(Err(error));
                return Some(Instant::now() + PATIENCE);
            }
        }
    }
}

/// Where long work starts. It differs between runs of a program, so that short ones add up.
fn somewhere(buckets: &Buckets) -> u32 {
    buckets.file.settings.value_hash(&buckets.file.store.position().get().to_le_bytes()).0 as u32
}

impl fmt::Debug for Janitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Janitor").field("failures", &self.failures).finish_non_exhaustive()
    }
}
