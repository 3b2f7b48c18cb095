//! Threads that append numbered records, and the check that the log holds exactly those.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wal::reference::Arm;
use wal::{Durability, Log, LogOptions};

use super::record::RECORD_BYTES;
use crate::harness::{Latencies, Sample, on_threads, time};

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    /// This many records in all.
    Records(usize),
    /// As many as fit in this time, noting the latency of each.
    Time(Duration),
}

/// Threads that append at one durability level.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub(super) durability: Durability,
    pub(super) threads: usize,
    pub(super) amount: Amount,
}

impl Workload {
    pub(super) fn run(self, arm: Option<Arm>, dir: &Path) -> Result<Sample> {
        let log = open(arm, self.durability, dir)?;
        let timed = on_threads(self.threads, |worker| {
            let (mut writer, mut latencies) = (Writer::new(&log, worker.index()), Latencies::new());
            match self.amount {
                Amount::Records(total) => {
                    let share = worker.share(total).len();
                    worker.timed(|| writer.append_and_write(share))?;
                }
                Amount::Time(time) => {
                    worker.timed_from(|start| writer.append_until(start + time, &mut latencies))?;
                }
            }
            Ok((writer.appended, latencies))
        })?;
        let (counts, latencies): (Vec<u64>, Vec<Latencies>) = timed.output.into_iter().unzip();
        check(&log, &counts)?;
        log.close()?;

        let sample = Sample::rate(counts.iter().sum::<u64>() as usize, timed.elapsed);
        Ok(match self.amount {
            Amount::Records(_) => sample,
            Amount::Time(_) => sample.latencies("commit", &latencies.into_iter().sum()),
        })
    }
}

pub fn read_back(records: usize, dir: &Path) -> Result<Sample> {
    let log = open(None, Durability::Buffered, dir)?;
    Writer::new(&log, 0).append_and_write(records)?;
    let timed = time(|| check(&log, &[records as u64]))?;
    Ok(Sample::rate(records, timed.elapsed))
}

/// An empty log whose first segment exists, as it does in a log that has been running.
fn open(arm: Option<Arm>, durability: Durability, dir: &Path) -> Result<Log> {
    let options = LogOptions::new().durability(durability);
    let log = arm.into_iter().fold(options, LogOptions::reference).open(dir)?;
    log.trim_front(log.append_with(&[], Durability::Sync)?)?;
    Ok(log)
}

struct Writer<'a> {
    log: &'a Log,
    /// The writer's number and the record's, then filler.
    record: [[u8; 8]; RECORD_BYTES / 8],
    appended: u64,
}

impl<'a> Writer<'a> {
    fn new(log: &'a Log, number: usize) -> Self {
        let mut record = [*b"a filler"; RECORD_BYTES / 8];
        record[0] = (number as u64).to_le_bytes();
        Self { log, record, appended: 0 }
    }

    #[inline]
    fn append(&mut self) -> Result<wal::Lsn> {
        self.record[1] = self.appended.to_le_bytes();
        self.appended += 1;
        Ok(self.log.append(self.record.as_flattened())?)
    }

    fn append_and_write(&mut self, records: usize) -> Result<()> {
        let end = (0..records).try_fold(self.log.start(), |_, _| self.append())?;
        Ok(self.log.wait(end, Durability::Written)?)
    }

    fn append_until(&mut self, deadline: Instant, latencies: &mut Latencies) -> Result<()> {
        let mut before = Instant::now();
        loop {
            self.append()?;
            let after = Instant::now();
            latencies.record(after - before);
            if after >= deadline {
                return Ok(());
            }
            before = after;
        }
    }
}

/// Checks that the log holds `counts[n]` records of writer `n`, in its order, and nothing else.
fn check(log: &Log, counts: &[u64]) -> Result<()> {
    let mut seen = vec![0; counts.len()];
    let mut reader = log.read_from(log.start())?;
    while let Some(record) = reader.next()? {
        ensure!(record.bytes().len() == RECORD_BYTES, "a bad length at {}", record.start());
        let (words, _) = record.bytes().as_chunks();
        let [writer, number] = [words[0], words[1]].map(u64::from_le_bytes);
        let due = seen.get(writer as usize);
        ensure!(due == Some(&number), "a record is out of place at {}", record.start());
        seen[writer as usize] += 1;
    }
    ensure!(seen == counts, "appended {counts:?} records, but read {seen:?}");
    Ok(())
}
