//! Deciding which of the entries in an index's pages still live, and copying those.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use pagecache::{Lsn, PageNo};
use wal::{Durability, Logging, Store};

use super::inventory::{Inventory, Pages};
use crate::bulk::BulkLoad;
use crate::error::Result;
use crate::file::{self, IndexFile};
use crate::format::{ChainPage, Entry, ListPage, Payload, Settings, Stub};
use crate::pairs::Pairs;
use crate::read::{Cursor, Scan, StreamSource};
use crate::upkeep::Writer;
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
    /// Whether the metapage was lost. The new index then has the default options, and if the old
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
    let report = SalvagedIndex {
        name: name.to_owned(),
        has_lost_options: settings.is_none(),
        is_mixed: inventory.has_pages_ahead && !pages.is_at_rest,
        ..SalvagedIndex::default()
    };
    let mut copier = Copier { pages, inventory, settings, new, report };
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
}

/// A list's key and stub, as of the page that held them.
type Stubs = BTreeMap<u64, (Lsn, Vec<u8>, Stub)>;

impl Copier<'_> {
    fn copy_live(&mut self) -> Result<()> {
        let (mut load, mut stubs) =
            (BulkLoad::new(&self.new, Durability::Buffered, LOAD_MEMORY_BYTES), Stubs::new());
        for (page, link) in self.inventory.chain_pages.clone() {
            self.for_each_entry(page, |copier, entry, verdict| match entry.payload {
                Payload::Value(value) if verdict == Verdict::Live => {
                    load.push_edit(&copier.insertion(entry.key, value))
                }
                Payload::Stub(stub) if verdict != Verdict::Superseded => {
                    if stubs.get(&stub.id.get()).is_none_or(|&(lsn, ..)| lsn < link.lsn) {
                        stubs.insert(stub.id.get(), (link.lsn, entry.key.to_vec(), *stub));
                    }
                    Ok(())
                }
                _ => Ok(()),
            })?;
        }
        self.copy_lists(&stubs, &mut load)?;
        load.finish().map(drop)
    }

    fn copy_lists(&mut self, stubs: &Stubs, load: &mut BulkLoad) -> Result<()> {
        for (id, mut parts) in std::mem::take(&mut self.inventory.lists) {
            // A page keeps its start for life, so where two overlap, the first here is the newer.
            parts.sort_unstable_by_key(|part| (part.start, Reverse(part.lsn)));
            let owner = stubs.get(&id);
            let mut floor = owner.map_or(0, |(.., stub)| stub.floor.get());
            for part in parts {
                let body = self.pages.read(part.page).ok().flatten();
                let Some(list) = body.as_ref().and_then(|body| ListPage::of(body, id).ok()) else {
                    self.inventory.damaged.insert(part.page);
                    continue;
                };
                for (_, value) in list.values_from(floor).flatten() {
                    match owner {
                        Some((_, key, _)) if !Entry::of_value(key, value).is_too_large() => {
                            load.push_edit(&self.insertion(key, value))?;
                        }
                        _ => self.report.keyless_values += 1,
                    }
                }
                floor = floor.max(list.ordinals().end);
            }
        }
        Ok(())
    }

    /// Copies what the new index still lacks. Equal entries within one page are all real.
    fn copy_maybe_repeated(&mut self) -> Result<()> {
        if !self.report.is_mixed {
            return Ok(());
        }
        let (mut lacking, streams) = (Pairs::default(), StreamSource::new(&self.new.buckets));
        for page in self.inventory.chain_pages.clone().into_keys() {
            lacking.clear();
            self.for_each_entry(page, |_, entry, verdict| {
                if let (Payload::Value(value), Verdict::MaybeRepeated) = (entry.payload, verdict)
                    && !holds(&streams, entry.key, value)?
                {
                    lacking.push(entry.key, value);
                }
                Ok(())
            })?;
            for (key, value) in lacking.iter() {
                self.new.commit(&mut [self.insertion(key, value)], Durability::Buffered)?;
            }
        }
        Ok(())
    }

    fn for_each_entry(
        &mut self,
        page: PageNo,
        mut visit: impl FnMut(&Self, Entry<'_>, Verdict) -> Result<()>,
    ) -> Result<()> {
        // A failing disk may refuse a page that it has served before.
        let Ok(Some(body)) = self.pages.read(page) else {
            self.inventory.damaged.insert(page);
            return Ok(());
        };
        for found in ChainPage::of(&body).entries() {
            match found.map(|found| found.entry) {
                Ok(entry) if !entry.is_too_large() => {
                    visit(self, entry, self.verdict(page, entry.key))?
                }
                _ => _ = self.inventory.damaged.insert(page),
            }
        }
        Ok(())
    }

    fn verdict(&self, page: PageNo, key: &[u8]) -> Verdict {
        let link = self.inventory.chain_pages[&page];
        match self.settings.and_then(|settings| self.inventory.owner(settings.hash(key))) {
            Some(owner) if owner.primary == page => Verdict::Live,
            Some(owner) if Some(owner.primary) != link.primary && owner.supersedes(link.lsn) => {
                Verdict::Superseded
            }
            _ if self.report.is_mixed => Verdict::MaybeRepeated,
            _ => Verdict::Live,
        }
    }

    fn insertion<'e>(&self, key: &'e [u8], value: &'e [u8]) -> Edit<'e> {
        Edit::of_stored(&self.new.buckets.file.settings, Action::Insert, key, value)
    }
}

fn holds(streams: &Arc<StreamSource>, key: &[u8], value: &[u8]) -> Result<bool> {
    let cursor = Cursor::over_key(streams, key, Durability::Buffered)?;
    let mut entries = Scan::new(streams, cursor);
    while let Some((_, held)) = entries.try_next()? {
        if held == value {
            return Ok(true);
        }
    }
    Ok(false)
}
