//! The handle to a transaction.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use wal::Durability;

use super::index::HashIndex;
use super::txn_index::TransactionIndex;
use crate::error::{Error, Result};
use crate::read::{Scan, Values};
use crate::txn::{Attempts, PartId, Txn};
use crate::write::Commit;

/// Reads and writes of any indexes of a store, which take effect at one moment or not at all.
///
/// It is serializable against other transactions and plain calls alike, absent keys and scans
/// included. It reads its own writes, and always sees one state. Dropping it rolls it back.
///
/// It takes no lock, so small ones do not wait for each other. If something that it has read changes before
/// its commit, a call fails with [`Error::Conflict`], and so do all after it.
/// [`HashIndex::transact`] then runs it again.
///
/// # Large transactions
///
/// Only the space for the log limits its size. Past 16 MiB of writes, or 25,000 edits with reads
/// between them, it becomes a [`wal::LongChange`]: from then
/// on it cannot conflict, and other writers of its indexes wait until it ends. So do all commits of
/// several indexes. Readers go on. Its own thread must then write only through it, or gets
/// [`wal::StoreError::WouldDeadlock`].
///
/// The same holds just during its commit, if it writes and has scanned or has more than
/// [`HashIndex::batch_max`] reads and edits.
///
/// # Errors
///
/// A call that is refused, such as with [`Error::KeyExists`], leaves the transaction as it was. If a
/// failure has rolled it back, later calls give [`Error::RolledBack`].
#[must_use = "a transaction is rolled back unless it is committed"]
pub struct Transaction<'a>(RefCell<Txn<'a>>);

/// Transactions.
impl HashIndex {
    /// Runs `work` in a transaction and commits that, unless it returns an error.
    ///
    /// After a conflict `work` runs again, so it should do nothing that a rollback cannot undo, and
    /// write to the store only through the transaction. After eight conflicts, or 50 ms of them, it runs
    /// as a [long change](Transaction#large-transactions), which cannot lose. Other writers then wait
    /// for it. So treat `work` like code under a lock: keep it short, and do not let it wait for
    /// anything that a writer may hold, such as a mutex of your own.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let index = hashidx::HashIndex::open(&dir)?;
    /// index.put(b"ada", &[10])?;
    /// let coins = |value: Option<Vec<u8>>| value.map_or(0, |value| value[0]);
    /// index.transact(|txn| {
    ///     let balance = coins(txn.get(b"ada")?);
    ///     txn.put(b"ada", &[balance - 3])?;
    ///     txn.put(b"bob", &[coins(txn.get(b"bob")?) + 3])
    /// })?;
    /// assert_eq!(index.get(b"bob")?, Some(vec![3]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `work` and of [`Transaction::commit`], but for a conflict.
    #[inline]
    pub fn transact<T>(&self, work: impl FnMut(&Transaction<'_>) -> Result<T>) -> Result<T> {
        self.try_transact(work)
    }

    /// Like [`HashIndex::transact`], for work that has errors of its own.
    #[inline]
    pub fn try_transact<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut attempts = Attempts::default();
        loop {
            let (store, writer) = (Cow::Borrowed(self.store()), Cow::Borrowed(&self.writer));
            let mut txn = Transaction(Txn::new(store, writer, self.durability()).into());
            attempts.prepare(txn.0.get_mut())?;
            let (outcome, txn) = (work(&txn), txn.0.get_mut());
            if attempts.has_lost(txn, true) {
                continue;
            }
            let outcome = outcome?;
            let committed = txn.commit(self.durability());
            if !attempts.has_lost(txn, false) {
                return Ok(committed.map(|_| outcome)?);
            }
        }
    }

    /// Begins a transaction, whose reads and commit are as durable as this handle's. It is up to the
    /// caller to begin again after a conflict. It is no snapshot: it sees later commits as long as they
    /// agree with all that it has read.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = hashidx::store_options(1 << 20).open(&dir)?;
    /// # let open = |name| hashidx::IndexOptions::new().open_in(&store, name);
    /// let (users, by_mail) = (open("users")?, open("by-mail")?);
    /// let txn = users.begin();
    /// txn.on(&by_mail)?.insert_unique(b"ada@example.com", b"42")?;
    /// txn.put(b"42", b"Ada")?;
    /// assert!(!users.contains(b"42")?);
    /// assert_eq!(txn.commit()?.inserted(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn begin(&self) -> Transaction<'static> {
        let (store, writer) = (Cow::Owned(self.store().clone()), Cow::Owned(self.writer.clone()));
        Transaction(Txn::new(store, writer, self.durability()).into())
    }
}

impl<'a> Transaction<'a> {
    /// Another index of the store, in this transaction.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if it is another store's.
    pub fn on(&self, index: &HashIndex) -> Result<TransactionIndex<'_, 'a>> {
        let part = self.0.borrow_mut().part_for(&index.writer)?;
        Ok(TransactionIndex { txn: &self.0, part })
    }

    #[inline]
    pub(crate) fn home(&self) -> TransactionIndex<'_, 'a> {
        TransactionIndex { txn: &self.0, part: PartId::HOME }
    }

    /// Applies the writes, and returns once they are as durable as the handle that began it asks.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`], which one that has written nothing never gets here, and those of
    /// [`HashIndex::commit`].
    pub fn commit(self) -> Result<Commit> {
        let durability = self.0.borrow().durability();
        self.commit_with(durability)
    }

    /// Like [`Transaction::commit`], at another durability.
    pub fn commit_with(mut self, durability: Durability) -> Result<Commit> {
        self.0.get_mut().commit(durability)
    }

    /// Like [`Transaction::commit`], but the wait for the log is a future, which needs no particular
    /// runtime. The writes are applied by this call, so dropping the future does not undo them.
    ///
    /// The call itself can still block: to read a page that is not cached, or for a long change.
    pub fn commit_async(mut self) -> impl Future<Output = Result<Commit>> + Send + use<> {
        let txn = self.0.get_mut();
        let committed = txn.commit(Durability::Buffered);
        let waiting =
            committed.map(|it| (it, txn.store().wait_async(it.position(), txn.durability())));
        async move {
            let (commit, durable) = waiting?;
            Ok(durable.await.map(|()| commit)?)
        }
    }

    /// Lets a test show that it would notice.
    #[cfg(feature = "_testing")]
    #[doc(hidden)]
    pub fn switch_validation_off(&self) {
        self.0.borrow_mut().is_validated = false;
    }
}

/// The calls of a [`TransactionIndex`], for the index that the transaction was begun on.
#[allow(missing_docs, reason = "each method is that type's of the same name")]
impl Transaction<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.home().get(key)
    }

    #[inline]
    pub fn get_with<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.home().get_with(key, read)
    }

    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        self.home().contains(key)
    }

    pub fn contains_value(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.home().contains_value(key, value)
    }

    pub fn count(&self, key: &[u8]) -> Result<u64> {
        self.home().count(key)
    }

    pub fn values(&self, key: &[u8]) -> Result<Values> {
        self.home().values(key)
    }

    pub fn scan(&self) -> Result<Scan> {
        self.home().scan()
    }

    pub fn len(&self) -> Result<u64> {
        self.home().len()
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.home().is_empty()
    }

    pub fn insert(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.home().insert(key, value)
    }

    pub fn insert_unique(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.home().insert_unique(key, value)
    }

    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.home().put(key, value)
    }

    pub fn remove(&self, key: &[u8]) -> Result<()> {
        self.home().remove(key)
    }

    pub fn remove_value(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.home().remove_value(key, value)
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
