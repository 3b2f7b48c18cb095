//! A typed index as it was.

use std::fmt;
use std::marker::PhantomData;

use super::codec::{Canonical, Codec};
use super::convert::{decode, decode_scan, decode_values, encode, get_many};
use super::index::TypedIndex;
use crate::error::Result;
use crate::handle::Snapshot;

/// A [`TypedIndex`] in a [`Snapshot`], from [`TypedIndex::snapshot`]. Clones share it.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let born = hashidx::TypedIndex::<String, u16>::open(&dir)?;
/// born.put("ada", 1815)?;
/// let snapshot = born.snapshot();
/// born.remove("ada")?;
/// assert_eq!(snapshot.get("ada")?, Some(1815));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TypedSnapshot<K, V> {
    raw: Snapshot,
    codecs: PhantomData<fn() -> (K, V)>,
}

/// Snapshots.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    /// The store as it is now, for as long as the result lives: see
    /// [`HashIndex::snapshot`](crate::HashIndex::snapshot).
    pub fn snapshot(&self) -> TypedSnapshot<K, V> {
        TypedSnapshot::over(self.raw().snapshot())
    }
}

impl<K, V> TypedSnapshot<K, V> {
    fn over(raw: Snapshot) -> Self {
        Self { raw, codecs: PhantomData }
    }

    /// Another typed index of the store, in the same state.
    ///
    /// # Errors
    ///
    /// Those of [`Snapshot::of`].
    pub fn of<L: Canonical, W: Codec>(
        &self,
        index: &TypedIndex<L, W>,
    ) -> Result<TypedSnapshot<L, W>> {
        self.raw.of(index.raw()).map(TypedSnapshot::over)
    }

    /// The same snapshot as bytes, whose [`of`](Snapshot::of) reaches indexes of bytes.
    pub fn raw(&self) -> &Snapshot {
        &self.raw
    }
}

/// Reading, as from a [`TypedIndex`].
impl<K: Canonical, V: Codec> TypedSnapshot<K, V> {
    /// One of the values of `key`.
    #[inline]
    pub fn get(&self, key: K::Input<'_>) -> Result<Option<V::Output>> {
        self.raw.get_with(encode::<K>(key)?.as_ref(), decode::<V>)?.transpose()
    }

    /// Like [`TypedSnapshot::get`] for each of `keys`, but faster.
    pub fn get_many<'k>(
        &self,
        keys: impl IntoIterator<Item = K::Input<'k>>,
    ) -> Result<Vec<Option<V::Output>>> {
        get_many::<K, V>(keys, |keys, found| self.raw.get_many(keys, found))
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: K::Input<'_>) -> Result<bool> {
        self.raw.contains(encode::<K>(key)?.as_ref())
    }

    /// Whether `value` is one of the values of `key`.
    pub fn contains_value(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<bool>
    where
        V: Canonical,
    {
        self.raw.contains_value(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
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

    /// All entries, in no useful order.
    pub fn scan(&self) -> impl Iterator<Item = Result<(K::Output, V::Output)>> + Send + use<K, V> {
        decode_scan::<K, V>(self.raw.scan())
    }

    /// The number of entries.
    pub fn len(&self) -> Result<u64> {
        self.raw.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> Result<bool> {
        self.raw.is_empty()
    }
}

impl<K, V> Clone for TypedSnapshot<K, V> {
    fn clone(&self) -> Self {
        Self::over(self.raw.clone())
    }
}

impl<K, V> fmt::Debug for TypedSnapshot<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedSnapshot").field(&self.raw).finish()
    }
}
