//! `hashidx` as an engine.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hashidx::reference::{Arm, Measurements, Purpose};
use hashidx::{Batch, DEFAULT_NAME, Durability, HashIndex, IndexOptions, Stats};
use pagecache::PageNo;
use wal::{LogOptions, Logging, StoreOptions, StoreStats};

use super::{Db, Engine, Preload, Row, Session, Setup, Workload, allocated_bytes};
use crate::harness::{Latencies, Sample};

const LOAD_MEMORY_BYTES: usize = 256 << 20;
/// Marks the rows that a grown index loses again.
const DOOMED: [u8; 8] = [0; 8];

/// The index on one arm. The default is the tuned one, as a user gets it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ours {
    pub arm: Option<Arm>,
    pub is_unlogged: bool,
    pub ring_bytes: Option<usize>,
    pub times_latches: bool,
    pub counts_checkpoints: bool,
    /// Fails a run in which a bucket splits.
    pub must_not_split: bool,
}

impl Ours {
    pub fn store_options(&self, setup: &Setup) -> StoreOptions {
        let pool = hashidx::pool_options(setup.cache_bytes).direct_io(setup.direct_io);
        let mut options =
            hashidx::store_options(setup.cache_bytes).pool(pool).durability(setup.durability);
        if let Some(bytes) = setup.checkpoint_bytes {
            options = options.checkpoint_bytes(bytes);
        }
        match self.ring_bytes {
            Some(bytes) => options.log(LogOptions::new().ring_bytes(bytes)),
            None => options,
        }
    }

    pub fn open_with(&self, dir: &Path, store: &StoreOptions) -> Result<Index> {
        let logging = if self.is_unlogged { Logging::Unlogged } else { Logging::Logged };
        let options = IndexOptions::new().seed(1).logging(logging).timing(self.times_latches);
        let options = self.arm.into_iter().fold(options, IndexOptions::reference);
        let index = options.open_in(&store.open(dir)?, DEFAULT_NAME)?;
        Ok(Index { index, engine: *self, before: None })
    }
}

impl Engine for Ours {
    type Db = Index;

    fn format(&self) -> &'static str {
        if self.is_unlogged { "hashidx, unlogged" } else { "hashidx" }
    }

    fn supports(&self, _: &Workload) -> bool {
        true
    }

    fn can_open(&self, _: &Setup) -> bool {
        true
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Index> {
        let engine = Self { counts_checkpoints: setup.checkpoint_bytes.is_some(), ..*self };
        let db = engine.open_with(dir, &self.store_options(setup))?;
        if setup.is_sized {
            db.index.reserve(setup.rows_max as u64, size_of::<u64>() + setup.value_bytes)?;
            db.settle()?;
        }
        Ok(db)
    }
}

pub(crate) struct Index {
    pub index: HashIndex,
    engine: Ours,
    before: Option<(StoreStats, Stats)>,
}

impl Db for Index {
    type Session<'a> = Backend;

    fn session(&self) -> Result<Backend> {
        Ok(Backend { index: self.index.clone(), batch: Batch::new() })
    }

    fn load(&self, preload: &Preload) -> Result<()> {
        // All arms share the result, so the one that counts exactly and never lags builds it.
        let index = match self.engine.arm {
            Some(_) => IndexOptions::new().open_in(self.index.store(), DEFAULT_NAME)?,
            None => self.index.clone(),
        };
        let (mut load, mut row) = (index.bulk_load(LOAD_MEMORY_BYTES), Row::default());
        let doomed = if preload.is_grown { preload.growth + preload.growth / 8 } else { 0 };
        for number in 0..preload.count + doomed {
            preload.rows.fill(number, &mut row);
            load.push(&row.key, if number < preload.count { &row.value } else { &DOOMED })?;
        }
        load.finish()?;
        if preload.is_grown {
            // Or the buckets would be merged again.
            index.reserve((preload.count + doomed) as u64, 2 * size_of::<u64>())?;
            index.retain(|_, value| value != DOOMED)?;
        }
        Ok(())
    }

    fn warm(&mut self) -> Result<()> {
        let store = self.index.store();
        let file = store.file(DEFAULT_NAME).context("the index has no file")?;
        (0..file.page_count()).try_for_each(|page| file.read(PageNo::new(page)).map(drop))?;
        self.before = Some((store.stats(), self.index.stats()?));
        self.index.take_measurements();
        Ok(())
    }

