//! fjall's single-writer transactions.
//!
//! Its optimistic ones also commit under one lock, and run at about half the rate.

use anyhow::Result;
use dbparts_bench::suites::txn::{Snapshot, Transactional, Transfer};
use fjall::{Readable, SingleWriterTxKeyspace};

use crate::stores::fjall::Open;

impl Transactional for Open {
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>> {
        let (db, rows) = &self.transactional;
        Ok(move |[from, to]: &Transfer| {
            let mut txn = db.write_tx().durability(self.persists);
            let debited = from.apply_to(txn.get(rows, from.key)?)?;
            let credited = to.apply_to(txn.get(rows, to.key)?)?;
            txn.insert(rows, from.key, debited);
            txn.insert(rows, to.key, credited);
            txn.commit()?;
            Ok(0)
        })
    }

    fn snapshot(&self) -> Result<impl Snapshot> {
        let (db, rows) = &self.transactional;
        Ok(Reader { snapshot: db.read_tx(), rows })
    }
}

struct Reader<'a> {
    snapshot: fjall::Snapshot,
    rows: &'a SingleWriterTxKeyspace,
}

impl Snapshot for Reader<'_> {
    #[inline]
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.snapshot.get(self.rows, key)?.map(|value| read(&value)))
    }

    fn scan(&self, mut found: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut rows = self.snapshot.iter(self.rows);
        Ok(rows.try_for_each(|row| row.into_inner().map(|(key, value)| found(&key, &value)))?)
    }
}
