//! The transactions and snapshots of `hashidx`.

use anyhow::{Result, ensure};

use super::{Snapshot, Transactional, Transfer};
use crate::suites::hashidx::{Index, Row};

impl Transactional for Index {
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>> {
        let index = self.index.clone();
        Ok(move |[from, to]: &Transfer| {
            let mut attempts = 0;
            let are_present = index.transact(|txn| {
                attempts += 1;
                let debited = txn.get_with(&from.key, |value| from.apply(value))?;
                let credited = txn.get_with(&to.key, |value| to.apply(value))?;
                let Some((debited, credited)) = debited.zip(credited) else { return Ok(false) };
                txn.put(&from.key, &debited)?;
                txn.put(&to.key, &credited)?;
                hashidx::Result::Ok(true)
            })?;
            ensure!(are_present, "an account is missing");
            Ok(attempts - 1)
        })
    }

    fn snapshot(&self) -> Result<impl Snapshot> {
        Ok(self.index.snapshot())
    }

    fn insert_atomically(&self, rows: &[Row<&[u8]>]) -> Result<()> {
        let txn = self.index.begin();
        rows.iter().try_for_each(|row| txn.insert(&row.key, row.value))?;
        txn.commit()?;
        Ok(())
    }
}

impl Snapshot for hashidx::Snapshot {
    #[inline]
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.get_with(key, read)?)
    }

    fn scan(&self, mut found: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut rows = Self::scan(self);
        while let Some((key, value)) = rows.try_next()? {
            found(key, value);
        }
        Ok(())
    }
}
