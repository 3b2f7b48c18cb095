//! Other logs in the place of ours.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use wal::Durability;

use super::appends::{Amount, Workload};
use super::record::RECORD_BYTES;
use crate::harness::{Latencies, Run, Sample, Timed, on_threads};

/// A write-ahead log.
pub trait OtherLog: Sized + Sync + 'static {
    /// An empty log in `dir`, whose appends return once they are written, or if it `syncs`, synced.
    fn create(dir: &Path, syncs: bool) -> Result<Self>;

    /// One thread's way to append. `number` tells the threads apart.
    fn writer(&self, number: usize) -> impl FnMut(&[u8]) -> Result<()>;

    /// Closes the log, and counts the records that it holds.
    fn close_and_count(self, dir: &Path) -> Result<usize>;
}

impl Workload {
    /// The body of an arm that runs it on an `L`.
    pub fn arm<L: OtherLog>(&self) -> impl Fn(&Run) -> Result<Sample> + use<L> {
        let workload = *self;
        move |run| workload.run_on::<L>(run)
    }

    fn run_on<L: OtherLog>(self, run: &Run) -> Result<Sample> {
        let Amount::Time(time) = self.amount else { bail!("peers run for a fixed time") };
        let syncs = self.durability == Durability::Sync;
        let dir = if syncs { run.disk_dir()? } else { run.tmpfs_dir()? };
        let log = L::create(&dir, syncs)?;
        let Timed { output, elapsed } = on_threads(self.threads, |worker| {
            let (mut append, mut latencies) = (log.writer(worker.index()), Latencies::new());
            let mut record = [b'f'; RECORD_BYTES];
            // As in ours, the first sync of a new file is off the clock.
            append(&record)?;
            worker.timed_from(|start| {
                let (mut before, mut appended) = (Instant::now(), 0_usize);
                while appended == 0 || before < start + time {
                    record[..size_of::<usize>()].copy_from_slice(&appended.to_le_bytes());
                    append(&record)?;
                    let after = Instant::now();
                    latencies.record(after - before);
                    (before, appended) = (after, appended + 1);
                }
                Ok((appended, latencies))
            })
        })?;
        let (counts, latencies): (Vec<usize>, Vec<_>) = output.into_iter().unzip();
        let (timed, held) = (counts.iter().sum::<usize>(), log.close_and_count(&dir)?);
        ensure!(
            held == timed + self.threads,
            "appended {} records, but read {held}",
            timed + self.threads
        );
        Ok(Sample::rate(timed, elapsed).latencies("commit", &latencies.into_iter().sum()))
    }
}
