//! Write-ahead logs beside `wal`.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use dbparts_bench::harness::Plan;
use dbparts_bench::suites::wal::{OtherLog, declare_with};
use protobuf::well_known_types::BytesValue;
use raft_engine::{LogBatch, MessageExt, ReadableSize};

use crate::versions::version;

/// More than any run appends, so that no log changes files or checkpoints.
const FILE_BYTES: u32 = 32 << 20;

pub fn declare(plan: &mut Plan) {
    plan.peer("okaywal", version("okaywal"), "a preallocated file; it always syncs");
    plan.peer("raft-engine", version("raft-engine"), "a prefilled file; syncs only where we do");
    plan.peer("wal-db", version("wal-db"), "one file; syncs only where we do");
    declare_with(plan, &|case, workload| {
        case.arm("peer:okaywal", workload.arm::<Okaywal>())
            .arm("peer:raft-engine", workload.arm::<RaftEngine>())
            .arm("peer:wal-db", workload.arm::<WalDb>());
    });
}

struct Okaywal(okaywal::WriteAheadLog);

/// Counts the entries that recovery finds.
#[derive(Clone, Debug, Default)]
struct Counter(Arc<AtomicUsize>);

impl okaywal::LogManager for Counter {
    fn recover(&mut self, entry: &mut okaywal::Entry<'_>) -> io::Result<()> {
        // Relaxed: recovery runs on the thread that reads the count.
        self.0.fetch_add(entry.read_all_chunks()?.iter().len(), Ordering::Relaxed);
        Ok(())
    }

    fn checkpoint_to(
        &mut self,
        _: okaywal::EntryId,
        _: &mut okaywal::SegmentReader,
        _: &okaywal::WriteAheadLog,
    ) -> io::Result<()> {
        Ok(())
    }
}

impl Okaywal {
    fn open(dir: &Path, counter: Counter) -> Result<Self> {
        let options = okaywal::Configuration::default_for(dir).preallocate_bytes(FILE_BYTES);
        Ok(Self(options.checkpoint_after_bytes(u64::MAX).open(counter)?))
    }
}

impl OtherLog for Okaywal {
    fn create(dir: &Path, _: bool) -> Result<Self> {
        Self::open(dir, Counter::default())
    }

    fn writer(&self, _: usize) -> impl FnMut(&[u8]) -> Result<()> {
        |record| {
            let mut entry = self.0.begin_entry()?;
            entry.write_chunk(record)?;
            Ok(entry.commit().map(drop)?)
        }
    }

    fn close_and_count(self, dir: &Path) -> Result<usize> {
        self.0.shutdown()?;
        let counter = Counter::default();
        Self::open(dir, counter.clone())?.0.shutdown()?;
        Ok(counter.0.load(Ordering::Relaxed))
    }
}

struct RaftEngine {
    engine: raft_engine::Engine,
    syncs: bool,
}

/// A record, whose first bytes its writer overwrites with the entry's index.
struct Indexed;

impl MessageExt for Indexed {
    type Entry = BytesValue;

    fn index(entry: &BytesValue) -> u64 {
        u64::from_le_bytes(entry.value.as_chunks().0[0])
    }
}

impl OtherLog for RaftEngine {
    fn create(dir: &Path, syncs: bool) -> Result<Self> {
        let file_size = ReadableSize(FILE_BYTES.into());
        let config = raft_engine::Config {
            dir: dir.display().to_string(),
            target_file_size: file_size,
            prefill_for_recycle: true,
            prefill_limit: Some(ReadableSize(2 * file_size.0)),
            ..Default::default()
        };
        let engine = raft_engine::Engine::open(config)?;
        Ok(Self { engine, syncs })
    }

    /// Each writer is a Raft group of its own.
    fn writer(&self, number: usize) -> impl FnMut(&[u8]) -> Result<()> {
        let (mut batch, mut entry, mut index) = (LogBatch::default(), [BytesValue::new()], 0_u64);
        move |record| {
            index += 1;
            record.clone_into(&mut entry[0].value);
            entry[0].value[..8].copy_from_slice(&index.to_le_bytes());
            batch.add_entries::<Indexed>(number as u64, &entry)?;
            Ok(self.engine.write(&mut batch, self.syncs).map(drop)?)
        }
    }

    fn close_and_count(self, _: &Path) -> Result<usize> {
        let groups = self.engine.raft_groups().into_iter();
        Ok(groups.filter_map(|group| self.engine.last_index(group)).sum::<u64>() as usize)
    }
}

struct WalDb {
    log: wal_db::Wal,
    syncs: bool,
}

impl OtherLog for WalDb {
    fn create(dir: &Path, syncs: bool) -> Result<Self> {
        Ok(Self { log: wal_db::Wal::open(dir.join("log"))?, syncs })
    }

    fn writer(&self, _: usize) -> impl FnMut(&[u8]) -> Result<()> {
        |record| {
            _ = if self.syncs {
                self.log.append_and_sync(record)
            } else {
                self.log.append(record)
            }?;
            Ok(())
        }
    }

    fn close_and_count(self, _: &Path) -> Result<usize> {
        self.log.iter()?.try_fold(0, |count, record| Ok(record.map(|_| count + 1)?))
    }
}
