//! Committing edits, and then doing the upkeep that they made due.

use std::sync::Arc;

use pagecache::Counter;
use wal::Durability;

use super::lists;
use super::split::split_if_overfull;
use crate::bucket::Buckets;
use crate::error::Result;
use crate::file::IndexFile;
use crate::space::{Pooled, Space};
use crate::write::{Commit, Count, Edit, Plan, Split, Splits, Tallied, commit, shortcut};

/// One handle's way to change an index.
#[derive(Debug)]
pub(crate) struct Writer {
    pub buckets: Arc<Buckets>,
    pub count: Box<dyn Count>,
    pub failed_upkeep: Arc<Counter>,
}

impl Clone for Writer {
    fn clone(&self) -> Self {
        let (buckets, failed_upkeep) = (Arc::clone(&self.buckets), Arc::clone(&self.failed_upkeep));
        Self { buckets, count: self.count.for_new_handle(), failed_upkeep }
    }
}

impl Writer {
    /// With the allocator and the count that ship.
    pub fn open(file: IndexFile) -> Result<Self> {
        Self::new(file, Box::<Pooled>::default(), Box::<Tallied>::default()).inspect(Self::catch_up)
    }

    pub fn new(file: IndexFile, space: Box<dyn Space>, count: Box<dyn Count>) -> Result<Self> {
        let buckets = Arc::new(Buckets::open(file, space)?);
        Ok(Self { buckets, count, failed_upkeep: Arc::default() })
    }

    /// With a [`Tallied`] count and a writable store, makes the splits that a crash left undone.
    pub fn catch_up(&self) {
        if self.buckets.file.store.is_writable() {
            self.grow(Tallied::backlog(&self.buckets));
        }
    }

    /// Does what [`Writer::commit`] does for one insert, unique or not.
    #[inline(always)]
    pub fn insert(&self, edit: Edit<'_>, durability: Durability) -> Result<Commit> {
        let tried = shortcut::insert(&self.buckets, &*self.count, &edit, durability);
        let Some(done) = tried else { return self.commit_planned(&mut [edit], durability) };
        done.inspect(|&(_, splits)| self.grow(splits)).map(|(commit, _)| commit)
    }

    /// Commits `edits` as one record. Those of one key apply in their order.
    pub fn commit(&self, edits: &mut [Edit<'_>], durability: Durability) -> Result<Commit> {
        let tried = shortcut::insert_all(&self.buckets, &*self.count, edits, durability);
        let Some(done) = tried else { return self.commit_planned(edits, durability) };
        done.inspect(|&(_, splits)| self.grow(splits)).map(|(commit, _)| commit)
    }

    #[inline(never)]
    fn commit_planned(&self, edits: &mut [Edit<'_>], durability: Durability) -> Result<Commit> {
        self.buckets.file.retry_for_space(|| {
            let mut plan = Plan::default();
            let commit = commit::commit(&self.buckets, &*self.count, edits, &mut plan, durability);
            commit.inspect(|_| self.keep_up(&plan))
        })
    }

    /// The commit stands whether or not this works, so a failure is only counted. The next commit
    /// to notice the same need tries again.
    #[inline]
    pub fn keep_up(&self, plan: &Plan) {
        plan.keys_due.iter().for_each(|key| self.note_failure(lists::tidy_key(&self.buckets, key)));
        self.grow(plan.splits_due);
    }

    fn grow(&self, splits: Splits) {
        if splits != Splits(0) {
            let (of, space) = (&*self.buckets, &self.buckets.space);
            let split: Split = &|lock, load| space.run_split(&|| split_if_overfull(of, lock, load));
            self.note_failure(self.count.grow(of, splits, split));
        }
    }

    fn note_failure(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failed_upkeep.add(1);
            tracing::warn!(index = self.buckets.file.name(), %error, "upkeep failed");
        }
    }
}
