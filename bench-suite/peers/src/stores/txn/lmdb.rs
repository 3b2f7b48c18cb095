//! LMDB's transactions, which write one at a time.

use anyhow::Result;
use dbparts_bench::suites::txn::{Snapshot, Transactional, Transfer};
use heed::{RoTxn, WithoutTls};

use crate::stores::lmdb::Open;

impl Transactional for Open {
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>> {
        Ok(|transfer: &Transfer| {
            let mut txn = self.env.write_txn()?;
            for posting in transfer {
                let value = posting.apply_to(self.rows.get(&txn, &posting.key)?)?;
                self.rows.put(&mut txn, &posting.key, &value)?;
            }
            txn.commit()?;
            Ok(0)
        })
    }

    fn snapshot(&self) -> Result<impl Snapshot> {
        Ok(Reader { db: self, txn: self.env.read_txn()? })
    }
}

struct Reader<'a> {
    db: &'a Open,
    txn: RoTxn<'a, WithoutTls>,
}

impl Snapshot for Reader<'_> {
    #[inline]
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.db.rows.get(&self.txn, key)?.map(read))
    }

    fn scan(&self, mut found: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut rows = self.db.rows.iter(&self.txn)?;
        Ok(rows.try_for_each(|row| row.map(|(key, value)| found(key, value)))?)
    }
}
