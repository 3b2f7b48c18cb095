//! Opening a typed index, which holds its codecs against the names that the index stores.

use std::path::Path;

use wal::Store;

use super::codec::{Canonical, Codec};
use super::convert::{decode, decode_scan, in_entry};
use super::index::TypedIndex;
use crate::error::{Error, Result};
use crate::file::SetTypes;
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
    /// entries or is in a store that cannot be written. [`Error::Decode`] if its keys are not what `K`
    /// now makes, as a sample of them shows. [`Error::Invalid`] for a hash-only index.
    pub fn new(index: HashIndex) -> Result<Self> {
        let wanted = Self::names_for(&index)?;
        if index.types()?.is_none() && index.store().is_writable() {
            index.file().set_types(&wanted, SetTypes::IfBlank)?;
        }
        let name = index.file().name().to_owned();
        match index.types()? {
            None => Err(Error::Untyped { name }),
            Some(stored) if stored != wanted => {
                Err(Error::WrongTypes { name, stored: stored.into(), wanted: wanted.into() })
            }
            Some(_) => Self::check_keys(&index).map(|()| Self::over(index)),
        }
    }

    /// If the key type has changed under its name, every lookup would miss. One key that decodes
    /// rules that out, so that a stray entry of bytes does not keep the index from opening.
    fn check_keys(index: &HashIndex) -> Result<()> {
        let keys = match index.sample_keys() {
            // The calls that need the damaged page will report it.
            Err(error) if error.is_damage() => return Ok(()),
            keys => keys?,
        };
        let decoded = keys.iter().map(|key| decode::<K>(key).map(drop).map_err(in_entry(key)));
        decoded.reduce(Result::or).unwrap_or(Ok(()))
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
        let wanted = Self::names_for(&index)?;
        if index.types()?.as_ref() != Some(&wanted) {
            decode_scan::<K, V>(index.scan()).try_for_each(|entry| entry.map(drop))?;
            index.file().set_types(&wanted, SetTypes::Always)?;
        }
        Self::new(index)
    }

    fn names_for(index: &HashIndex) -> Result<TypeNames> {
        if index.keys() != Keys::Exact {
            return Err(Error::Invalid("a hash-only index stores no keys, so it cannot be typed"));
        }
        let names = TypeNames::new(K::name(), V::name());
        names.ok_or(Error::Invalid("the name of a codec must have 1 to 1,000 bytes"))
    }
}
