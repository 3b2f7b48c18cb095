//! redb's transactions, which write one at a time.

use anyhow::{Context, Result};
use dbparts_bench::suites::txn::{Snapshot, Transactional, Transfer};
use redb::{ReadOnlyTable, ReadableDatabase, ReadableTable};

use crate::stores::redb::{Bytes, NUMBERS, Open, RECORDS, Value, number};

impl Transactional for Open {
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>> {
        Ok(|transfer: &Transfer| {
            let mut txn = self.db.begin_write()?;
            txn.set_durability(self.durability)?;
            let mut table = txn.open_table(NUMBERS)?;
            for posting in transfer {
                // One descent both reads and writes.
                let found = table.get_mut(u64::from_be_bytes(posting.key))?;
                let mut account = found.context("an account is missing")?;
                let value = posting.apply(account.value());
                account.insert(&value)?;
            }
            drop(table);
            txn.commit()?;
            Ok(0)
        })
    }

    fn snapshot(&self) -> Result<impl Snapshot> {
        let txn = self.db.begin_read()?;
        Ok(match self.has_records {
            true => Reader::Records(txn.open_table(RECORDS)?),
            false => Reader::Numbers(txn.open_table(NUMBERS)?),
        })
    }
}

enum Reader {
    Numbers(ReadOnlyTable<u64, Value>),
    Records(ReadOnlyTable<Bytes, Bytes>),
}

impl Snapshot for Reader {
    #[inline]
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(match self {
            Self::Numbers(table) => {
                let key = number(key).context("the key is not of eight bytes")?;
                table.get(key)?.map(|value| read(value.value()))
            }
            Self::Records(table) => table.get(key)?.map(|value| read(value.value())),
        })
    }

    fn scan(&self, mut found: impl FnMut(&[u8], &[u8])) -> Result<()> {
        Ok(match self {
            Self::Numbers(table) => table.iter()?.try_for_each(|row| {
                row.map(|(key, value)| found(&key.value().to_be_bytes(), value.value()))
            }),
            Self::Records(table) => table
                .iter()?
                .try_for_each(|row| row.map(|(key, value)| found(key.value(), value.value()))),
        }?)
    }
}
