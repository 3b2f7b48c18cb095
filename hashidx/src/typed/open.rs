//! Opening a typed index, which holds its codecs against the names that the index stores.

use std::path::Path;

use wal::Store;

use super::codec::{Canonical, Codec};
use super::index::TypedIndex;
use crate::error::{Error, Result};
use crate::format::{Keys, TypeNames};
use crate::handle::HashIndex;
use crate::handle::options::IndexOptions;

/// Opening.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    /// Opens or creates the index in the directory `dir`, with the default [`IndexOptions`].
    ///
    /// # Errors
    ///
    /// Those of [`HashIndex::open`] and [`TypedIndex::new`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::new(HashIndex::open(dir)?)
    }

    /// Opens or creates the index called `name` in `store`, with the default [`IndexOptions`].
    ///
    /// # Errors
    ///
    /// Those of [`IndexOptions::open_in`] and [`TypedIndex::new`].
    pub fn open_in(store: &Store, name: &str) -> Result<Self> {
        Self::new(IndexOptions::new().open_in(store, name)?)
    }

    /// A view of an index that was opened with any options. If that is empty and has no types yet,
    /// it gets these.
    ///
    /// # Errors
    ///
    /// [`Error::WrongTypes`] if it has other types. [`Error::Untyped`] if it has none, and either has
    /// entries or is in a store that cannot be written. [`Error::Invalid`] for a hash-only index.
    pub fn new(index: HashIndex) -> Result<Self> {
        let wanted = Self::names_for(&index)?;
        // Entries come after their types, so those of a racing opener show below.
        let may_type = index.store().is_writable() && index.is_empty()?;
        let mut stored = index.types()?;
        if stored.is_none() && may_type {
            stored = Some(index.update_types(|stored| stored.unwrap_or_else(|| wanted.clone()))?);
        }
        match stored {
            Some(stored) if stored == wanted => Ok(Self::over(index)),
            Some(stored) => Err(Error::WrongTypes {
                name: index.file().name().into(),
                stored: stored.into(),
                wanted: wanted.into(),
            }),
            None => Err(Error::Untyped { name: index.file().name().into() }),
        }
    }

    /// Like [`TypedIndex::new`], but gives these types to an index that has others or none. Use it
    /// for one that was filled with bytes, or after renaming a type.
    ///
    /// It changes no entry. Unless the index has these types already, it first reads all entries to
    /// see that they decode. Nothing else should write to the index meanwhile, and views with the
    /// old types should be dropped.
    ///
    /// # Errors
    ///
    /// [`Error::Decode`], after which the index has the types that it had.
    pub fn retype(index: HashIndex) -> Result<Self> {
        let (wanted, typed) = (Self::names_for(&index)?, Self::over(index));
        if typed.raw().types()?.as_ref() != Some(&wanted) {
            typed.scan().try_for_each(|entry| entry.map(drop))?;
            typed.raw().update_types(|_| wanted.clone())?;
        }
        Ok(typed)
    }

    fn names_for(index: &HashIndex) -> Result<TypeNames> {
        if index.keys() != Keys::Exact {
            return Err(Error::Invalid("a hash-only index stores no keys, so it cannot be typed"));
        }
        let names = TypeNames::new(K::name(), V::name());
        names.ok_or(Error::Invalid("the name of a codec must have 1 to 1,000 bytes"))
    }
}
