//! A snapshot of both indexes, and reading all of it.

use anyhow::{Result, ensure};
use hashidx::Snapshot;
use wal::Durability;

use crate::database::{parse_values, passed, scan};
use crate::model::{Entry, INDEXES, Key, Position};

pub struct HeldSnapshot {
    pub indexes: [Snapshot; INDEXES],
    pub is_of_standby: bool,
    pub durability: Durability,
    /// The end of the log before it was taken.
    pub after: Position,
    /// A shortage that is over when it is read may have cost it a page.
    pub may_run_short: bool,
}

impl HeldSnapshot {
    /// All its entries, sorted. Its other answers must agree with them.
    pub fn read(&self, keys: [Key; 3], checks: bool) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for index in &self.indexes {
            let (found, len) = (scan(index.scan())?, index.len()?);
            ensure!(found.len() as u64 == len, "a snapshot scans {} of {len} entries", found.len());
            if checks {
                _ = passed(index.check()?)?;
            }
            entries.extend(found);
        }
        entries.sort_unstable();
        for key in keys {
            let mut found = parse_values(key, self.indexes[key.index()].values(&key.bytes())?)?;
            found.sort_unstable();
            let scanned = entries.iter().filter(|entry| entry.key() == key);
            ensure!(found.iter().eq(scanned), "a snapshot's scan lacks or adds to {found:?}");
        }
        Ok(entries)
    }
}
