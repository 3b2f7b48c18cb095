//! The typed handle of an index.

use std::fmt;
use std::marker::PhantomData;

use wal::{Durability, LongChange, Store};

use super::codec::{Canonical, Codec};
use super::convert::{decode, decode_entry, decode_scan, decode_values, encode, get_many};
use crate::error::Result;
use crate::handle::HashIndex;
use crate::write::Commit;

/// A [`HashIndex`] whose keys and values are Rust values. `K` and `V` are their [`Codec`]s. Clones
/// share the index.
///
/// The index stores the names of the two codecs when it is first opened through this type, and
/// refuses other ones from then on.
///
/// ```
/// use hashidx::{Error, TypedIndex};
///
/// # let dir = tempfile::tempdir()?;
/// let stock = TypedIndex::<(u32, String), u64>::open(&dir)?;
/// stock.put((7, "bolts"), 500)?;
/// stock.transact(|txn| {
///     let bolts = txn.get((7, "bolts"))?.unwrap_or(0);
///     txn.put((7, "bolts"), bolts - 20)
/// })?;
/// assert_eq!(stock.get((7, "bolts"))?, Some(480));
/// stock.close()?;
///
/// assert!(matches!(TypedIndex::<String, u64>::open(&dir), Err(Error::WrongTypes { .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Each call has those of the [`HashIndex`] call of its name. It gives [`Encode`](crate::Error::Encode) if
/// a codec refuses an argument, and [`Decode`](crate::Error::Decode) if one refuses stored bytes. An
/// iterator goes on after an entry that it could not decode.
pub struct TypedIndex<K, V> {
    raw: HashIndex,
    codecs: PhantomData<fn() -> (K, V)>,
}

/// The handle and its store.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    pub(super) fn over(raw: HashIndex) -> Self {
        Self { raw, codecs: PhantomData }
    }

    /// The same index as bytes, for maintenance and streams. Nothing checks what is written through it.
    pub fn raw(&self) -> &HashIndex {
        &self.raw
    }

    /// The store that holds the index: for checkpoints, backups, standbys and waiting on commits.
    pub fn store(&self) -> &Store {
        self.raw.store()
    }

    /// Another handle of this index, whose commits and answers return once they are that durable.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self::over(self.raw.with_durability(durability))
    }

    /// Another handle of this index, whose commits are steps of `long`: see [`HashIndex::within`].
    pub fn within(&self, long: &LongChange) -> Result<Self> {
        self.raw.within(long).map(Self::over)
    }

    /// Closes the whole store: see [`HashIndex::close`].
    pub fn close(&self) -> Result<()> {
        self.raw.close()
    }
}

/// Reading.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    /// One of the values of `key`.
    #[inline]
    pub fn get(&self, key: K::Input<'_>) -> Result<Option<V::Output>> {
        self.raw.get_with(encode::<K>(key)?.as_ref(), decode::<V>)?.transpose()
    }

    /// Like [`TypedIndex::get`] for each of `keys`, but faster, and all from one state.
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

    /// The number of values of `key`.
    pub fn count(&self, key: K::Input<'_>) -> Result<u64> {
        self.raw.count(encode::<K>(key)?.as_ref())
    }

    /// All values that `key` has now.
    pub fn values(
        &self,
        key: K::Input<'_>,
    ) -> Result<impl Iterator<Item = Result<V::Output>> + Send + use<K, V>> {
        self.raw.values(encode::<K>(key)?.as_ref()).map(decode_values::<V>)
    }

    /// All entries that the index has now, in no useful order.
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

/// Writing.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    /// Adds `value` to the values of `key`.
    pub fn insert(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<Commit> {
        self.raw.insert(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Gives `key` its first value, or fails with [`KeyExists`](crate::Error::KeyExists).
    pub fn insert_unique(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<Commit> {
        self.raw.insert_unique(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Makes `value` the only value of `key`.
    pub fn put(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<Commit> {
        self.raw.put(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Removes all values of `key`. [`Commit::removed`] says how many there were.
    pub fn remove(&self, key: K::Input<'_>) -> Result<Commit> {
        self.raw.remove(encode::<K>(key)?.as_ref())
    }

    /// Removes the entries for which `keep(key, value)` is false, and returns their number: see
    /// [`HashIndex::retain`]. Entries that do not decode stay, and the first gives its error at the end.
    pub fn retain(&self, mut keep: impl FnMut(K::Output, V::Output) -> bool) -> Result<u64> {
        let mut failure = None;
        let removed = self.raw.retain(|key, value| match decode_entry::<K, V>(key, value) {
            Ok((key, value)) => keep(key, value),
            Err(error) => {
                failure.get_or_insert(error);
                true
            }
        })?;
        failure.map_or(Ok(removed), Err)
    }
}

/// The calls that look for a value, which they do by its bytes.
impl<K: Canonical, V: Canonical> TypedIndex<K, V> {
    /// Whether `value` is one of the values of `key`.
    pub fn contains_value(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<bool> {
        self.raw.contains_value(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Removes one occurrence of `value` from `key`, if there is one.
    pub fn remove_value(&self, key: K::Input<'_>, value: V::Input<'_>) -> Result<Commit> {
        self.raw.remove_value(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Replaces the value `expected` of `key` with `new`: see [`HashIndex::compare_and_swap`].
    pub fn compare_and_swap(
        &self,
        key: K::Input<'_>,
        expected: Option<V::Input<'_>>,
        new: Option<V::Input<'_>>,
    ) -> Result<Option<Commit>> {
        let expected = expected.map(encode::<V>).transpose()?;
        let new = new.map(encode::<V>).transpose()?;
        let (expected, new) =
            (expected.as_ref().map(AsRef::as_ref), new.as_ref().map(AsRef::as_ref));
        self.raw.compare_and_swap(encode::<K>(key)?.as_ref(), expected, new)
    }
}

impl<K, V> Clone for TypedIndex<K, V> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), codecs: PhantomData }
    }
}

impl<K: Codec, V: Codec> fmt::Debug for TypedIndex<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypedIndex<{}, {}>({:?})", K::name(), V::name(), self.raw.file().name())
    }
}
