//! SurrealKV's optimistic transactions.

use anyhow::Result;
use dbparts_bench::suites::txn::{Snapshot, Transactional, Transfer};
use surrealkv::{LSMIterator, Mode, Transaction};

use crate::stores::surrealkv::Open;

impl Transactional for Open {
    /// A commit checks each key that it writes, so `get_for_update` would only add work.
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>> {
        Ok(|transfer: &Transfer| {
            self.transact(Mode::ReadWrite, |txn| {
                transfer.iter().try_for_each(|posting| {
                    let value = posting.apply_to(txn.get(&posting.key)?)?;
                    Ok(txn.set(&posting.key, &value)?)
                })
            })
        })
    }

    fn snapshot(&self) -> Result<impl Snapshot> {
        self.read_only().map(Reader)
    }
}

struct Reader(Transaction);

impl Snapshot for Reader {
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.0.get(key)?.map(|value| read(&value)))
    }

    fn scan(&self, mut found: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut rows = self.0.iter()?;
        let mut has_row = rows.seek_first()?;
        while has_row {
            found(rows.key().user_key(), &rows.value_ref()?);
            has_row = rows.next()?;
        }
        Ok(())
    }
}
