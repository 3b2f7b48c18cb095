//! SurrealKV, whose commits are futures that need a tokio runtime.

use std::path::Path;

use anyhow::Result;
use dbparts_bench::suites::hashidx::{
    Db, Durability, Engine, Preload, Row, Session, Setup, Workload,
};
use surrealkv::{CompactRangeOptions, Error, LSMIterator, Mode, Transaction, Tree, TreeBuilder};
use tokio::runtime::{Builder, Runtime};

/// Its default of 64 KiB suits scans, and makes each lookup that misses the cache read as much.
const BLOCK_BYTES: usize = 4096;

pub struct SurrealKv {
    /// Whether its tasks run on the committing threads, which spares a lone writer two wake-ups.
    pub runs_on_callers: bool,
}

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
        let runtime = match self.runs_on_callers {
            true => Builder::new_current_thread().enable_all().build()?,
            false => Runtime::new()?,
        };
        let tree = runtime.block_on(async { builder.build() })?;
        let durability = match setup.durability {
            Durability::Sync => surrealkv::Durability::Immediate,
            _ => surrealkv::Durability::Eventual,
        };
        Ok(Open { tree, runtime, durability })
    }
}

pub struct Open {
    tree: Tree,
    runtime: Runtime,
    durability: surrealkv::Durability,
}

impl Open {
    /// Runs `change` in a transaction until that commits, and returns how often it conflicted.
    pub(super) fn transact(
        &self,
        mode: Mode,
        change: impl Fn(&mut Transaction) -> Result<()>,
    ) -> Result<usize> {
        let mut conflicts = 0;
        loop {
            let mut txn = self.tree.begin_with_mode(mode)?.with_durability(self.durability);
            change(&mut txn)?;
            match self.runtime.block_on(txn.commit()) {
                Err(Error::TransactionWriteConflict | Error::TransactionRetry) => {
                    conflicts += 1;
                    // A retry fails again until the runtime has had a core to apply the winner.
                    std::thread::yield_now();
                }
                outcome => return Ok(outcome.map(|()| conflicts)?),
            }
        }
    }

    pub(super) fn read_only(&self) -> Result<Transaction> {
        Ok(self.tree.begin_with_mode(Mode::ReadOnly)?)
    }

    /// Flushes the memtable, and merges all tables down to `target_level`, or to the last.
    fn compact(&self, target_level: Option<u8>) -> Result<()> {
        let options = CompactRangeOptions { target_level, ..Default::default() };
        Ok(self.tree.compact_range(None, None, &options)?)
    }
}

impl Db for Open {
    type Session<'a> = Connection<'a>;

    fn session(&self) -> Result<Connection<'_>> {
        Ok(Connection { db: self, snapshot: None })
    }

    /// Leaves one sorted run, the quickest to read.
    fn load(&self, preload: &Preload) -> Result<()> {
        let mut session = self.session()?;
        preload.in_batches(|rows| session.insert(rows))?;
        self.compact(None)
    }

    fn warm(&mut self) -> Result<()> {
        let snapshot = self.read_only()?;
        let mut rows = snapshot.iter()?;
        let mut has_row = rows.seek_first()?;
        while has_row {
            has_row = rows.next()?;
        }
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        self.compact(Some(0))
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
        self.db.transact(Mode::WriteOnly, |txn| Ok(change(txn)?)).map(drop)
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
            None => self.snapshot.insert(self.db.read_only()?),
        };
        Ok(snapshot.get(key)?.map(|value| read(&value)))
    }
}
