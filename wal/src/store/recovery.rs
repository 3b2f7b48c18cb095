//! Brings the files from the last checkpoint to the end of the log.

use std::ops::Range;

use pagecache::Lsn;
use pagecache::fs::Access;

use super::catalog::Catalog;
use super::control::Checkpoint;
use super::error::Result;
use super::record::Record;
use super::replay::{PREFETCH_RECORDS, Replay};
use super::shared::Shared;
use crate::Reader;

const BATCH_BYTES: usize = 64 << 10;
const PROGRESS_STEP_BYTES: u64 = 1 << 20;

/// How far recovery has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes of log replayed so far.
    pub replayed_bytes: u64,
    /// The bytes of log to replay in all.
    pub total_bytes: u64,
}

/// Records that have been read ahead.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Where each is in `bytes`, and where it ends in the log.
    records: Vec<(Range<usize>, Lsn)>,
}

impl Batch {
    /// Returns the end of the last record read, or `None` at the end of the log.
    fn refill(&mut self, reader: &mut Reader) -> Result<Option<Lsn>> {
        self.bytes.clear();
        self.records.clear();
        while self.records.len() < PREFETCH_RECORDS && self.bytes.len() < BATCH_BYTES {
            let Some(record) = reader.next()? else { break };
            let start = self.bytes.len();
            self.bytes.extend_from_slice(record.bytes());
            self.records.push((start..self.bytes.len(), record.end()));
        }
        Ok(self.records.last().map(|&(_, end)| end))
    }

    #[inline]
    fn records(&self) -> impl Iterator<Item = (&[u8], Lsn)> {
        self.records.iter().map(|(range, end)| (&self.bytes[range.clone()], *end))
    }
}

impl Shared {
    pub(super) fn attach_files(&self, checkpoint: &Checkpoint) -> Result<()> {
        // The versions were saved a little later than the files were listed.
        self.versions.table.retain(|file| checkpoint.lists(file));
        for file in &checkpoint.files {
            self.versions.table.cut(file.id, file.pages);
        }
        let mut catalog = Catalog::new(checkpoint.last_file);
        for file in &checkpoint.files {
            catalog.insert(self.attach(file, Access::Create)?);
        }
        *self.catalog.write() = catalog;
        Ok(())
    }

    /// Replays the log from `redo` on. It writes no checkpoint, so it needs no new disk space.
    pub(super) fn recover(&self, redo: Lsn) -> Result<()> {
        let total_bytes = self.log.end().get() - redo.get();
        if total_bytes == 0 {
            return Ok(());
        }
        tracing::info!(dir = %self.dir.path.display(), %redo, total_bytes, "recovering");
        let report = |replayed_bytes| self.options.report(Progress { replayed_bytes, total_bytes });
        report(0);
        let mut reader = self.log.read_from(redo)?;
        let mut replay = Replay::new(self, self.pool.frames() / 4 * 3);
        let (mut batch, mut reported) = (Batch::default(), 0);
        while let Some(end) = batch.refill(&mut reader)? {
            // The pool must be stopped while the replay still holds a page that it has spoilt.
            self.replay_batch(&mut replay, &batch).map_err(|error| self.poison(error))?;
            let replayed = end.get() - redo.get();
            if replayed - reported >= PROGRESS_STEP_BYTES || replayed == total_bytes {
                report(replayed);
                reported = replayed;
            }
        }
        replay.release();
        Ok(())
    }

    fn replay_batch(&self, replay: &mut Replay<'_>, batch: &Batch) -> Result<()> {
        replay.prefetch(batch.records().map(|(record, _)| record));
        for (record, end) in batch.records() {
            match Record::decode(record).map_err(|why| why.at(end))? {
                Record::Change(items) => replay.change(items, end)?,
                Record::Reshape(reshape) => replay.reshape(reshape, end, || Ok(end))?,
                // That checkpoint never finished here, but a standby may have finished it.
                Record::Checkpoint => self.gate.close().move_redo(end),
            }
        }
        self.counters.records_replayed.add(batch.records.len() as u64);
        Ok(())
    }
}
