//! Committing edits, and then doing the upkeep that they made due.

use std::io::Read;
use std::slice;
use std::sync::Arc;

use wal::Durability;

use super::janitor::Janitor;
use super::keys::{Emptied, tidy_key};
use super::split::split_if_overfull;
use crate::bucket::Buckets;
use crate::error::Result;
use crate::file::IndexFile;
use crate::format::Settings;
use crate::space::{Pooled, Space};
use crate::v1;
use crate::values::Spilled;
use crate::write::shortcut::{self, Done};
use crate::write::{
    Action, Commit, Count, Due, Edit, Plan, Split, Splits, Tallied, commit, commit_member, edit,
    replace,
};

/// How much of the janitor's work an open does itself, for programs that soon end.
const STEPS_AT_OPEN: usize = 64;

/// One handle's way to change an index.
#[derive(Debug)]
pub(crate) struct Writer {
    pub buckets: Arc<Buckets>,
    pub count: Box<dyn Count>,
    pub janitor: Arc<Janitor>,
}

impl Clone for Writer {
    fn clone(&self) -> Self {
        let (buckets, janitor) = (Arc::clone(&self.buckets), Arc::clone(&self.janitor));
        Self { buckets, count: self.count.for_new_handle(), janitor }
    }
}

impl Writer {
    /// With the allocator and the count that ship.
    pub fn open(file: IndexFile) -> Result<Self> {
        Self::new(file, Box::<Pooled>::default(), Box::<Tallied>::default()).inspect(Self::catch_up)
    }

    /// In a writable store it upgrades the index, and takes up what the janitor had left.
    pub fn new(file: IndexFile, space: Box<dyn Space>, count: Box<dyn Count>) -> Result<Self> {
        let buckets = Arc::new(Buckets::open(file, space.into(), Arc::default())?);
        let writer = Self { janitor: Janitor::new(&buckets), buckets, count };
        if writer.may_write_now() {
            writer.janitor.note_failure(writer.upgrade());
            writer.janitor.work_now(STEPS_AT_OPEN);
            writer.janitor.look_for_work();
        }
        Ok(writer)
    }

    /// An open does not wait for a long change.
    fn may_write_now(&self) -> bool {
        self.buckets.file.store.is_writable() && !self.buckets.file.is_hidden()
    }

    /// With a [`Tallied`] count and a writable store, makes the splits that a crash left undone.
    pub fn catch_up(&self) {
        if self.may_write_now() && self.prepare(&[]).is_ok() {
            self.do_due(Due { splits: Tallied::backlog(&self.buckets), removed_bytes: 0 });
        }
    }

    /// Brings the whole index to the present format.
    pub fn upgrade(&self) -> Result<()> {
        if self.buckets.file.is_current() { Ok(()) } else { v1::upgrade(&self.buckets) }
    }

