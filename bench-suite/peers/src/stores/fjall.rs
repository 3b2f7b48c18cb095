//! fjall, set up for point lookups.

use std::path::Path;
use std::thread;

use anyhow::Result;
use dbparts_bench::suites::hashidx::{
    Db, Durability, Engine, Preload, Row, Session, Setup, Workload,
};
use fjall::config::{CompressionPolicy, HashRatioPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{
    Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode,
    SingleWriterTxDatabase, SingleWriterTxKeyspace,
};

use super::traits::Traits;

pub struct Fjall;

impl Engine for Fjall {
    type Db = Open;

    fn format(&self) -> &'static str {
        "fjall"
    }

    fn supports(&self, workload: &Workload) -> bool {
        Traits { keeps_a_log: true, obeys_cache_size: true }.support(workload)
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let builder = SingleWriterTxDatabase::builder(dir).manual_journal_persist(true);
        // On one core it would have one worker, which can block for ever on its own full queue.
        let is_confined = thread::available_parallelism()?.get() == 1;
        let builder = if is_confined { builder.worker_threads(2) } else { builder };
        let txn_db = builder.cache_size(setup.block_cache_bytes() as u64).open()?;
        let txn_rows = txn_db.keyspace("rows", || {
            let options = KeyspaceCreateOptions::default()
                .with_kv_separation(setup.keeps_values_apart().then(KvSeparationOptions::default))
                .manual_journal_persist(true)
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
                .data_block_compression_policy(CompressionPolicy::disabled())
                .index_block_partitioning_policy(PartitioningPolicy::all(false))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .expect_point_read_hits(!setup.expects_misses);
            match setup.write_buffer_bytes() {
                Some(bytes) => options.max_memtable_size(bytes as u64),
                None => options,
            }
        })?;
        let persists = match setup.durability {
            Durability::Sync => Some(PersistMode::SyncData),
            Durability::Written => Some(PersistMode::Buffer),
            _ => None,
        };
        let (db, rows) = (txn_db.inner().clone(), txn_rows.inner().clone());
        Ok(Open { db, rows, transactional: (txn_db, txn_rows), persists })
    }
}

pub struct Open {
    db: Database,
    rows: Keyspace,
    /// The same two, behind the lock that transactions take and other calls do not.
    #[cfg_attr(not(feature = "txn"), expect(dead_code))]
    pub(super) transactional: (SingleWriterTxDatabase, SingleWriterTxKeyspace),
    pub(super) persists: Option<PersistMode>,
}

impl Db for Open {
    type Session<'a> = &'a Open;

    fn session(&self) -> Result<&Open> {
        Ok(self)
    }

    /// Leaves one sorted run, the quickest to read, and no journal to replay at each opening.
    fn load(&self, preload: &Preload) -> Result<()> {
        preload.in_batches(|rows| {
            let mut rows: Vec<_> = rows.iter().collect();
            rows.sort_unstable_by_key(|row| &row.key);
            rows.dedup_by_key(|row| &row.key);
            let mut ingestion = self.rows.start_ingestion()?;
            rows.iter().try_for_each(|row| ingestion.write(&*row.key, row.value))?;
            Ok(ingestion.finish()?)
        })?;
        Ok(self.rows.major_compact()?)
    }

    fn warm(&mut self) -> Result<()> {
        Ok(self.rows.len().map(drop)?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.rows.rotate_memtable_and_wait()?)
    }

    fn close(self) -> Result<()> {
        Ok(self.db.persist(PersistMode::Buffer)?)
    }
}

impl Open {
    fn persist(&self) -> Result<()> {
        Ok(self.persists.map_or(Ok(()), |mode| self.db.persist(mode))?)
    }
}

impl Session for &Open {
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()> {
        if let [row] = rows {
            self.rows.insert(&*row.key, row.value.as_ref())?;
            return self.persist();
        }
        let mut batch = self.db.batch().durability(self.persists);
        rows.iter().for_each(|row| batch.insert(&self.rows, &*row.key, row.value.as_ref()));
        Ok(batch.commit()?)
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.rows.remove(key)?;
        self.persist()
    }

    #[inline]
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.rows.get(key)?.map(|value| read(&value)))
    }

    fn drain(&mut self) -> Result<()> {
        Ok(self.db.persist(PersistMode::Buffer)?)
    }
}
