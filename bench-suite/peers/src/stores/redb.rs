//! redb, with keys of a fixed size where they have one.

use std::path::Path;

use anyhow::Result;
use dbparts_bench::suites::hashidx::{Db, Durability, Engine, Row, Session, Setup, Workload};
use redb::{
    Database, MultimapTableDefinition, ReadOnlyTable, ReadableDatabase, ReadableMultimapTable,
    ReadableTable, TableDefinition, WriteTransaction,
};

use super::traits::Traits;

pub(super) type Value = &'static [u8; 8];
pub(super) type Bytes = &'static [u8];
type Snapshot =
    (ReadOnlyTable<u64, Value>, ReadOnlyTable<Bytes, Value>, ReadOnlyTable<Bytes, Bytes>);

/// For keys of eight bytes, which redb compares and packs best as numbers.
pub(super) const NUMBERS: TableDefinition<'_, u64, Value> = TableDefinition::new("numbers");
const STRINGS: TableDefinition<'_, &[u8], Value> = TableDefinition::new("strings");
/// For values of other sizes than eight bytes.
pub(super) const RECORDS: TableDefinition<'_, Bytes, Bytes> = TableDefinition::new("records");
const DUPLICATES: MultimapTableDefinition<'_, Bytes, Value> =
    MultimapTableDefinition::new("duplicates");

pub(super) fn number(key: &[u8]) -> Option<u64> {
    key.try_into().ok().map(u64::from_be_bytes)
}

fn word(value: &[u8]) -> Result<&[u8; 8]> {
    Ok(value.try_into()?)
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

    fn can_open(&self, setup: &Setup) -> bool {
        !setup.direct_io
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let db = Database::builder().set_cache_size(setup.cache_bytes).create(dir.join("rows"))?;
        let txn = db.begin_write()?;
        txn.open_table(NUMBERS)?;
        txn.open_table(STRINGS)?;
        txn.open_table(RECORDS)?;
        txn.commit()?;
        let durability = match setup.durability {
            Durability::Sync => redb::Durability::Immediate,
            _ => redb::Durability::None,
        };
        Ok(Open {
            db,
            durability,
            has_records: setup.value_bytes != 8,
            keeps_duplicates: setup.keeps_duplicates,
        })
    }
}

pub struct Open {
    pub(super) db: Database,
    pub(super) durability: redb::Durability,
    pub(super) has_records: bool,
    keeps_duplicates: bool,
}

impl Db for Open {
    type Session<'a> = Connection<'a>;

    fn session(&self) -> Result<Connection<'_>> {
        Ok(Connection { db: self, snapshot: None })
    }

    fn warm(&mut self) -> Result<()> {
        let txn = self.db.begin_read()?;
        txn.open_table(NUMBERS)?.iter()?.try_for_each(|row| row.map(drop))?;
        txn.open_table(RECORDS)?.iter()?.try_for_each(|row| row.map(drop))?;
        Ok(txn.open_table(STRINGS)?.iter()?.try_for_each(|row| row.map(drop))?)
    }

    /// The earlier commits last only if a durable one follows them.
    fn settle(&self) -> Result<()> {
        Ok(self.db.begin_write()?.commit()?)
    }

    fn close(self) -> Result<()> {
        self.settle()?;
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
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()> {
        let db = self.db;
        self.commit(|txn| {
            if db.keeps_duplicates {
                let mut table = txn.open_multimap_table(DUPLICATES)?;
                return rows.iter().try_for_each(|row| {
                    Ok(table.insert(&*row.key, word(row.value.as_ref())?).map(drop)?)
                });
            }
            if db.has_records {
                let mut table = txn.open_table(RECORDS)?;
                return rows.iter().try_for_each(|row| {
                    Ok(table.insert(&*row.key, row.value.as_ref()).map(drop)?)
                });
            }
            for rows in rows.chunk_by(|a, b| a.key.len() == b.key.len()) {
                if number(&rows[0].key).is_some() {
                    let mut table = txn.open_table(NUMBERS)?;
                    for row in rows {
                        table.insert(
                            number(&row.key).unwrap_or_default(),
                            word(row.value.as_ref())?,
                        )?;
                    }
                } else {
                    let mut table = txn.open_table(STRINGS)?;
                    for row in rows {
                        table.insert(&*row.key, word(row.value.as_ref())?)?;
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

    fn remove_value(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.commit(|txn| {
            Ok(txn.open_multimap_table(DUPLICATES)?.remove(key, word(value)?).map(drop)?)
        })
    }

    fn values(&mut self, key: &[u8], mut found: impl FnMut(&[u8])) -> Result<()> {
        let table = self.db.db.begin_read()?.open_multimap_table(DUPLICATES)?;
        Ok(table.get(key)?.try_for_each(|value| value.map(|value| found(value.value())))?)
    }

    #[inline]
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let (numbers, strings, records) = match &self.snapshot {
            Some(snapshot) => snapshot,
            None => {
                let txn = self.db.db.begin_read()?;
                &*self.snapshot.insert((
                    txn.open_table(NUMBERS)?,
                    txn.open_table(STRINGS)?,
                    txn.open_table(RECORDS)?,
                ))
            }
        };
        if self.db.has_records {
            return Ok(records.get(key)?.map(|value| read(value.value())));
        }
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
