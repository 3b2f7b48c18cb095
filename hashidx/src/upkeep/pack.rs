//! Packing trees and chains into fewer pages.

use super::keys::dissolve_if_small;
use super::squeeze::squeeze;
use super::sweep::{Visit, Visitor};
use crate::bucket::Chain;
use crate::error::Result;
use crate::format::{Bucket, Key, ValueHash};
use crate::tree::Tree;

/// Merges sparse leaves, dissolves small trees, and shortens chains.
pub(super) struct Packer;

impl Visitor for Packer {
    fn leaf(&mut self, chain: &mut Chain, tree: &mut Tree, hash: ValueHash) -> Result<Visit> {
        if tree.merge_at(chain, hash)? {
            return Ok(Visit::Again);
        }
        let (at, slot) = (tree.0.at, tree.0.slot);
        let stub = chain.page(at).at(slot).map_err(chain.file.blame(at.page))?.entry;
        let (Key::Inline(key), true) = (stub.key, tree.is_one_leaf()) else {
            return Ok(Visit::Done);
        };
        let key = key.to_vec();
        let is_emptied = match dissolve_if_small(chain, &key) {
            Err(error) if error.is_disk_full() => false,
            outcome => outcome?,
        };
        Ok(if is_emptied { Visit::Again } else { Visit::Done })
    }

    fn chain(&mut self, chain: &mut Chain, _: Bucket) -> Result<Visit> {
        squeeze(chain).map(|_| Visit::Done)
    }
}