    /// Comes before any write, and upgrades what it and its `edits` need. The store may have been a
    /// standby when the index was opened, or a full disk or damage may have stopped the upgrade.
    #[inline]
    pub fn prepare(&self, edits: &[Edit<'_>]) -> Result<()> {
        if self.buckets.file.is_current() {
            return Ok(());
        }
        v1::upgrade_keys(&self.buckets, edits.iter().map(|edit| edit.key.bytes()))
    }

    pub fn settings(&self) -> &Settings {
        &self.buckets.file.settings
    }

    /// Does what [`Writer::commit`] does for one insert, unique or not.
    #[inline(always)]
    pub fn insert(&self, edit: &Edit<'_>, durability: Durability) -> Result<Commit> {
        self.prepare(slice::from_ref(edit))?;
        match shortcut::insert(&self.buckets, &*self.count, edit, durability)? {
            Some(done) => Ok(self.conclude(done)),
            None => self.commit_planned(&mut [*edit], durability),
        }
    }

    /// Removes all values of the key of `edit`, and inserts its own if it is an insert.
    #[inline]
    pub fn replace(&self, edit: &Edit<'_>, durability: Durability) -> Result<Commit> {
        match self.prepare(slice::from_ref(edit)) {
            Err(error) if error.is_disk_full() && !edit.action.inserts() => {
                return self.remove_listed(edit, durability);
            }
            prepared => prepared?,
        }
        if let Some(done) = replace(&self.buckets, &*self.count, edit, durability)? {
            return Ok(self.conclude(done));
        }
        let edits = &mut [Edit { action: Action::RemoveKey, ..*edit }, *edit];
        self.commit_planned(&mut edits[..1 + usize::from(edit.action.inserts())], durability)
    }

    /// Removes a key whose list of version 1 finds no room to become a tree.
    #[cold]
    fn remove_listed(&self, edit: &Edit<'_>, durability: Durability) -> Result<Commit> {
        self.prepare(&[])?;
        let (buckets, edits) = (&*self.buckets, slice::from_ref(edit));
        let commit = buckets.file.retry_for_space(|| {
            let (mut change, mut plan) = (buckets.file.change(), Plan::default());
            let (primary, _) = buckets.latch(&mut change, edit.hash)?;
            let chain = &mut buckets.chain(&mut change, primary);
            plan.add_bucket(chain, edits)?;
            plan.removed += v1::stage_emptying(chain, edit.key.bytes())?;
            let commit = commit::carry_out(buckets, &*self.count, change, &mut plan, durability);
            commit.inspect(|_| self.keep_up(&plan))
        })?;
        // This frees the pages of the emptied list.
        self.janitor.note_failure(self.prepare(edits));
        Ok(commit)
    }

    /// Commits `edits` as one record. Those of one key apply in their order.
    pub fn commit(&self, edits: &mut [Edit<'_>], durability: Durability) -> Result<Commit> {
        self.prepare(edits)?;
        match shortcut::insert_all(&self.buckets, &*self.count, edits, durability)? {
            Some(done) => Ok(self.conclude(done)),
            None => self.commit_planned(edits, durability),
        }
    }

    /// Like [`Writer::commit`] for edits of one key, of which the last inserts what `value` gives.
    pub fn commit_from(
        &self,
        edits: &[Edit<'_>],
        value: impl Read,
        durability: Durability,
    ) -> Result<Commit> {
        self.prepare(edits)?;
        let (last, earlier) = edits.split_last().expect("one edit inserts the value");
        self.spilling(|| {
            let spilled = Spilled::write(&self.buckets.file, last.key.bytes(), value)?;
            self.commit(&mut [earlier, &[last.with_spilled(&spilled)]].concat(), durability)
        })
    }

    /// Runs `commit`, which may grow the file by parts that then go unused.
    pub fn spilling(&self, commit: impl FnOnce() -> Result<Commit>) -> Result<Commit> {
        let outcome = commit();
        if !outcome.as_ref().is_ok_and(|commit| commit.inserted > 0) {
            self.janitor.look_for_work();
        }
        outcome
    }

    #[inline(always)]
    fn conclude(&self, done: Done) -> Commit {
        self.do_due(done.due);
        done.commit
    }

    #[inline(never)]
    fn commit_planned(&self, edits: &mut [Edit<'_>], durability: Durability) -> Result<Commit> {
        if let [edit] = edits
            && let Some(done) = commit_member(&self.buckets, &*self.count, edit, durability)?
        {
            return Ok(self.conclude(done));
        }
        if edits.iter().any(Edit::needs_parts) {
            return self.spilling(|| {
                let (spilled, mut edits) =
                    (edit::spill(&self.buckets.file, edits)?, edits.to_vec());
                edit::attach(&mut edits, &spilled);
                self.commit_spilled(&mut edits, durability)
            });
        }
        self.commit_spilled(edits, durability)
    }

    fn commit_spilled(&self, edits: &mut [Edit<'_>], durability: Durability) -> Result<Commit> {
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
        if !plan.loaded_pages.is_empty() {
            self.buckets.file.write_behind(plan.loaded_pages.iter().copied());
        }
        for due in &plan.keys_due {
            match tidy_key(&self.buckets, due) {
                Ok(Some(Emptied::PartlyFreed)) => {
                    self.janitor.note_emptied_tree(self.settings().hash(&due.key));
                }
                Ok(Some(Emptied::Freed)) => self.janitor.look_for_work(),
                // It may have merged leaves.
                Ok(None) => self.janitor.note_removal(pagecache::PAGE_BYTES as i64),
                Err(error) => self.janitor.note_failure(Err(error)),
            }
        }
        // Values that move back from a tree are load again.
        let splits = if plan.keys_due.is_empty() { plan.due.splits } else { Splits(u32::MAX) };
        self.do_due(Due { splits, ..plan.due });
    }

    #[inline(always)]
    fn do_due(&self, Due { splits, removed_bytes }: Due) {
        if splits != Splits(0) {
            self.grow(splits);
        }
        self.janitor.note_removal(removed_bytes);
    }

    #[inline(never)]
    fn grow(&self, splits: Splits) {
        let (of, space) = (&*self.buckets, &self.buckets.space);
        let split: Split = &|lock, load| space.run_split(&|| split_if_overfull(of, lock, load));
        self.janitor.note_failure(self.count.grow(of, splits, split));
    }
}
