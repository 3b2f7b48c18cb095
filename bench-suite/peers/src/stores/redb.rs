//! redb, with keys of a fixed size where they have one.

use std::path::Path;

use anyhow::Result;
use dbparts_bench::suites::hashidx::{Db, Durability, Engine, Row, Session, Setup, Workload};
use redb::{
    Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction,
};

use super::traits::Traits;

type Value = &'static [u8; 8];
type Snapshot = (ReadOnlyTable<u64, Value>, ReadOnlyTable<&'static [u8], Value>);

/// For keys of eight bytes, which redb compares and packs best as numbers.
const NUMBERS: TableDefinition<'_, u64, Value> = TableDefinition::new("numbers");
const STRINGS: TableDefinition<'_, &[u8], Value> = TableDefinition::new("strings");

fn number(key: &[u8]) -> Option<u64> {
    key.try_into().ok().map(u64::from_be_bytes)
}

pub struct Redb;

impl Engine for Redb {
    type Db = Open;

    fn format(&self) -> &'static str {
        "redb"
    }

    fn supports(&self, workload: &Workload) -> bool {
        Traits { keeps_a_log: false, obeys_cache_size: true }.support(workload)
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let db = Database::builder().set_cache_size(setup.cache_bytes).create(dir.join("rows"))?;
        let txn = db.begin_write()?;
        txn.open_table(NUMBERS)?;
        txn.open_table(STRINGS)?;
        txn.commit()?;
        let durability = match setup.durability {
            Durability::Sync => redb::Durability::Immediate,
            _ => redb::Durability::None,
        };
        Ok(Open { db, durability })
    }
}

pub struct Open {
    db: Database,
    durability: redb::Durability,
}

impl Db for Open {
    type Session<'a> = Connection<'a>;

    fn session(&self) -> Result<Connection<'_>> {
        Ok(Connection { db: self, snapshot: None })
    }

    fn warm(&mut self) -> Result<()> {
        let txn = self.db.begin_read()?;
        txn.open_table(NUMBERS)?.iter()?.try_for_each(|row| row.map(drop))?;
        Ok(txn.open_table(STRINGS)?.iter()?.try_for_each(|row| row.map(drop))?)
    }

    fn close(self) -> Result<()> {
        // The earlier commits last only if a durable one follows them.
        self.db.begin_write()?.commit()?;
        Ok(self.db.close()?)
    }
}

pub struct Connection<'a> {
    db: &'a Open,
    /// Kept from one lookup to the next, until this session writes.
    snapshot: Option<Snapshot>,
}

impl Connection<'_> {
    fn commit(&mut self, change: impl FnOnce(&WriteTransaction) -> Result<()>) -> Result<()> {
        self.snapshot = None;
        let mut txn = self.db.db.begin_write()?;
        txn.set_durability(self.db.durability)?;
        change(&txn)?;
        Ok(txn.commit()?)
    }
}

impl Session for Connection<'_> {
    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        self.commit(|txn| {
            for rows in rows.chunk_by(|a, b| a.key.len() == b.key.len()) {
                if number(&rows[0].key).is_some() {
                    let mut table = txn.open_table(NUMBERS)?;
                    for row in rows {
                        table.insert(number(&row.key).unwrap_or_default(), &row.value)?;
                    }
                } else {
                    let mut table = txn.open_table(STRINGS)?;
                    for row in rows {
                        table.insert(&*row.key, &row.value)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.commit(|txn| match number(key) {
            Some(number) => Ok(txn.open_table(NUMBERS)?.remove(number).map(drop)?),
            None => Ok(txn.open_table(STRINGS)?.remove(key).map(drop)?),
        })
    }

    #[inline]
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let (numbers, strings) = match &self.snapshot {
            Some(snapshot) => snapshot,
            None => {
                let txn = self.db.db.begin_read()?;
                &*self.snapshot.insert((txn.open_table(NUMBERS)?, txn.open_table(STRINGS)?))
            }
        };
        let found = match number(key) {
            Some(number) => numbers.get(number)?,
            None => strings.get(key)?,
        };
        Ok(found.map(|value| read(value.value())))
    }

    /// An open snapshot keeps the other writers from reusing pages.
    fn drain(&mut self) -> Result<()> {
        self.snapshot = None;
        Ok(())
    }
}
