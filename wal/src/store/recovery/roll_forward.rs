//! Brings the files from the last checkpoint to the end of the log.

use std::ops::Range;

use pagecache::Lsn;

use super::replay::{PREFETCH_RECORDS, Replay};
use crate::store::error::Result;
use crate::store::format::{Long, Malformed, Record};
use crate::store::long::{Images, resume};
use crate::store::parts::Parts;
use crate::store::stats::Progress;
use crate::{FRAMING_BYTES, Reader};

const BATCH_BYTES: usize = 64 << 10;
const PROGRESS_STEP_BYTES: u64 = 1 << 20;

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

/// Replays the log from `redo` on. It writes no checkpoint, so it needs no new disk space. A long
/// change that has no end is left running.
pub fn roll_forward(parts: &Parts, redo: Lsn, images: Images) -> Result<()> {
    replay_all(parts, redo)?;
    let (storage, from) = (&*parts.storage, parts.files.catalog.read().long_from);
    from.map_or(Ok(()), |from| resume(storage, &parts.long_files, from..storage.log.end(), images))
}

fn replay_all(parts: &Parts, redo: Lsn) -> Result<()> {
    let storage = &*parts.storage;
    let total_bytes = storage.log.end().get() - redo.get();
    if total_bytes == 0 {
        return Ok(());
    }
    tracing::info!(dir = %storage.dir.path.display(), %redo, total_bytes, "recovering");
    let report =
        |replayed_bytes| storage.settings.on_progress.0(Progress { replayed_bytes, total_bytes });
    report(0);
    let mut reader = storage.log.read_from(redo)?;
    let mut replay = Replay::new(storage, &parts.files, storage.pool.frames() / 4 * 3);
    let (mut batch, mut reported) = (Batch::default(), 0);
    while let Some(end) = batch.refill(&mut reader)? {
        // The pool must be stopped while the replay still holds a page that it has spoilt.
        replay_batch(parts, &mut replay, &batch).map_err(|error| storage.poison(error))?;
        let replayed = end.get() - redo.get();
        if replayed - reported >= PROGRESS_STEP_BYTES || replayed == total_bytes {
            report(replayed);
            reported = replayed;
        }
    }
    replay.release();
    Ok(())
}

fn replay_batch(parts: &Parts, replay: &mut Replay<'_>, batch: &Batch) -> Result<()> {
    replay.prefetch(batch.records().map(|(record, _)| record));
    for (record, end) in batch.records() {
        match Record::decode(record).map_err(|why| why.at(end))? {
            Record::Change(items) => replay.change(items, end)?,
            Record::FileOp(op) => replay.file_op(&parts.file_ops, op, end, || Ok(end))?,
            // That checkpoint never finished here, but a standby may have finished it.
            Record::Checkpoint => parts.checkpointer.gate.close().move_redo(end),
            Record::Long(mark) => {
                replay.release();
                let start = Lsn::new(end.get() - (FRAMING_BYTES + record.len()) as u64);
                replay_long(parts, mark, start..end)?;
            }
        }
    }
    parts.storage.counters.records_replayed.add(batch.records.len() as u64);
    Ok(())
}

/// Nobody reads yet, so only a rollback needs to know more of a long change than where it began.
fn replay_long(parts: &Parts, mark: Long<'_>, Range { start, end }: Range<Lsn>) -> Result<()> {
    let from = parts.files.catalog.read().long_from;
    match (mark, from) {
        (Long::Join(_), _) => parts.files.catalog.write().long_from = from.or(Some(start)),
        // A salvage may have given up its first records.
        (Long::Commit, _) => parts.files.catalog.write().long_from = None,
        (Long::RollBack, Some(from)) => {
            resume(&parts.storage, &parts.long_files, from..start, Images::PutBack)?;
            parts.long_files.roll_back(|| Ok(end))?;
        }
        (Long::RollBack, None) => return Err(Malformed::ENDS_NOTHING.at(end)),
    }
    Ok(())
}
