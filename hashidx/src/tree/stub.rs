//! A tree in a bucket that is latched exclusively: making it, counting its values, and freeing it.

use std::mem::offset_of;

use pagecache::PageNo;
use wal::Change;
use zerocopy::IntoBytes;

use super::search::Path;
use crate::bucket::{Chain, KeyEntries, StubAt};
use crate::error::Result;
use crate::file::{IndexFile, Latched};
use crate::format::{
    BranchPage, ChainPage, Child, EMPTY_TREES, Entry, INLINE_BYTES_MAX, Key, Link, Payload,
    Pointer, Stub, Tag, ValueHash, load_of, ops, random,
};
use crate::space::{Role, Step};
use crate::values::{Garbage, Spilled, Value};

/// Adding an entry to the page of its stub may move that, after which it must be found again.
#[derive(Clone, Copy)]
pub(crate) struct Tree(pub StubAt);

impl Tree {
    /// With more values, it is too heavy to move back to its bucket.
    pub const DISSOLVED_COUNT_MAX: u64 = 50;

    /// The tree that new values of `key` can go to. One that was emptied is freed first.
    pub fn find_or_create(chain: &mut Chain, key: &[u8]) -> Result<Self> {
        match KeyEntries::of(chain, key)?.tree.map(Self) {
            Some(tree) if tree.count() > 0 => return Ok(tree),
            Some(mut emptied) => while emptied.free_some(chain)? {},
            None => {}
        }
        Self::create(chain, key)?;
        let tree = KeyEntries::of(chain, key)?.tree.map(Self);
        tree.ok_or_else(|| chain.file.corrupt(chain.primary().page, "its bucket lost a new stub"))
    }

    fn create(chain: &mut Chain, key: &[u8]) -> Result<()> {
        let (file, hash) = (chain.file, chain.file.settings.hash(key));
        let is_long = key.len() > INLINE_BYTES_MAX;
        let long_key = is_long.then(|| Spilled::write(file, key, &[][..])).transpose()?;
        let (id, root) = (random().into(), Link::to(None));
        let mut stub = Stub { count: 0.into(), id, root, pages: 1.into() };
        let room = if is_long { &[0; Pointer::ENTRY_BYTES_MAX] } else { key };
        let home =
            chain.place(Entry { key: Key::Inline(room), payload: Payload::Tree(&stub) }.size())?;

        let (mut appender, mut step) = (chain.appender(), chain.step());
        let leaf = step.allocate(Role::Other)?;
        step.change.write(leaf.held, 0, ChainPage::leaf_header(stub.id.get()).as_bytes());
        stub.root = Link::to(Some(leaf.page));
        let store = |it| appender.store(step.change, (hash, key), Value::Spilled(it));
        let pointer = long_key.as_ref().map(store).transpose()?.map(|pointer| pointer.encode());
        let key = pointer.as_deref().map_or(Key::Inline(key), Key::Outside);
        let entry = Entry { key, payload: Payload::Tree(&stub) };
        ops::insert(step.change, home, Tag::of(hash), entry);
        step.add_totals(0, load_of(entry.size()));
        step.change.tally(file, EMPTY_TREES, 1);
        step.commit()?;
        chain.release(leaf);
        appender.release(chain.change);
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.0.stub.count.get()
    }

    pub fn id(&self) -> u64 {
        self.0.stub.id.get()
    }

    pub fn is_one_leaf(&self) -> bool {
        self.0.stub.pages == 1
    }

    pub fn path_to(&self, chain: &mut Chain, hash: ValueHash) -> Result<Path> {
        Path::to(chain, (self.0.at.page, &self.0.stub), hash)
    }

    pub fn latch_leaf(&self, chain: &mut Chain, page: PageNo) -> Result<Latched> {
        chain.file.check_link(self.0.at.page, page)?;
        let leaf = chain.file.latch(chain.change, page)?;
        ChainPage::leaf(chain.change.page(leaf.held), self.id()).map_err(chain.file.blame(page))?;
        Ok(leaf)
    }

