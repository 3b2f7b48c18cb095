//! A typed index, as a transaction sees it.

use std::fmt;
use std::marker::PhantomData;

use super::codec::{Canonical, Codec};
use super::convert::{decode, decode_scan, decode_values, encode};
use super::index::TypedIndex;
use crate::error::{Error, Result};
use crate::handle::{Transaction, TransactionIndex};

/// A [`TypedIndex`] in a [`Transaction`], from [`TypedIndex::transact`] or
/// [`TypedIndex::in_transaction`].
///
/// ```
/// use hashidx::TypedIndex;
///
/// # let dir = tempfile::tempdir()?;
/// let store = hashidx::store_options(64 << 20).open(&dir)?;
/// let mails = TypedIndex::<u64, String>::open_in(&store, "mails")?;
/// let by_mail = TypedIndex::<String, u64>::open_in(&store, "by-mail")?;
/// mails.transact(|txn| {
///     txn.on(&by_mail)?.insert_unique("ada@example.com", 42)?;
///     txn.put(42, "ada@example.com")
/// })?;
/// assert_eq!(by_mail.get("ada@example.com")?, Some(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TypedTransaction<'t, 'a, K, V> {
    txn: &'t Transaction<'a>,
    raw: TransactionIndex<'t, 'a>,
    codecs: PhantomData<fn() -> (K, V)>,
}

/// Transactions.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    /// Runs `work` in a transaction, and again after a conflict: see
    /// [`HashIndex::transact`](crate::HashIndex::transact).
    /// [`TypedTransaction::on`] reaches the store's other indexes.
    pub fn transact<T>(
        &self,
        work: impl FnMut(TypedTransaction<'_, '_, K, V>) -> Result<T>,
    ) -> Result<T> {
        self.try_transact(work)
    }

    /// Like [`TypedIndex::transact`], for work that has errors of its own.
    pub fn try_transact<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(TypedTransaction<'_, '_, K, V>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.raw().try_transact(|txn| work(TypedTransaction::over(txn, txn.home())))
    }

    /// Begins a transaction that the caller commits: see
    /// [`HashIndex::begin`](crate::HashIndex::begin). Its own calls take bytes,
    /// so read and write through [`TypedIndex::in_transaction`].
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let names = hashidx::TypedIndex::<u64, String>::open(&dir)?;
    /// let txn = names.begin();
    /// names.in_transaction(&txn)?.put(42, "Ada")?;
    /// txn.commit()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn begin(&self) -> Transaction<'static> {
        self.raw().begin()
    }

    /// This index in `txn`, which may have begun on any index of the store.
    ///
    /// # Errors
    ///
    /// Those of [`Transaction::on`].
    pub fn in_transaction<'t, 'a>(
        &self,
        txn: &'t Transaction<'a>,
    ) -> Result<TypedTransaction<'t, 'a, K, V>> {
        Ok(TypedTransaction::over(txn, txn.on(self.raw())?))
    }
}

impl<'t, 'a, K, V> TypedTransaction<'t, 'a, K, V> {
    fn over(txn: &'t Transaction<'a>, raw: TransactionIndex<'t, 'a>) -> Self {
        Self { txn, raw, codecs: PhantomData }
    }

    /// Another typed index of the store, in the same transaction.
    ///
    /// # Errors
    ///
    /// Those of [`Transaction::on`].
    pub fn on<L: Canonical, W: Codec>(
        &self,
        index: &TypedIndex<L, W>,
    ) -> Result<TypedTransaction<'t, 'a, L, W>> {
        index.in_transaction(self.txn)
    }

    /// The whole transaction, whose [`on`](Transaction::on) reaches indexes of bytes.
    pub fn transaction(&self) -> &'t Transaction<'a> {
        self.txn
    }
}

/// The calls of a [`TransactionIndex`], which says when each conflicts.
impl<K: Canonical, V: Codec> TypedTransaction<'_, '_, K, V> {
    /// One of the values of `key`.
    #[inline]
    pub fn get(&self, key: K::Input<'_>) -> Result<Option<V::Output>> {
        self.raw.get_with(encode::<K>(key)?.as_ref(), decode::<V>)?.transpose()
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: K::Input<'_>) -> Result<bool> {
        self.raw.contains(encode::<K>(key)?.as_ref())
    }

    /// The number of values of `key`.
    pub fn count(&self, key: K::Input<'_>) -> Result<u64> {
        self.raw.count(encode::<K>(key)?.as_ref())
    }

    /// All values of `key`.
    pub fn values(
        &self,
        key: K::Input<'_>,
    ) -> Result<impl Iterator<Item = Result<V::Output>> + Send + use<K, V>> {
        self.raw.values(encode::<K>(key)?.as_ref()).map(decode_values::<V>)
    }

    /// All entries.
    pub fn scan(
        &self,
    ) -> Result<impl Iterator<Item = Result<(K::Output, V::Output)>> + Send + use<K, V>> {
        self.raw.scan().map(decode_scan::<K, V>)
    }

    /// The number of entries.
    pub fn len(&self) -> Result<u64> {
        self.raw.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> Result<bool> {
        self.raw.is_empty()
    }

    /// Adds `value` to the values of `key`.
    pub fn insert(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<()> {
        self.raw.insert(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Gives `key` its first value, or fails with [`Error::KeyExists`].
    pub fn insert_unique(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<()> {
        self.raw.insert_unique(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Makes `value` the only value of `key`.
    pub fn put(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<()> {
        self.raw.put(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Removes all values of `key`.
    pub fn remove(&self, key: K::Input<'_>) -> Result<()> {
        self.raw.remove(encode::<K>(key)?.as_ref())
    }
}

/// The calls that look for a value, which they do by its bytes.
impl<K: Canonical, V: Canonical> TypedTransaction<'_, '_, K, V> {
    /// Whether `value` is one of the values of `key`.
    pub fn contains_value(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<bool> {
        self.raw.contains_value(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Removes one occurrence of `value` from `key`, and says whether there was one.
    pub fn remove_value(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<bool> {
        self.raw.remove_value(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }
}

impl<K, V> Clone for TypedTransaction<'_, '_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for TypedTransaction<'_, '_, K, V> {}

impl<K, V> fmt::Debug for TypedTransaction<'_, '_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedTransaction").finish_non_exhaustive()
    }
}
