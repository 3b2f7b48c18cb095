//! Deciding what a commit does to each page, before it does anything.
//!
//! Planning may fail or be refused at any point, and may link empty pages and split leaves, but it
//! never changes what the index holds. A change in which staging has failed must be dropped.

use pagecache::PageNo;
use smallvec::SmallVec;
use wal::{Change, Held};

use super::count::Count;
use super::due::{Due, KeyDue};
use super::edit::{Action, Edit};
use super::key_state::KeyState;
use crate::bucket::{Buckets, Chain, InChain, Wanted};
use crate::error::{Error, Result};
use crate::format::{Slot, Totals, ValueHash, load_of, ops};
use crate::tree::{Members, Tree};
use crate::values::{Appender, Garbage, Placement, Value};

#[derive(Default)]
pub(crate) struct Plan<'e> {
    /// These name slots and offsets, so they are staged before the inserts, which may move both.
    ops: SmallVec<[(Held, Op<'e>); 4]>,
    trees: Vec<TreePlan<'e>>,
    inserts: SmallVec<[(Held, &'e Edit<'e>); 12]>,
    garbage: Garbage,
    pub inserted: u64,
    pub removed: u64,
    load: i64,
    pub due: Due,
    pub keys_due: Vec<KeyDue>,
    pub loaded_pages: Vec<PageNo>,
}

enum Op<'e> {
    /// Makes a standby shut out the bucket's readers while it changes the bucket's other pages.
    Touch,
    Remove(Slot),
    /// Puts an edit's value or pointer in place of one that ends at this offset.
    Overwrite(usize, &'e Edit<'e>),
}

struct TreePlan<'e> {
    tree: Tree,
    /// Any edit of its key.
    edit: &'e Edit<'e>,
    count: u64,
    members: Option<Members<'e>>,
}

impl<'e> Plan<'e> {
    pub fn pages(&self) -> impl Iterator<Item = Held> {
        let of_trees = self.trees.iter().flat_map(|plan| {
            plan.members.iter().flat_map(Members::leaves).chain([plan.tree.0.at.held])
        });
        let of_ops = self.ops.iter().map(|(page, _)| *page);
        of_ops.chain(self.inserts.iter().map(|(page, _)| *page)).chain(of_trees)
    }

