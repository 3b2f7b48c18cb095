//! Deciding which of the entries in an index's pages still live, and copying those.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pagecache::{Lsn, PageNo};
use wal::{Durability, Store};

use super::SalvagedIndex;
use super::pages::Pages;
use super::survey::Survey;
use crate::error::Result;
use crate::format::chain::ChainPage;
use crate::format::entry::{ENTRY_BYTES_MAX, Entry, Payload, Stub};
use crate::format::list::ListPage;
use crate::hash::{Hasher, StoredKey};
use crate::index::HashIndex;
use crate::options::IndexOptions;
use crate::pairs::Pairs;
use crate::read::cursor::Cursor;
use crate::read::streams::Scan;
use crate::write::bulk::BulkLoad;
use crate::write::edit::{Action, Edit};

const LOAD_MEMORY_BYTES: usize = 64 << 20;

/// What is known of an entry in a readable page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Live,
    /// Another page may hold this very entry too.
    MaybeRepeated,
    /// Newer pages answer for its key.
    Superseded,
}

/// Copies the index in `pages` to the index `name` in `store`. If it `is_at_rest`, its pages are
/// from one moment whatever their positions.
pub(super) fn index(
    pages: &Pages,
    is_at_rest: bool,
    store: &Store,
    name: &str,
) -> Result<SalvagedIndex> {
    let (settings, survey) = (pages.settings()?, Survey::of(pages));
    let mut options = IndexOptions::new().durability(Durability::Buffered);
    if let Some(settings) = settings {
        let Hasher { seed, mask } = settings.hasher;
        options = options.keys(settings.keys).fill_percent(settings.fill_percent);
        options = options.seed(seed).hash_mask(mask);
    }
    let report = SalvagedIndex {
        name: name.to_owned(),
        has_lost_options: settings.is_none(),
        is_mixed: survey.has_pages_ahead && !is_at_rest,
        ..SalvagedIndex::default()
    };
    let (new, hasher) = (options.open_in(store, name)?, settings.map(|it| it.hasher));
    let mut copier = Copier { pages, survey, hasher, new, report };
    copier.copy_live()?;
    copier.copy_maybe_repeated()?;
    let Copier { survey, new, report, .. } = copier;
    let damaged_pages = survey.damaged.into_iter().collect();
    Ok(SalvagedIndex { copied: new.len()?, damaged_pages, ..report })
}

struct Copier<'a> {
    pages: &'a Pages,
    survey: Survey,
    /// That of the old index.
    hasher: Option<Hasher>,
    new: HashIndex,
    report: SalvagedIndex,
}

/// A list's key and stub, as of the page that held them.
type Heads = BTreeMap<u64, (Lsn, Vec<u8>, Stub)>;

impl Copier<'_> {
    fn copy_live(&mut self) -> Result<()> {
        let (mut load, mut heads) = (self.new.bulk_load(LOAD_MEMORY_BYTES), Heads::new());
        for (page, link) in self.survey.chain_pages.clone() {
            self.for_each_entry(page, |copier, entry, verdict| match entry.payload {
                Payload::Value(value) if verdict == Verdict::Live => {
                    copier.push(&mut load, entry.key, value)
                }
                Payload::Stub(stub) if verdict != Verdict::Superseded => {
                    if heads.get(&stub.id.get()).is_none_or(|&(lsn, ..)| lsn < link.lsn) {
                        heads.insert(stub.id.get(), (link.lsn, entry.key.to_vec(), *stub));
                    }
                    Ok(())
                }
                _ => Ok(()),
            })?;
        }
        self.copy_lists(&heads, &mut load)?;
        load.finish().map(drop)
    }

    fn copy_lists(&mut self, heads: &Heads, load: &mut BulkLoad) -> Result<()> {
        for (id, mut parts) in std::mem::take(&mut self.survey.lists) {
            // A page keeps its start for life, so where two overlap, the first here is the newer.
            parts.sort_unstable_by_key(|part| (part.start, Reverse(part.lsn)));
            let head = heads.get(&id);
            let mut floor = head.map_or(0, |(.., stub)| stub.floor.get());
            for part in parts {
                let body = self.pages.read(part.page).ok().flatten();
                let Some(list) = body.as_ref().and_then(|body| ListPage::of(body, id).ok()) else {
                    self.survey.damaged.insert(part.page);
                    continue;
                };
                for (_, value) in list.values_from(floor).flatten() {
                    match head {
                        Some((_, key, _)) if key.len() + value.len() <= ENTRY_BYTES_MAX => {
                            self.push(load, key, value)?;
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
        let mut lacking = Pairs::default();
        for page in self.survey.chain_pages.clone().into_keys() {
            lacking.clear();
            self.for_each_entry(page, |copier, entry, verdict| {
                if let (Payload::Value(value), Verdict::MaybeRepeated) = (entry.payload, verdict)
                    && !copier.holds(entry.key, value)?
                {
                    lacking.push(entry.key, value);
                }
                Ok(())
            })?;
            for (key, value) in lacking.iter() {
                let edits = &mut [self.insertion(key, value)];
                self.new.core.commit(&*self.new.count, edits, Durability::Buffered)?;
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
            self.survey.damaged.insert(page);
            return Ok(());
        };
        for found in ChainPage::of(&body).entries() {
            match found.map(|found| found.entry) {
                Ok(Entry { key, payload: Payload::Value(value) })
                    if key.len() + value.len() > ENTRY_BYTES_MAX =>
                {
                    self.survey.damaged.insert(page);
                }
                Ok(entry) => visit(self, entry, self.verdict(page, entry.key))?,
                Err(_) => _ = self.survey.damaged.insert(page),
            }
        }
        Ok(())
    }

    fn verdict(&self, page: PageNo, key: &[u8]) -> Verdict {
        let link = self.survey.chain_pages[&page];
        match self.hasher.and_then(|hasher| self.survey.owner(hasher.hash(key))) {
            Some(owner) if owner.primary == page => Verdict::Live,
            Some(owner) if Some(owner.primary) != link.primary && owner.supersedes(link.lsn) => {
                Verdict::Superseded
            }
            _ if self.report.is_mixed => Verdict::MaybeRepeated,
            _ => Verdict::Live,
        }
    }

    fn holds(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        let core = &self.new.core;
        let mut entries = Scan::new(core, Cursor::over_key(core, key, Durability::Buffered)?);
        while let Some((_, held)) = entries.try_next()? {
            if held == value {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn push(&self, load: &mut BulkLoad, key: &[u8], value: &[u8]) -> Result<()> {
        load.push_edit(&self.insertion(key, value))
    }

    /// The key is as a page stores it, so a hash-only index must not hash it again.
    fn insertion<'e>(&self, key: &'e [u8], value: &'e [u8]) -> Edit<'e> {
        Edit::of_stored(&self.new.core, Action::Insert, StoredKey::Exact(key), value)
    }
}
