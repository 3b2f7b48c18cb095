//! SurrealKV, whose commits are futures that need a tokio runtime.

use std::path::Path;

use anyhow::Result;
use dbparts_bench::suites::hashidx::{Db, Engine, Row, Session, Setup, Workload};
use surrealkv::{Error, LSMIterator, Mode, Transaction, Tree, TreeBuilder};
use tokio::runtime::Runtime;

/// Its default of 64 KiB suits scans, and makes each lookup that misses the cache read as much.
const BLOCK_BYTES: usize = 4096;

pub struct SurrealKv;

impl Engine for SurrealKv {
    type Db = Open;

    fn format(&self) -> &'static str {
        "surrealkv"
    }

    fn supports(&self, _: &Workload) -> bool {
        false
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let mut builder = TreeBuilder::new()
            .with_path(dir.to_owned())
            .without_compression()
            .with_block_size(BLOCK_BYTES)
            .with_block_cache_capacity(setup.block_cache_bytes() as u64)
            .with_enable_vlog(setup.keeps_values_apart());
        if let Some(bytes) = setup.write_buffer_bytes() {
            builder = builder.with_max_memtable_size(bytes);
        }
        let runtime = Runtime::new()?;
        let tree = runtime.block_on(async { builder.build() })?;
        Ok(Open { tree, runtime })
    }
}

pub struct Open {
    tree: Tree,
    runtime: Runtime,
}

impl Db for Open {
    type Session<'a> = Connection<'a>;

    fn session(&self) -> Result<Connection<'_>> {
        Ok(Connection { db: self, snapshot: None })
    }

    fn warm(&mut self) -> Result<()> {
        let snapshot = self.tree.begin_with_mode(Mode::ReadOnly)?;
        let mut rows = snapshot.iter()?;
        let mut has_row = rows.seek_first()?;
        while has_row {
            has_row = rows.next()?;
        }
        Ok(())
    }

    /// It has no call that flushes a memtable, so the last one stays off the clock.
    fn settle(&self) -> Result<()> {
        Ok(self.tree.flush_wal(true)?)
    }

    fn close(self) -> Result<()> {
        Ok(self.runtime.block_on(self.tree.close())?)
    }
}

pub struct Connection<'a> {
    db: &'a Open,
    /// Kept from one lookup to the next, until this session writes.
    snapshot: Option<Transaction>,
}

impl Connection<'_> {
    fn commit(&mut self, change: impl Fn(&mut Transaction) -> Result<(), Error>) -> Result<()> {
        self.snapshot = None;
        loop {
            let mut txn = self.db.tree.begin_with_mode(Mode::WriteOnly)?;
            change(&mut txn)?;
            match self.db.runtime.block_on(txn.commit()) {
                Err(Error::TransactionWriteConflict | Error::TransactionRetry) => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Session for Connection<'_> {
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()> {
        self.commit(|txn| rows.iter().try_for_each(|row| txn.set(&*row.key, row.value.as_ref())))
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.commit(|txn| txn.delete(key))
    }

    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let snapshot = match &self.snapshot {
            Some(snapshot) => snapshot,
            None => self.snapshot.insert(self.db.tree.begin_with_mode(Mode::ReadOnly)?),
        };
        Ok(snapshot.get(key)?.map(|value| read(&value)))
    }
}