    fn count(&self) -> Result<Option<usize>> {
        Ok(Some(match self.engine.arm {
            // These lose the counts that a handle has not published.
            Some(Arm::Patched | Arm::PatchedCount | Arm::PatchedHint) => {
                let (mut scan, mut count) = (self.index.scan(), 0);
                while scan.try_next()?.is_some() {
                    count += 1;
                }
                count
            }
            _ => self.index.len()? as usize,
        }))
    }

    fn disk_bytes(&self, dir: &Path) -> Result<u64> {
        self.index.store().pool().flush()?;
        allocated_bytes(dir, &|path| path.ends_with("log"))
    }

    fn describe_writes(&self, sample: Sample, rows: usize) -> Result<Sample> {
        let (store_before, before) = self.before.as_ref().context("the index was not warmed")?;
        let (store, measured) = (self.index.store().stats(), self.index.take_measurements());
        let stats = self.index.stats()?;
        ensure!(stats.failed_upkeep == 0, "{} splits failed", stats.failed_upkeep);
        let splits = stats.buckets - before.buckets;
        ensure!(splits == 0 || !self.engine.must_not_split, "{splits} buckets were split");
        let images = store.image_bytes - store_before.image_bytes;
        let per_row = |amount: u64| amount as f64 / rows as f64;
        let sample = sample
            .lower("metapage_writes_per_1000", 1000.0 * per_row(measured.metapage_latches))
            .lower("log_bytes_per_row", per_row(store.log_bytes - store_before.log_bytes - images))
            .lower("image_bytes_per_row", per_row(images));
        if self.engine.counts_checkpoints {
            let checkpoints = store.checkpoints - store_before.checkpoints;
            return Ok(sample.neutral("checkpoints", checkpoints as f64));
        }
        if !self.engine.times_latches {
            return Ok(sample);
        }
        let sample = sample.lower("file_pages", stats.pages as f64);
        Ok(with_times(sample.lower("unused_pages", stats.free_pages as f64), &measured))
    }

    fn settle(&self) -> Result<()> {
        Ok(self.index.store().checkpoint()?)
    }

    fn close(self) -> Result<()> {
        Ok(self.index.close()?)
    }
}

fn with_times(mut sample: Sample, measured: &Measurements) -> Sample {
    for wait in &measured.waits {
        let (purpose, needs_bitmap) = match wait.purpose {
            Purpose::Count => ("count", false),
            Purpose::Allocate => ("allocate", true),
            Purpose::Free => ("free", true),
            _ => ("split", false),
        };
        sample = sample.lower(format!("metapage_{purpose}_ns"), wait.metapage.as_nanos() as f64);
        if needs_bitmap {
            sample = sample.lower(format!("bitmap_{purpose}_ns"), wait.bitmap.as_nanos() as f64);
        }
    }
    let mut splits = Latencies::new();
    measured.splits.iter().for_each(|&split| splits.record(split));
    sample.latencies("split", &splits)
}

/// A handle of its own, which on the patched arms stands for a PostgreSQL backend.
pub(crate) struct Backend {
    index: HashIndex,
    batch: Batch,
}

impl Session for Backend {
    #[inline]
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()> {
        if let [row] = rows {
            self.index.insert(&row.key, row.value.as_ref())?;
            return Ok(());
        }
        self.batch.clear();
        for row in rows {
            self.batch.insert(&row.key, row.value.as_ref());
        }
        self.index.commit(&self.batch)?;
        Ok(())
    }

    fn put(&mut self, row: &Row<impl AsRef<[u8]>>) -> Result<()> {
        Ok(self.index.put(&row.key, row.value.as_ref()).map(drop)?)
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.index.remove(key).map(drop)?)
    }

    fn remove_value(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.index.remove_value(key, value).map(drop)?)
    }

    #[inline]
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.index.get_with(key, read)?)
    }

    fn get_many<V>(&mut self, rows: &[Row<V>], found: impl FnMut(usize, &[u8])) -> Result<()> {
        Ok(self.index.get_many(rows, found)?)
    }

    fn values(&mut self, key: &[u8], mut found: impl FnMut(&[u8])) -> Result<()> {
        let mut values = self.index.values(key)?;
        while let Some(value) = values.try_next()? {
            found(value);
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        let store = self.index.store();
        Ok(store.wait(store.position(), Durability::Written)?)
    }
}