    /// Also gives a copy of its children.
    pub(super) fn latch_branch(&self, chain: &mut Chain, page: PageNo) -> Result<Branch> {
        chain.file.check_link(self.0.at.page, page)?;
        let at = chain.file.latch(chain.change, page)?;
        let branch = BranchPage::of(chain.change.page(at.held), self.id());
        let BranchPage { level, children } = branch.map_err(chain.file.blame(page))?;
        Ok(Branch { at, level, children: children.to_vec() })
    }

    pub fn set_count<'a>(&mut self, file: &'a IndexFile, change: &mut Change<'a>, count: u64) {
        change.tally(file, EMPTY_TREES, i64::from(count == 0) - i64::from(self.count() == 0));
        self.0.stub.count.set(count);
        change.write(self.0.at.held, self.0.offset + offset_of!(Stub, count), &count.to_le_bytes());
    }

    /// Stages that the tree has this root, if one is given, and `more` pages than before.
    pub fn set_shape(&mut self, step: &mut Step, root: Option<PageNo>, more: i32) {
        let (stub, offset) = (&mut self.0.stub, offset_of!(Stub, root));
        stub.root = Link::to(root.or(stub.root.get()));
        stub.pages.set(stub.pages.get().wrapping_add_signed(more));
        step.change.write(self.0.at.held, self.0.offset + offset, &stub.as_bytes()[offset..]);
    }

    /// Frees the last leaf of a tree that counts no values, or one large value of that leaf. With the
    /// only leaf goes the stub. Returns whether anything is left.
    pub fn free_some(&mut self, chain: &mut Chain) -> Result<bool> {
        assert_eq!(self.count(), 0, "the tree's values are removed");
        let (file, path) = (chain.file, self.path_to(chain, ValueHash(u64::MAX))?);
        let (leaf, mut garbage) = (self.latch_leaf(chain, path.leaf)?, Garbage::default());
        let pointers = chain.page(leaf).pointers().map_err(file.blame(leaf.page))?;
        if let Some(&(slot, large)) = pointers.iter().find(|(_, pointer)| pointer.parts > 0) {
            garbage.add(chain, large)?;
            chain
                .commit_with_garbage(&garbage, |step| ops::remove(step.change, leaf.held, slot))?;
            chain.release(leaf);
            return Ok(true);
        }
        chain.release(leaf);
        pointers.iter().for_each(|&(_, pointer)| garbage.add_head(pointer));

        // The branches below this one have no other child.
        let kept = path.branches.iter().rposition(|turn| turn.children > 1);
        let freed = kept.map_or(0, |depth| depth + 1)..path.branches.len() + 1;
        let parent = kept.map(|depth| self.latch_branch(chain, path.page(depth))).transpose()?;
        if let (None, Some(long_key)) = (&parent, self.0.long_key) {
            garbage.add(chain, long_key)?;
        }
        freed.clone().for_each(|depth| garbage.add_page(path.page(depth)));
        chain.commit_with_garbage(&garbage, |step| match &parent {
            Some(parent) => {
                let children = &parent.children[..parent.children.len() - 1];
                self.write_branch(step, parent.at, parent.level, children, children.len());
                self.set_shape(step, None, -(freed.len() as i32));
            }
            None => {
                ops::remove(step.change, self.0.at.held, self.0.slot);
                step.add_totals(0, -self.0.load);
                step.change.tally(file, EMPTY_TREES, -1);
            }
        })?;
        Ok(parent.map(|parent| chain.release(parent.at)).is_some())
    }

    /// Stages that a branch has `children`, of which those before `changed` are in place already.
    pub(super) fn write_branch(
        &self,
        step: &mut Step,
        at: Latched,
        level: u8,
        children: &[Child],
        changed: usize,
    ) {
        step.change.write(at.held, 0, BranchPage { level, children }.header(self.id()).as_bytes());
        step.change.write(at.held, BranchPage::offset(changed), children[changed..].as_bytes());
    }
}

pub(super) struct Branch {
    pub at: Latched,
    pub level: u8,
    pub children: Vec<Child>,
}
