//! Finding the leaf of a hash, and a value in it.

use pagecache::PageNo;
use smallvec::SmallVec;

use crate::error::Result;
use crate::format::{
    BranchPage, ChainPage, Key, Malformed, Pointer, Slot, Stub, Tag, ValueHash, copies, ensure,
};
use crate::values::{Pages, Record, Value};

/// The way from a tree's root to one leaf.
pub(crate) struct Path {
    pub branches: SmallVec<[Turn; 3]>,
    pub leaf: PageNo,
    /// Where the hashes of the next leaf start, if there is one.
    pub end: Option<ValueHash>,
}

#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub page: PageNo,
    /// The child that the path goes on to.
    pub place: usize,
    pub children: usize,
}

impl Path {
    /// Reads the branches, and not the leaf. `stub` is in the page `home`.
    pub fn to(
        pages: &mut impl Pages,
        (home, stub): (PageNo, &Stub),
        hash: ValueHash,
    ) -> Result<Self> {
        let root = stub.root.get().ok_or_else(|| pages.corrupt(home, "a stub has no root"))?;
        let mut path = Self { branches: SmallVec::new(), leaf: root, end: None };
        let mut level = (stub.pages == 1).then_some(0);
        while level != Some(0) {
            let page = path.leaf;
            pages.look(page, |body| {
                let branch = BranchPage::of(body, stub.id.get())?;
                ensure(level.is_none_or(|it| it == branch.level), "it is on the wrong level")?;
                let (place, children) = (branch.place_of(hash), branch.children);
                let end = children.get(place + 1).map(|next| next.start());
                ensure(end.is_none_or(|end| end > hash), "its children are out of order")?;
                path.branches.push(Turn { page, place, children: children.len() });
                (path.leaf, path.end) = (children[place].page(), end.or(path.end));
                level = Some(branch.level - 1);
                Ok(())
            })?;
        }
        Ok(path)
    }

    /// The page at `depth`, where the root's is zero.
    pub fn page(&self, depth: usize) -> PageNo {
        self.branches.get(depth).map_or(self.leaf, |turn| turn.page)
    }
}

/// A member of a leaf.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub slot: Slot,
    pub copies: u64,
    pub pointer: Option<Pointer>,
}

/// The members of `leaf` that are `value`, or point to a value with its `hash`.
pub(super) fn candidates(
    leaf: &ChainPage,
    hash: ValueHash,
    value: Option<&[u8]>,
) -> Result<SmallVec<[Stored; 1]>, Malformed> {
    let mut candidates = SmallVec::new();
    for found in leaf.tagged(Tag::of_member(hash)) {
        let (found, key) = found.map(|found| (found, found.entry.key))?;
        let is_candidate = match key {
            Key::Inline(stored) => Some(stored) == value,
            Key::Outside(_) => key.may_be(hash.0, &[]),
        };
        if is_candidate {
            let copies = copies(&found.entry)?;
            candidates.push(Stored { slot: found.slot, copies, pointer: key.pointer() });
        }
    }
    Ok(candidates)
}

/// The candidate that is `value`.
pub(super) fn confirm(
    pages: &mut impl Pages,
    candidates: &[Stored],
    value: Value<'_>,
) -> Result<Option<Stored>> {
    for &candidate in candidates {
        let Some(pointer) = candidate.pointer else { return Ok(Some(candidate)) };
        if Value::Stored(&Record::load(pages, pointer)?).equals(pages, value)? {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}

/// How many copies of `value`, which has `hash`, the tree of `stub` holds.
pub(crate) fn copies_of(
    pages: &mut impl Pages,
    (home, stub): (PageNo, &Stub),
    (hash, value): (ValueHash, &[u8]),
) -> Result<u64> {
    if stub.count == 0 {
        return Ok(0);
    }
    let leaf = Path::to(pages, (home, stub), hash)?.leaf;
    let candidates = pages
        .look(leaf, |body| candidates(ChainPage::leaf(body, stub.id.get())?, hash, Some(value)))?;
    Ok(confirm(pages, &candidates, Value::Bytes(value))?.map_or(0, |stored| stored.copies))
}
