//! Visiting every chain and every leaf, a little at a time, so that no bucket stays latched long.

use crate::bucket::{Buckets, Chain, StubAt};
use crate::error::Result;
use crate::format::{Bucket, HashRange, KeyHash, Payload, ValueHash};
use crate::tree::Tree;

/// Whether a visit is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visit {
    Done,
    Again,
}

/// Work that can be repeated, and stopped after any step.
pub(super) trait Visitor {
    /// Visits the leaf that has `hash`.
    fn leaf(&mut self, chain: &mut Chain, tree: &mut Tree, hash: ValueHash) -> Result<Visit>;

    /// Visits a chain, after its trees.
    fn chain(&mut self, chain: &mut Chain, bucket: Bucket) -> Result<Visit>;
}

/// Every sweep frees the emptied trees that it meets.
pub(super) struct Sweep {
    first: u32,
    next: Option<u32>,
    /// Set if it covers only the bucket of this hash.
    only: Option<KeyHash>,
    /// The next leaf of the bucket, by the id of its tree and a hash. `None` after the last.
    leaf: Option<(u64, ValueHash)>,
}

impl Sweep {
    /// Goes from the bucket `first` to the last, those added meanwhile too, and then around.
    pub fn from(first: Bucket) -> Self {
        Self { first: first.0, next: Some(first.0), only: None, leaf: Some(Default::default()) }
    }

    pub fn of_one(hash: KeyHash) -> Self {
        Self { only: Some(hash), ..Self::from(Bucket(0)) }
    }

    /// Sweeps the whole index.
    pub fn run(buckets: &Buckets, visitor: &mut impl Visitor) -> Result<()> {
        buckets.meta()?;
        let mut sweep = Self::from(Bucket(0));
        while sweep.step(buckets, visitor)? {}
        Ok(())
    }

    pub fn is_over(&self) -> bool {
        self.next.is_none()
    }

    /// Makes one visit, unless all are made. After an error it goes on with the next bucket.
    pub fn step(&mut self, buckets: &Buckets, visitor: &mut impl Visitor) -> Result<bool> {
        let Some(number) = self.next else { return Ok(false) };
        let mut is_bucket_done = false;
        let hash = self.only.unwrap_or(Bucket(number).first_hash());
        let outcome = buckets.with_chain(hash, |chain, HashRange { bucket, .. }| {
            match self.next_tree(chain)? {
                Some((mut tree, _)) if tree.count() == 0 => _ = tree.free_some(chain)?,
                Some((mut tree, hash)) => {
                    let (id, end) = (tree.id(), tree.path_to(chain, hash)?.end);
                    if visitor.leaf(chain, &mut tree, hash)? == Visit::Done {
                        let next_tree = id.checked_add(1).map(|id| (id, ValueHash::default()));
                        self.leaf = end.map(|end| (id, end)).or(next_tree);
                    }
                }
                None => is_bucket_done = visitor.chain(chain, bucket)? == Visit::Done,
            }
            Ok(())
        });
        if is_bucket_done || outcome.is_err() {
            let count = buckets.directory.buckets();
            let is_last = number + 1 >= count;
            let is_over =
                self.only.is_some() || is_last && (number < self.first || self.first == 0);
            let next = if is_last { 0 } else { number + 1 };
            self.next = (!is_over && next != self.first).then_some(next);
            self.leaf = Some(Default::default());
        }
        outcome.map(|()| true)
    }

    /// The tree of the next leaf, with its stub latched, and a hash in that leaf.
    fn next_tree(&self, chain: &mut Chain) -> Result<Option<(Tree, ValueHash)>> {
        let Some((from, hash)) = self.leaf else { return Ok(None) };
        let stubs = chain.collect(|at, page| {
            let mut stubs = Vec::new();
            for found in page.entries() {
                if let (Payload::Tree(stub), slot) = found.map(|it| (it.entry.payload, it.slot))? {
                    stubs.push((stub.id.get(), at, slot));
                }
            }
            Ok(stubs)
        })?;
        let next = stubs.into_iter().filter(|&(id, ..)| id >= from).min_by_key(|&(id, ..)| id);
        let Some((id, page, slot)) = next else { return Ok(None) };
        let at = chain.latch(page)?;
        let found = chain.page(at).at(slot).map_err(chain.file.blame(page))?;
        let hash = if id == from { hash } else { ValueHash::default() };
        Ok(StubAt::of(at, &found).map(|stub| (Tree(stub), hash)))
    }
}