    /// Plans the edits of one bucket, in which those of one key are adjacent and in order.
    #[inline]
    pub fn add_bucket(&mut self, chain: &mut Chain, edits: &'e [Edit<'e>]) -> Result<()> {
        let (ops, inserts, trees) = (self.ops.len(), self.inserts.len(), self.trees.len());
        for edits in edits.chunk_by(Edit::has_key_of) {
            self.add_key(chain, edits)?;
        }
        debug_assert!(!chain.change.is_staged(), "a refusal would need an undo");
        let primary = chain.primary().held;
        if self.ops[ops..].iter().any(|(page, _)| *page != primary)
            || self.inserts[inserts..].iter().any(|(page, _)| *page != primary)
            || self.trees.len() > trees
        {
            self.ops.push((primary, Op::Touch));
        }
        Ok(())
    }

    #[inline]
    pub fn stage<'a>(
        &mut self,
        buckets: &'a Buckets,
        count: &dyn Count,
        change: &mut Change<'a>,
    ) -> Result<()> {
        let (file, entries) = (&buckets.file, self.inserted.wrapping_sub(self.removed) as i64);
        self.due.splits = count.stage(buckets, change, Totals { entries, load: self.load })?;
        self.due.removed_bytes = self.garbage.bytes() - self.load.min(0);
        self.garbage.stage(file, &buckets.usage, change)?;
        let appender = &mut Appender::new(file, &buckets.usage);
        for &(page, ref op) in &self.ops {
            match *op {
                Op::Touch => change.touch(page),
                Op::Remove(slot) => ops::remove(change, page, slot),
                Op::Overwrite(end, edit) => edit.stage_overwrite(change, appender, page, end)?,
            }
        }
        for TreePlan { tree, edit, count, members } in &mut self.trees {
            tree.set_count(file, change, *count);
            let key = (edit.hash, edit.key.bytes());
            members.iter().try_for_each(|members| members.stage(change, appender, key))?;
        }
        self.inserts
            .iter()
            .try_for_each(|&(page, edit)| edit.stage_insert(change, appender, page))?;
        self.loaded_pages = appender.loaded_pages();
        Ok(())
    }

    #[inline]
    fn add_key(&mut self, chain: &mut Chain, edits: &'e [Edit<'e>]) -> Result<()> {
        let first = &edits[0];
        let room = edits.iter().find(|edit| edit.action.inserts()).map(Edit::entry_size);
        let wanted = match edits.iter().all(|edit| edit.action == Action::Insert) {
            true => Wanted::Nothing,
            false => Wanted::Values(|value: &[u8]| edits.iter().any(|it| it.concerns(value))),
        };
        let mut key = KeyState::default();
        key.stored.find(chain, (first.hash, first.key.bytes()), room, wanted)?;
        let is_new = key.stored.count == 0 && key.stored.tree.is_none();
        if is_new && matches!(edits, [Edit { action: Action::Insert | Action::InsertUnique, .. }]) {
            self.inserted += 1;
            return self.place(chain, first);
        }
        for edit in edits {
            match edit.action {
                Action::InsertUnique if !key.is_empty() => {
                    return Err(Error::KeyExists { key: edit.key.bytes().to_vec() });
                }
                Action::Expect(fact) if key.bears_out(chain, fact, edit.bytes())? => {}
                Action::Expect(_) => return Err(Error::Conflict),
                Action::InsertIfRemoved if self.removed == 0 => {}
                Action::Insert | Action::InsertUnique | Action::InsertIfRemoved => {
                    key.added.push(edit);
                    self.inserted += 1;
                }
                Action::RemoveKey => self.removed = self.removed.wrapping_add(key.remove_all()),
                Action::RemoveValue => {
                    let removed = key.remove_one(chain, edit.bytes())?;
                    self.removed = self.removed.wrapping_add(removed.into());
                }
            }
        }
        let (is_tree_due, sparse_at) = self.plan_tree(chain, first, &mut key)?;
        self.plan_chain(chain, &mut key)?;
        if is_tree_due || !sparse_at.is_empty() || key.stored.outgrow_the_bucket() {
            self.keys_due.push(KeyDue { key: first.key.bytes().to_vec(), sparse_at });
        }
        Ok(())
    }

    /// New values join the tree, unless it is left empty and about to go. Returns whether the tree
    /// should go, and where it is sparse.
    fn plan_tree(
        &mut self,
        chain: &mut Chain,
        edit: &'e Edit<'e>,
        key: &mut KeyState<'e>,
    ) -> Result<(bool, Vec<ValueHash>)> {
        let Some(mut tree) = key.stored.tree.map(Tree) else { return Ok((false, Vec::new())) };
        let left = key.left_in_tree();
        if left == 0 {
            if tree.count() > 0 {
                self.trees.push(TreePlan { tree, edit, count: 0, members: None });
            }
            return Ok((true, Vec::new()));
        }
        if key.added.is_empty() && key.from_tree.is_empty() {
            return Ok((false, Vec::new()));
        }
        let count = left.wrapping_add(key.added.len() as u64);
        let removals = key.from_tree.iter().map(|&(_, value)| (Value::Bytes(value), -1));
        let changes = removals.chain(key.added.drain(..).map(|edit| (edit.value, 1)));
        let members = Members::plan(chain, &mut tree, changes, &mut self.garbage)?;
        let has_shrunk = count < tree.count();
        let sparse_at =
            if has_shrunk { members.in_sparse_leaves(chain).collect() } else { Vec::new() };
        self.trees.push(TreePlan { tree, edit, count, members: Some(members) });
        Ok((has_shrunk && tree.is_one_leaf() && count <= Tree::DISSOLVED_COUNT_MAX, sparse_at))
    }

    fn plan_chain(&mut self, chain: &mut Chain, key: &mut KeyState<'e>) -> Result<()> {
        for pointer in key.dropped.iter().filter_map(|old| old.pointer) {
            self.garbage.add(chain, pointer)?;
        }
        for edit in &key.added {
            // What replaces an entry of its own form needs neither room nor a new slot.
            match key.dropped.iter().position(|old| can_overwrite(edit, old)) {
                Some(at) => {
                    let old = key.dropped.swap_remove(at);
                    self.ops.push((old.held, Op::Overwrite(old.offset + old.bytes, edit)));
                }
                None => self.place(chain, edit)?,
            }
            key.stored.count += 1;
            key.stored.weight += edit.weight();
        }
        for old in &key.dropped {
            self.ops.push((old.held, Op::Remove(old.slot)));
            self.load -= old.load;
        }
        Ok(())
    }

    /// Finds a page for a new entry.
    #[inline]
    fn place(&mut self, chain: &mut Chain, edit: &'e Edit<'e>) -> Result<()> {
        let size = edit.entry_size();
        self.inserts.push((chain.place(size)?, edit));
        self.load += load_of(size);
        Ok(())
    }
}

pub(super) fn can_overwrite(edit: &Edit<'_>, old: &InChain) -> bool {
    match (edit.placement, old.pointer) {
        (Placement::Bucket, None) => old.bytes == edit.bytes().len(),
        (Placement::Narrow, Some(pointer)) => pointer.is_narrow && old.bytes == 0,
        (Placement::Wide, Some(pointer)) => !pointer.is_narrow && old.bytes == 0,
        _ => false,
    }
}
