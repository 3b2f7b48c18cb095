//! Deciding which of the entries in an index's pages still live, and copying those.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use pagecache::{Lsn, PageNo};
use wal::{Durability, Logging, Store};

use super::inventory::{Inventory, Pages};
use crate::bulk::BulkLoad;
use crate::error::Result;
use crate::file::{self, IndexFile, SetTypes};
use crate::format::{ChainPage, Entry, Key, Payload, Pointer, Settings, Stub, copies};
use crate::read::IndexView;
use crate::upkeep::Writer;
use crate::v1::{ListPage, ListStub};
use crate::values::{Record, Value};
use crate::write::{Action, Edit};

const LOAD_MEMORY_BYTES: usize = 64 << 20;

/// What became of one index.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SalvagedIndex {
    /// Its name. If that was lost, the first index gets
    /// [`DEFAULT_NAME`](crate::DEFAULT_NAME) and the others `file-N`.
    pub name: String,
    /// The entries in the new index.
    pub copied: u64,
    /// The entries that it should have had, if that is known.
    pub expected: Option<u64>,
    /// The pages that could not be read or trusted.
    pub damaged_pages: Vec<PageNo>,
    /// Values that were readable, but whose key was not. They are not copied.
    pub keyless_values: u64,
    /// Values whose entry was readable, but not all of the pages that held them. They are not copied.
    pub unreadable_values: u64,
    /// Whether the metapage was lost. The new index then has the default options and no types, and if the old
    /// one was hash-only, its keys are hashes under a seed that nobody knows.
    pub has_lost_options: bool,
    /// Whether the pages were from different moments. Entries that were moving between pages may be
    /// missing, and an entry that several pages of a bucket held was copied once.
    pub is_mixed: bool,
}

/// What is known of an entry in a readable page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Live,
    /// Another page may hold this very entry too.
    MaybeRepeated,
    /// Newer pages answer for its key.
    Superseded,
}

/// Copies the index in `pages` to the index `name` in `store`.
pub(super) fn index(pages: &Pages, store: &Store, name: &str) -> Result<SalvagedIndex> {
    let (settings, inventory) = (pages.settings()?, Inventory::of(pages));
    file::create(store, name, Logging::Logged)?;
    let new = Writer::open(IndexFile::open(
        store,
        file::find(store, name)?,
        settings.unwrap_or_default(),
    )?)?;
    if let Some(types) = pages.types() {
        new.buckets.file.set_types(&types, SetTypes::Always)?;
    }
    let report = SalvagedIndex {
        name: name.to_owned(),
        has_lost_options: settings.is_none(),
        is_mixed: inventory.has_pages_ahead && !pages.is_at_rest,
        ..SalvagedIndex::default()
    };
    let mut copier =
        Copier { pages, inventory, settings, new, report, unreadable: BTreeMap::new() };
    copier.copy_live()?;
    copier.copy_maybe_repeated()?;
    let Copier { inventory, new, report, .. } = copier;
    let damaged_pages = inventory.damaged.into_iter().collect();
    Ok(SalvagedIndex { copied: new.buckets.file.len()?, damaged_pages, ..report })
}

struct Copier<'a> {
    pages: &'a Pages,
    inventory: Inventory,
    /// Those of the old index.
    settings: Option<Settings>,
    new: Writer,
    report: SalvagedIndex,
    /// The pointers of each chain page that are counted as lost already.
    unreadable: BTreeMap<PageNo, Vec<Pointer>>,
}

/// A stub with its key, as of the newest page that held them.
type ById<S> = BTreeMap<u64, (Lsn, Vec<u8>, S)>;

#[derive(Default)]
struct Stubs {
    trees: ById<Stub>,
    lists: ById<ListStub>,
}

