//! The pages that replay holds.

use ahash::RandomState;
use hashbrown::hash_map::{Entry, HashMap};
use pagecache::{PageId, WriteGuard};

use crate::store::error::Result;
use crate::store::storage::Storage;

/// Whether a page's contents are needed. If not, it is never read, for it may be torn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Needed,
    Replaced,
}

/// Exclusive latches by page. Recovery has the pool to itself, and keeps them from one record to
/// the next, so that it does without atomic instructions and its cache misses overlap.
pub struct Latches<'a> {
    storage: &'a Storage,
    guards: HashMap<PageId, WriteGuard<'a>, RandomState>,
    limit: usize,
}

impl<'a> Latches<'a> {
    pub fn new(storage: &'a Storage, limit: usize) -> Self {
        Self { storage, guards: HashMap::default(), limit }
    }

    pub fn release(&mut self) {
        self.guards.clear();
    }

    #[inline]
    pub fn peek(&self, page: PageId) -> Option<&WriteGuard<'a>> {
        self.guards.get(&page)
    }

    /// Calls `then` on a page. If that is not held yet, all others may be released first.
    #[inline]
    pub fn with<T>(
        &mut self,
        page: PageId,
        contents: Contents,
        then: impl FnOnce(&mut WriteGuard<'a>) -> T,
    ) -> Result<T> {
        Ok(then(match self.guards.get_mut(&page) {
            Some(guard) => guard,
            None => {
                self.make_room(1);
                self.latch(page, contents)?
            }
        }))
    }

    /// Two pages at once, or `None` if they are the same.
    pub fn pair(&mut self, pages: [PageId; 2]) -> Result<Option<[&mut WriteGuard<'a>; 2]>> {
        if pages[0] == pages[1] {
            return Ok(None);
        }
        self.make_room(2);
        for page in pages {
            self.latch(page, Contents::Needed)?;
        }
        let [first, second] = self.guards.get_disjoint_mut(pages.each_ref());
        Ok(first.zip(second).map(Into::into))
    }

    fn make_room(&mut self, pages: usize) {
        if self.guards.len() + pages > self.limit {
            self.release();
        }
    }

    fn latch(&mut self, page: PageId, contents: Contents) -> Result<&mut WriteGuard<'a>> {
        let entry = match self.guards.entry(page) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let guard = match contents {
            Contents::Needed => self.storage.pool.write(page),
            Contents::Replaced => self.storage.pool.overwrite(page),
        };
        Ok(entry.insert(guard.map_err(|error| self.storage.explain(error))?))
    }
}
