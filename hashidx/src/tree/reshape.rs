//! Splitting, merging and moving the pages of a tree, in steps that each leave a sound one.

use pagecache::PageNo;
use zerocopy::IntoBytes;

use super::search::Path;
use super::stub::{Branch, Tree};
use crate::bucket::Chain;
use crate::error::{Error, Result};
use crate::file::Latched;
use crate::format::{BranchPage, CHILDREN_MAX, ChainPage, Child, Room, ValueHash, ops};
use crate::space::{Role, Step};

/// Takes one step towards splitting the leaf of `path`, which is latched and stays so. The hashes
/// that are `coming` to it count as if they were there.
pub(super) fn split(
    tree: &mut Tree,
    chain: &mut Chain,
    path: &Path,
    coming: impl Iterator<Item = ValueHash>,
) -> Result<()> {
    let Some(depth) = path.branches.iter().rposition(|turn| turn.children < CHILDREN_MAX) else {
        return add_root(tree, chain, path);
    };
    let mut parent = tree.latch_branch(chain, path.page(depth))?;
    let place = path.branches[depth].place + 1;
    let mut link = |step: &mut Step, tree: &mut Tree, start, fresh: Latched| {
        parent.children.insert(place, Child::new(start, fresh.page));
        tree.write_branch(step, parent.at, parent.level, &parent.children, place);
        tree.set_shape(step, None, 1);
    };
    let fresh = if depth + 1 == path.branches.len() {
        let leaf = tree.latch_leaf(chain, path.leaf)?;
        let middle = middle_of(chain, leaf, coming)?;
        let settings = chain.file.settings;
        let upper = chain.page(leaf).select(|member, _| settings.member_hash(member) >= middle);
        let upper = upper.map_err(chain.file.blame(leaf.page))?;
        let mut step = chain.step();
        let fresh = step.allocate(Role::Other)?;
        step.change.write(fresh.held, 0, ChainPage::leaf_header(tree.id()).as_bytes());
        ops::move_slots(step.change, leaf.held, fresh.held, upper);
        link(&mut step, tree, middle, fresh);
        step.commit().map(|()| fresh)?
    } else {
        let full = tree.latch_branch(chain, path.page(depth + 1))?;
        let (lower, upper) = full.children.split_at(full.children.len() / 2);
        let mut step = chain.step();
        let fresh = step.allocate(Role::Other)?;
        tree.write_branch(&mut step, full.at, full.level, lower, lower.len());
        tree.write_branch(&mut step, fresh, full.level, upper, 0);
        link(&mut step, tree, upper[0].start(), fresh);
        step.commit()?;
        chain.release(full.at);
        fresh
    };
    chain.release(fresh);
    chain.release(parent.at);
    Ok(())
}

fn add_root(tree: &mut Tree, chain: &mut Chain, path: &Path) -> Result<()> {
    let (level, only) = (path.branches.len() as u8 + 1, Child::new(ValueHash(0), path.page(0)));
    let mut step = chain.step();
    let root = step.allocate(Role::Other)?;
    tree.write_branch(&mut step, root, level, &[only], 0);
    tree.set_shape(&mut step, Some(root.page), 1);
    step.commit()?;
    chain.release(root);
    Ok(())
}

/// A hash that has some of the leaf's below it.
fn middle_of(
    chain: &Chain,
    leaf: Latched,
    coming: impl Iterator<Item = ValueHash>,
) -> Result<ValueHash> {
    let mut hashes: Vec<_> = coming.collect();
    for found in chain.page(leaf).entries() {
        let member = found.map_err(chain.file.blame(leaf.page))?.entry.key;
        hashes.push(chain.file.settings.member_hash(member));
    }
    let half = hashes.len() / 2;
    let (lower, &mut middle, upper) = hashes.select_nth_unstable(half);
    if lower.iter().any(|&hash| hash < middle) {
        return Ok(middle);
    }
    upper.iter().copied().filter(|&hash| hash > middle).min().ok_or(Error::Full)
}

