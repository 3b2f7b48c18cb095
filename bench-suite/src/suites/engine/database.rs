//! Two tables with two indexes each in one store, and the transaction that enters a row.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hashidx::{Batch, HashIndex, IndexOptions};
use lockmgr::{FileId, Handle, LockManager, Mode, Tag};
use wal::{FileKind, Logging, Store, StoreFile};

use super::heap::{self, RowId, Tail};
use super::input::{Digest, Row};
use super::parts::Parts;

/// The customers are locked but not stored, so they have an id that no file has.
const CUSTOMERS: FileId = FileId::new(u32::MAX);

pub struct Database {
    pub store: Store,
    /// `None` on the arm that takes no locks.
    pub locks: Option<LockManager>,
    pub orders: Table,
    pub lines: Table,
}

impl Database {
    pub fn create(dir: &Path, parts: Parts) -> Result<Self> {
        let store = parts.store().open(dir)?;
        let orders = Table::create(&store, &parts.index(), "orders", CUSTOMERS)?;
        let lines = Table::create(&store, &parts.index(), "lines", orders.heap.id())?;
        let locks = parts.takes_locks.then(|| parts.locks().build()).transpose()?;
        Ok(Self { store, locks, orders, lines })
    }
}

/// A clone has index handles of its own, which on the patched arm stand for a backend.
#[derive(Clone)]
pub struct Table {
    pub heap: StoreFile,
    primary: HashIndex,
    secondary: HashIndex,
    /// The heap and both indexes.
    relations: [FileId; 3],
    parent: FileId,
}

impl Table {
    fn create(store: &Store, options: &IndexOptions, name: &str, parent: FileId) -> Result<Self> {
        let heap = store.create_file(name, FileKind::PLAIN, Logging::Logged)?;
        let index = |name: String| -> Result<_> {
            let index = options.open_in(store, &name)?;
            Ok((index, store.file(&name).context("an index has no file")?.id()))
        };
        let (primary, primary_id) = index(format!("{name}-primary"))?;
        let (secondary, secondary_id) = index(format!("{name}-secondary"))?;
        let relations = [heap.id(), primary_id, secondary_id];
        Ok(Self { heap, primary, secondary, relations, parent })
    }

    /// Checks that the primary index leads to each of `rows`, and that the indexes hold no more
    /// than an entry each for them.
    pub fn check<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Result<()> {
        let (name, mut primary, mut secondary) =
            (self.heap.name(), Digest::default(), Digest::default());
        for Row { key, second_key, text, .. } in rows {
            let id = self.primary.get_with(&key.to_le_bytes(), RowId::from_bytes)?.flatten();
            let id = id.with_context(|| format!("{name}: the index lacks the key {key}"))?;
            ensure!(heap::holds(&self.heap, id, text.as_bytes())?, "{name}: row {key} is wrong");
            primary.add((&key.to_le_bytes()[..], &id.to_bytes()[..]));
            secondary.add((&second_key.to_le_bytes()[..], &id.to_bytes()[..]));
        }
        ensure!(entries(&self.primary)? == primary, "{name}: the primary index is wrong");
        ensure!(entries(&self.secondary)? == secondary, "{name}: the second index is wrong");
        Ok(())
    }
}

fn entries(index: &HashIndex) -> Result<Digest> {
    let (mut scan, mut digest) = (index.scan(), Digest::default());
    while let Some(entry) = scan.try_next()? {
        digest.add(entry);
    }
    Ok(digest)
}

/// One session's way into one table.
pub struct Writer {
    table: Table,
    tail: Tail,
    batches: [Batch; 2],
}

impl Writer {
    pub fn new(table: &Table) -> Self {
        Self { table: table.clone(), tail: Tail::default(), batches: [Batch::new(), Batch::new()] }
    }

    /// One transaction, with the locks of an `INSERT` that checks a foreign key.
    pub fn enter(&mut self, locks: Option<&mut Handle>, row: &Row) -> Result<()> {
        let Some(locks) = locks else { return self.store(row) };
        let (table, mut transaction) = (&self.table, locks.begin());
        for relation in table.relations {
            transaction.lock(Tag::relation(relation), Mode::RowExclusive)?;
        }
        transaction.lock(Tag::relation(table.parent), Mode::RowShare)?;
        transaction.lock(Tag::key(table.parent, row.parent_key), Mode::Share)?;
        transaction.lock(Tag::key(table.heap.id(), row.key), Mode::Exclusive)?;
        self.store(row)?;
        transaction.commit();
        Ok(())
    }

    fn store(&mut self, row: &Row) -> Result<()> {
        let Self { table, tail, batches: [primary, secondary] } = self;
        let id = tail.claim(&table.heap, row.text.as_bytes())?;
        primary.clear();
        primary.insert_unique(&row.key.to_le_bytes(), &id.to_bytes());
        secondary.clear();
        secondary.insert(&row.second_key.to_le_bytes(), &id.to_bytes());

        let mut change = table.primary.store().change();
        let page = change.latch(&table.heap, id.page)?;
        let batches = [(&table.primary, &*primary), (&table.secondary, &*secondary)];
        hashidx::commit_together(change, &batches, |change| tail.stage(change, page, id))?;
        Ok(())
    }
}
