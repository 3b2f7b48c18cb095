//! The pages that a change takes from the free ones, and those that it frees.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pagecache::PageNo;
use pagecache::sync::native::Mutex;

use crate::store::error::{Result, StoreError};
use crate::store::files::FileState;
use crate::store::format::Encoder;

/// Free pages of one file that nobody else gets, until this is dropped or a commit takes them. Its
/// runs outlive the drop's work, so a rollback either finds them or has nothing to wait for.
pub struct Claimed(pub Arc<ClaimedRuns>);

pub struct ClaimedRuns {
    file: Arc<FileState>,
    runs: Mutex<Vec<Range<u32>>>,
    /// Relaxed: the end of its long change comes before any change that could take it.
    is_void: AtomicBool,
}

impl ClaimedRuns {
    /// Gives its pages back before a rollback, after which they may be in use or gone.
    pub fn make_void(&self) {
        self.is_void.store(true, Ordering::Relaxed);
        self.give_back();
    }

    fn give_back(&self) {
        self.runs.lock().drain(..).for_each(|run| self.file.free.unclaim(run));
    }
}

impl Claimed {
    pub fn new(file: &Arc<FileState>) -> Self {
        let (file, runs) = (Arc::clone(file), Mutex::default());
        Self(Arc::new(ClaimedRuns { file, runs, is_void: false.into() }))
    }

    /// Claims one more page, out of those in `within`.
    pub fn add(&self, within: Range<u32>) -> Option<PageNo> {
        let ClaimedRuns { file, runs, .. } = &*self.0;
        let page = file.free.claim(within.start..within.end.min(file.pages()))?;
        let mut runs = runs.lock();
        match runs.last_mut() {
            Some(last) if last.end == page => last.end += 1,
            Some(last) if last.start == page + 1 => last.start -= 1,
            _ => runs.push(page..page + 1),
        }
        Some(PageNo::new(page))
    }
}

impl Drop for Claimed {
    fn drop(&mut self) {
        self.0.give_back();
    }
}

#[derive(Default)]
pub struct Marks {
    taken: Vec<Arc<Claimed>>,
    freed: Vec<(Arc<FileState>, Range<u32>)>,
}

impl Marks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.freed.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            *self = Self::default();
        }
    }

    pub fn take(&mut self, claimed: Arc<Claimed>) {
        self.taken.push(claimed);
    }

    pub fn free(&mut self, file: &Arc<FileState>, page: PageNo) {
        match self.freed.last_mut() {
            Some((of, run)) if Arc::ptr_eq(of, file) && run.end == page.get() => run.end += 1,
            _ => self.freed.push((Arc::clone(file), page.get()..page.get() + 1)),
        }
    }

    /// Checks each mark against its file, and returns whether any was for the log.
    pub fn encode(&mut self, encoder: &mut Encoder<'_>) -> Result<bool> {
        let invalid = |reason| StoreError::InvalidChange { reason };
        self.freed.sort_unstable_by_key(|(file, run)| (file.id, run.start));
        if !self.freed.is_sorted_by(|a, b| (a.0.id, a.1.end) <= (b.0.id, b.1.start)) {
            return Err(invalid("a page is freed twice"));
        }
        if self.taken.iter().any(|claimed| claimed.0.is_void.load(Ordering::Relaxed)) {
            return Err(StoreError::LongChangeEnded);
        }
        let mut is_logged = false;
        self.try_for_each(|file, run, free| {
            file.check_has(PageNo::new(run.end - 1))?;
            if !file.free.are(run.clone(), !free) {
                assert!(free, "a claimed page stays free");
                return Err(invalid("a page that is freed is free already"));
            }
            if file.is_logged() {
                encoder.mark(file.id, run, free);
            }
            is_logged |= file.is_logged();
            Ok(())
        })?;
        Ok(is_logged)
    }

    /// Follows the append, so that whoever claims a freed page logs after it.
    pub fn apply(&self) {
        for claimed in self.taken.iter().map(|it| &it.0) {
            claimed.runs.lock().drain(..).for_each(|run| claimed.file.free.mark(run, false));
        }
        self.freed.iter().for_each(|(file, run)| file.free.mark(run.clone(), true));
    }

    fn try_for_each(
        &self,
        mut visit: impl FnMut(&FileState, Range<u32>, bool) -> Result<()>,
    ) -> Result<()> {
        for claimed in self.taken.iter().map(|it| &it.0) {
            let runs = claimed.runs.lock();
            runs.iter().try_for_each(|run| visit(&claimed.file, run.clone(), false))?;
        }
        self.freed.iter().try_for_each(|(file, run)| visit(file, run.clone(), true))
    }
}