impl Tree {
    /// Merges the pages on the way to `hash` with their neighbours, where two fill no more than three
    /// quarters of one. Returns whether it did, after which there may be more to merge.
    pub fn merge_at(&mut self, chain: &mut Chain, hash: ValueHash) -> Result<bool> {
        let path = self.path_to(chain, hash)?;
        if path.branches.first().is_some_and(|root| root.children == 1) {
            let mut step = chain.step();
            step.file.free(step.change, path.page(0))?;
            self.set_shape(&mut step, Some(path.page(1)), -1);
            return step.commit().map(|()| true);
        }
        for turn in path.branches.iter().rev() {
            let mut parent = self.latch_branch(chain, turn.page)?;
            let mut has_merged = false;
            for right in [turn.place + 1, turn.place] {
                let has_pair = (1..parent.children.len()).contains(&right);
                has_merged = has_merged || has_pair && self.merge(chain, &mut parent, right)?;
            }
            chain.release(parent.at);
            if has_merged {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Merges the child at `place` into the one before it, if they are small enough.
    fn merge(&mut self, chain: &mut Chain, parent: &mut Branch, place: usize) -> Result<bool> {
        let (file, pages) = (chain.file, [place - 1, place].map(|at| parent.children[at].page()));
        file.ensure(pages[0] != pages[1], parent.at.page, "it links to one page twice")?;
        let (level, above) = (parent.level, parent.at.page);
        let mut unlink = |step: &mut Step, tree: &mut Self| {
            parent.children.remove(place);
            tree.write_branch(step, parent.at, parent.level, &parent.children, place);
            tree.set_shape(step, None, -1);
        };
        let (pair, fits);
        if level == 1 {
            pair = [self.latch_leaf(chain, pages[0])?, self.latch_leaf(chain, pages[1])?];
            let mut room = Room::OF_EMPTY_PAGE.share(3, 4);
            fits = pair.iter().all(|&leaf| room.take_all(chain.page(leaf).room().taken()));
            if fits {
                let all = chain.page(pair[1]).select(|_, _| true).map_err(file.blame(pages[1]))?;
                let mut step = chain.step();
                ops::move_slots(step.change, pair[1].held, pair[0].held, all);
                file.free(step.change, pages[1])?;
                unlink(&mut step, self);
                step.commit()?;
            }
        } else {
            let (left, right) =
                (self.latch_branch(chain, pages[0])?, self.latch_branch(chain, pages[1])?);
            let are_below = left.level + 1 == level && right.level + 1 == level;
            file.ensure(are_below, above, "its children are on the wrong level")?;
            let children = [&left.children[..], &right.children].concat();
            (pair, fits) = ([left.at, right.at], children.len() <= CHILDREN_MAX * 3 / 4);
            if fits {
                let mut step = chain.step();
                self.write_branch(&mut step, left.at, left.level, &children, left.children.len());
                file.free(step.change, pages[1])?;
                unlink(&mut step, self);
                step.commit()?;
            }
        }
        pair.into_iter().for_each(|child| chain.release(child));
        Ok(fits)
    }

    /// Moves the pages on the way to `hash` that lie at or past `limit`.
    pub fn move_path_below(
        &mut self,
        chain: &mut Chain,
        hash: ValueHash,
        limit: PageNo,
    ) -> Result<()> {
        let (path, mut parent) = (self.path_to(chain, hash)?, None::<(Latched, usize)>);
        for depth in 0..=path.branches.len() {
            let turn = path.branches.get(depth);
            let old = match turn {
                Some(turn) => self.latch_branch(chain, turn.page)?.at,
                None => self.latch_leaf(chain, path.leaf)?,
            };
            let new = chain.move_page(limit, old, |step, page| {
                match parent {
                    Some((at, place)) => {
                        let offset = BranchPage::offset(place) + Child::PAGE_OFFSET;
                        step.change.write(at.held, offset, &page.get().to_le_bytes());
                    }
                    None => self.set_shape(step, Some(page), 0),
                }
                Ok(())
            })?;
            let above = parent.replace((new, turn.map_or(0, |turn| turn.place)));
            above.into_iter().for_each(|(at, _)| chain.release(at));
        }
        parent.into_iter().for_each(|(leaf, _)| chain.release(leaf));
        Ok(())
    }
}
