//! The values of one key, as the edits of a commit so far leave them.

use smallvec::SmallVec;

use super::edit::Edit;
use super::fact::Fact;
use crate::bucket::{Chain, InChain, KeyEntries};
use crate::error::Result;
use crate::format::ValueHash;
use crate::tree::copies_of;
use crate::values::{Record, Value};

#[derive(Default)]
pub(super) struct KeyState<'e> {
    /// What is left of those in the chain.
    pub stored: KeyEntries,
    pub dropped: SmallVec<[InChain; 2]>,
    pub added: SmallVec<[&'e Edit<'e>; 2]>,
    /// The values that are removed from the tree, one by one.
    pub from_tree: SmallVec<[(ValueHash, &'e [u8]); 1]>,
    is_tree_cleared: bool,
}

impl<'e> KeyState<'e> {
    pub fn left_in_tree(&self) -> u64 {
        let tree = self.stored.tree.filter(|_| !self.is_tree_cleared);
        tree.map_or(0, |tree| tree.stub.count.get().saturating_sub(self.from_tree.len() as u64))
    }

    pub fn is_empty(&self) -> bool {
        self.stored.count + self.added.len() == 0 && self.left_in_tree() == 0
    }

    /// Whether `fact` is true, before any edit.
    pub fn bears_out(&self, chain: &mut Chain, fact: Fact, value: &[u8]) -> Result<bool> {
        if !fact.is_of_value {
            return Ok(fact.holds(self.left_in_tree().saturating_add(self.stored.count as u64)));
        }
        let mut copies = 0;
        for &stored in &self.stored.values {
            copies += u64::from(copies < fact.enough() && is_equal(chain, stored, value)?);
        }
        if let Some(tree) = self.stored.tree {
            let member = (chain.file.settings.value_hash(value), value);
            copies = copies.saturating_add(copies_of(chain, (tree.at.page, &tree.stub), member)?);
        }
        Ok(fact.holds(copies))
    }

    /// Returns how many values there were.
    pub fn remove_all(&mut self) -> u64 {
        let count = self.left_in_tree().wrapping_add((self.stored.count + self.added.len()) as u64);
        self.added.clear();
        self.dropped.extend((0..self.stored.values.len()).rev().map(|at| self.stored.forget(at)));
        self.is_tree_cleared = true;
        count
    }

    /// Returns whether the key had `value`.
    pub fn remove_one(&mut self, chain: &mut Chain, value: &'e [u8]) -> Result<bool> {
        for at in 0..self.added.len() {
            if self.added[at].value.equals(chain, Value::Bytes(value))? {
                self.added.swap_remove(at);
                return Ok(true);
            }
        }
        for at in 0..self.stored.values.len() {
            if is_equal(chain, self.stored.values[at], value)? {
                self.dropped.push(self.stored.forget(at));
                return Ok(true);
            }
        }
        let Some(tree) = self.stored.tree.filter(|_| self.left_in_tree() > 0) else {
            return Ok(false);
        };
        let member = (chain.file.settings.value_hash(value), value);
        let taken = self.from_tree.iter().filter(|&&other| other == member).count() as u64;
        let has_more = copies_of(chain, (tree.at.page, &tree.stub), member)? > taken;
        self.from_tree.extend(has_more.then_some(member));
        Ok(has_more)
    }
}

fn is_equal(chain: &mut Chain, stored: InChain, value: &[u8]) -> Result<bool> {
    match stored.pointer {
        Some(pointer) => {
            Value::Stored(&Record::load(chain, pointer)?).equals(chain, Value::Bytes(value))
        }
        None => Ok(chain.change.page(stored.held)[stored.offset..][..stored.bytes] == *value),
    }
}
