//! A shortcut, like that for inserts, to add or remove one small value of a key that has a tree.

use pagecache::{Body, PageNo};
use wal::{Change, Durability, Held};

use super::count::Count;
use super::edit::{Action, Edit};
use super::shortcut::{self, Outcome};
use crate::bucket::{Buckets, StubAt, covering, prefetch_arena, prefetch_slots};
use crate::error::{Error, Result};
use crate::file::{IndexFile, Latched};
use crate::format::{ChainPage, Entry, Found, Key, Malformed, Tag, Totals, copies, ops};
use crate::tree::{MEMBER_BYTES_MAX, Path, Tree};
use crate::values::{Pages, Value};

/// Commits `edit` if it changes only a leaf and the stub, and makes no upkeep due.
pub(crate) fn commit_member(
    buckets: &Buckets,
    count: &dyn Count,
    edit: &Edit<'_>,
    durability: Durability,
) -> Outcome {
    shortcut::attempt(buckets, count, durability, |change| {
        stage(buckets, change, edit).map(|entries| Totals { entries, load: 0 })
    })
}

/// Returns by how much it changes the number of values.
fn stage<'a>(buckets: &'a Buckets, change: &mut Change<'a>, edit: &Edit<'_>) -> Option<i64> {
    let (Action::Insert | Action::RemoveValue, Value::Bytes(value)) = (edit.action, edit.value)
    else {
        return None;
    };
    (value.len() <= MEMBER_BYTES_MAX).then_some(())?;
    let (file, mut tree) = (&buckets.file, find_tree(buckets, change, edit)?);
    (tree.count() > Tree::DISSOLVED_COUNT_MAX + 1).then_some(())?;

    let hash = file.settings.value_hash(value);
    let path = Path::to(&mut Cached(file), (tree.0.at.page, &tree.0.stub), hash).ok()?;
    let tag = Tag::of_member(hash);
    let leaf =
        change.latch_now(file, prefetch_arena(prefetch_slots(file.locate(path.leaf), tag), tag))?;
    let entries = stage_member(change, (leaf, tree.id()), edit.action, (tag, value))?;
    tree.set_count(file, change, tree.count().wrapping_add_signed(entries));
    Some(entries)
}

/// The key's tree, if its stub is in one of the first two pages of the bucket.
fn find_tree<'a>(buckets: &'a Buckets, change: &mut Change<'a>, edit: &Edit<'_>) -> Option<Tree> {
    let (file, guess) = (&buckets.file, buckets.guess_with_frame(edit.hash));
    let primary = Latched { page: guess.id().page(), held: change.latch_now(file, guess)? };
    covering(change.page(primary.held), edit.hash)?;
    change.touch(primary.held);
    let stub_in = |change: &Change, at: Latched| {
        let found = ChainPage::of(change.page(at.held)).find(edit.hash, edit.key.bytes());
        found.flatten().find_map(|found| StubAt::of(at, &found)).filter(|it| it.long_key.is_none())
    };
    let stub = stub_in(change, primary).or_else(|| {
        let page = ChainPage::of(change.page(primary.held)).next()?;
        let held = change.latch_now(file, file.locate(page))?;
        ChainPage::overflow(change.page(held)).ok()?;
        stub_in(change, Latched { page, held })
    });
    stub.map(Tree)
}

/// The same, in the leaf alone.
fn stage_member(
    change: &mut Change<'_>,
    (leaf, id): (Held, u64),
    action: Action,
    (tag, value): (Tag, &[u8]),
) -> Option<i64> {
    let (page, member) =
        (ChainPage::leaf(change.page(leaf), id).ok()?, Entry::of_value(value, &[]));
    let is_value = |found: Found| matches!(found.entry.key, Key::Inline(stored) if stored == value);
    let found = page.tagged(tag).find(|found| found.map_or(true, is_value)).transpose().ok()?;
    match (action, found) {
        (Action::Insert, None) if page.room().take(member.size()) => {
            ops::insert(change, leaf, tag, member);
            Some(1)
        }
        // A leaf that has halved may have to be merged.
        (Action::RemoveValue, Some(Found { entry, slot, .. }))
            if copies(&entry).ok()? == 1 && !page.room().taken().entries.is_power_of_two() =>
        {
            ops::remove(change, leaf, slot);
            Some(-1)
        }
        _ => None,
    }
}

/// The pages that can be latched at once.
struct Cached<'a>(&'a IndexFile);

impl Pages for Cached<'_> {
    fn page_count(&self) -> u32 {
        self.0.page_count()
    }

    fn corrupt(&self, page: PageNo, problem: &'static str) -> Error {
        self.0.corrupt(page, problem)
    }

    #[inline]
    fn look<T>(
        &mut self,
        page: PageNo,
        visit: impl FnOnce(&Body) -> Result<T, Malformed>,
    ) -> Result<T> {
        let body = self.0.locate(page).read_now().ok_or(Error::Interrupted)?;
        visit(&body).map_err(self.blame(page))
    }
}