impl Copier<'_> {
    fn copy_live(&mut self) -> Result<()> {
        let new = self.new.clone();
        let mut load =
            BulkLoad::new(&new.buckets.file.store, &new, Durability::Buffered, LOAD_MEMORY_BYTES);
        let mut stubs = Stubs::default();
        for (page, link) in self.inventory.chain_pages.clone() {
            self.for_each_entry(page, |copier, (key, value), payload, verdict| {
                match (payload, verdict) {
                    (Payload::Value(_), Verdict::Live) => {
                        return copier.copy(&mut load, key, value);
                    }
                    (Payload::Value(_), _) | (_, Verdict::Superseded) => {}
                    (Payload::Tree(stub), _) => {
                        keep_newer(&mut stubs.trees, stub.id.get(), (link.lsn, key, *stub))
                    }
                    (Payload::List(stub), _) => {
                        let stub = ListStub::of(stub);
                        keep_newer(&mut stubs.lists, stub.id.get(), (link.lsn, key, stub));
                    }
                }
                Ok(())
            })?;
        }
        self.copy_lists(&stubs, &mut load)?;
        load.finish()?;
        self.copy_trees(&stubs)
    }

    fn copy(&self, load: &mut BulkLoad, key: &[u8], value: &[u8]) -> Result<()> {
        let edit = Edit::of_stored(self.new.settings(), Action::Insert, key, value);
        // The load would write a large value twice.
        if edit.needs_parts() { self.insert(key, value) } else { load.push_edit(&edit) }
    }

    fn copy_lists(&mut self, stubs: &Stubs, load: &mut BulkLoad) -> Result<()> {
        for (id, mut parts) in std::mem::take(&mut self.inventory.lists) {
            // A page keeps its start for life, so where two overlap, the first here is the newer.
            parts.sort_unstable_by_key(|part| (part.start, Reverse(part.lsn)));
            let owner = stubs.lists.get(&id);
            let mut floor = owner.map_or(0, |(.., stub)| stub.floor.get());
            for part in parts {
                let body = self.pages.read(part.page).ok().flatten();
                let Some(list) = body.as_ref().and_then(|body| ListPage::of(body, id).ok()) else {
                    self.inventory.damaged.insert(part.page);
                    continue;
                };
                for (_, value) in list.values_from(floor).flatten() {
                    match owner {
                        Some((_, key, _)) => self.copy(load, key, value)?,
                        None => self.report.keyless_values += 1,
                    }
                }
                floor = floor.max(list.ordinals().end);
            }
        }
        Ok(())
    }

    /// A leaf names its tree, so a damaged branch costs nothing.
    fn copy_trees(&mut self, stubs: &Stubs) -> Result<()> {
        // Without damage, a tree that has no stub was removed.
        let may_lack_stubs = !self.inventory.damaged.is_empty();
        for (page, id) in std::mem::take(&mut self.inventory.leaves) {
            let Some(leaf) = self.copy_of(page) else { continue };
            let owner = stubs.trees.get(&id);
            for member in leaf.entries().flatten().map(|found| found.entry) {
                let Ok(copies) = copies(&member) else { continue };
                let Some((_, key, stub)) = owner else {
                    self.report.keyless_values += if may_lack_stubs { copies } else { 0 };
                    continue;
                };
                let copies = copies.min(stub.count.get());
                let value = match member.key.pointer().filter(|_| copies > 0) {
                    None => Some(member.key.bytes().to_vec()),
                    Some(pointer) => self
                        .read_record(pointer, copies, |settings, (its_key, value)| {
                            its_key == key && settings.value_hash(value).0 == pointer.hash
                        })
                        .map(|(_, value)| value),
                };
                let Some(value) = value else { continue };
                if !(self.report.is_mixed && self.holds(key, &value)?) {
                    (0..copies).try_for_each(|_| self.insert(key, &value))?;
                }
            }
        }
        Ok(())
    }

    /// Copies what the new index still lacks. Equal entries within one page are all real.
    fn copy_maybe_repeated(&mut self) -> Result<()> {
        if !self.report.is_mixed {
            return Ok(());
        }
        for page in self.inventory.chain_pages.clone().into_keys() {
            let mut copied = HashSet::new();
            self.for_each_entry(page, |copier, (key, value), payload, verdict| {
                if let (Payload::Value(_), Verdict::MaybeRepeated) = (payload, verdict) {
                    let hashes = (
                        copier.new.settings().hash(key).0,
                        copier.new.settings().value_hash(value).0,
                    );
                    if copied.contains(&hashes) || !copier.holds(key, value)? {
                        copied.insert(hashes);
                        copier.insert(key, value)?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn for_each_entry(
        &mut self,
        page: PageNo,
        mut visit: impl FnMut(&Self, (&[u8], &[u8]), Payload<'_>, Verdict) -> Result<()>,
    ) -> Result<()> {
        let Some(copy) = self.copy_of(page) else { return Ok(()) };
        for found in copy.entries() {
            let Some(Entry { key, payload }) =
                found.ok().map(|it| it.entry).filter(|it| !it.is_too_large())
            else {
                self.inventory.damaged.insert(page);
                continue;
            };
            let verdict = self.verdict(page, key);
            let Some(pointer) = key.pointer() else {
                visit(self, (key.bytes(), payload.bytes()), payload, verdict)?;
                continue;
            };
            let is_ours = |settings: &Settings, (key, _): (&[u8], &[u8])| {
                settings.hash(key).0 == pointer.hash
            };
            if verdict != Verdict::Superseded
                && self.unreadable.get(&page).is_none_or(|lost| !lost.contains(&pointer))
            {
                match self.read_record(pointer, 1, is_ours) {
                    Some((key, value)) => visit(self, (&key, &value), payload, verdict)?,
                    None => self.unreadable.entry(page).or_default().push(pointer),
                }
            }
        }
        Ok(())
    }

    /// A failing disk may refuse a page that it has served before.
    fn copy_of(&mut self, page: PageNo) -> Option<ChainPage> {
        let copy = self.pages.read(page).ok().flatten().map(|body| ChainPage::of(&body).clone());
        self.inventory.damaged.extend(copy.is_none().then_some(page));
        copy
    }

    /// The key and the value of a record, or else it counts so many `copies` as lost. A page from
    /// another moment may have a foreign record in its place, which `is_ours` tells.
    fn read_record(
        &mut self,
        pointer: Pointer,
        copies: u64,
        is_ours: impl Fn(&Settings, (&[u8], &[u8])) -> bool,
    ) -> Option<(Vec<u8>, Vec<u8>)> {
        let pages = &mut { self.pages };
        let read = Record::load(pages, pointer).and_then(|record| {
            Ok((record.key(pages)?.into_owned(), Value::Stored(&record).bytes(pages)?.into_owned()))
        });
        let pair = read
            .ok()
            .filter(|(key, value)| self.settings.is_none_or(|it| is_ours(&it, (key, value))));
        self.report.unreadable_values += if pair.is_none() { copies } else { 0 };
        pair
    }

    fn verdict(&self, page: PageNo, key: Key<'_>) -> Verdict {
        let link = self.inventory.chain_pages[&page];
        match self.settings.and_then(|settings| self.inventory.owner(settings.hash_of(key))) {
            Some(owner) if owner.primary == page => Verdict::Live,
            Some(owner) if Some(owner.primary) != link.primary && owner.supersedes(link.lsn) => {
                Verdict::Superseded
            }
            _ if self.report.is_mixed => Verdict::MaybeRepeated,
            _ => Verdict::Live,
        }
    }

    fn insert(&self, key: &[u8], value: &[u8]) -> Result<()> {
        let edit = Edit::of_stored(self.new.settings(), Action::Insert, key, value);
        self.new.insert(&edit, Durability::Buffered).map(drop)
    }

    fn holds(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        Ok(IndexView::of(&self.new.buckets, Durability::Buffered).copies(key, value, 1)?.0 > 0)
    }
}

fn keep_newer<S>(stubs: &mut ById<S>, id: u64, (lsn, key, stub): (Lsn, &[u8], S)) {
    if stubs.get(&id).is_none_or(|&(kept, ..)| kept < lsn) {
        stubs.insert(id, (lsn, key.to_vec(), stub));
    }
}
