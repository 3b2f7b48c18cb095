//! `log`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hashidx::wal::RecordInfo;

use crate::open::explain;
use crate::output::{Outcome, complain};

/// What a record takes besides its changes: its framing and its list of pages.
const FRAMING: &str = "(framing)";

pub fn run(dir: &Path, by_kind: bool, out: &mut impl Write) -> Result<Outcome> {
    let records = hashidx::store_options(0).records(dir).map_err(explain)?;
    let mut records = records.map(|record| record.map_err(explain)).peekable();
    if records.peek().is_none() {
        complain("the log has no records: a checkpoint or a clean close has made them needless");
    }
    if by_kind {
        sum_up(records, out)?;
    } else {
        writeln!(out, "{:>14} {:>8}  changes", "position", "bytes")?;
        records.try_for_each(|record| list(&record?, out))?;
    }
    Ok(Outcome::Success)
}

fn list(record: &RecordInfo, out: &mut impl Write) -> Result<()> {
    write!(out, "{:>14} {:>8} ", record.start.get(), record.bytes())?;
    let runs = record.entries.chunk_by(|a, b| (a.name, a.file, a.page) == (b.name, b.file, b.page));
    for run in runs {
        write!(out, " {}", run[0].name)?;
        match (run[0].file, run[0].page) {
            (Some(file), Some(page)) => write!(out, "({file}:{page})")?,
            (Some(file), None) => write!(out, "({file})")?,
            (None, _) => {}
        }
        if run.len() > 1 {
            write!(out, "x{}", run.len())?;
        }
    }
    Ok(writeln!(out)?)
}

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    bytes: u64,
}

impl Sum {
    fn add(&mut self, bytes: u64) {
        *self = Self { count: self.count + 1, bytes: self.bytes + bytes };
    }
}

fn sum_up(records: impl Iterator<Item = Result<RecordInfo>>, out: &mut impl Write) -> Result<()> {
    let (mut kinds, mut total) = (BTreeMap::<_, Sum>::new(), Sum::default());
    for record in records {
        let record = record?;
        let mut rest = record.bytes();
        for entry in &record.entries {
            kinds.entry(entry.name).or_default().add(entry.bytes as u64);
            rest -= entry.bytes as u64;
        }
        kinds.entry(FRAMING).or_default().add(rest);
        total.add(record.bytes());
    }
    let mut rows: Vec<_> = kinds.into_iter().collect();
    rows.sort_by_key(|(_, sum)| Reverse(sum.bytes));
    writeln!(out, "{:14} {:>12} {:>14} {:>7}", "kind", "count", "bytes", "share")?;
    for (kind, Sum { count, bytes }) in rows.into_iter().chain([("records", total)]) {
        let share = 100.0 * bytes as f64 / total.bytes.max(1) as f64;
        writeln!(out, "{kind:14} {count:>12} {bytes:>14} {share:>6.1}%")?;
    }
    Ok(())
}
