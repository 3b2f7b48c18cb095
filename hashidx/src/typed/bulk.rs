//! Loading many typed entries.

use std::fmt;
use std::marker::PhantomData;

use super::codec::{Canonical, Codec};
use super::convert::encode;
use super::index::TypedIndex;
use crate::bulk::{BulkLoad, OnExisting};
use crate::error::Result;
use crate::write::Commit;

/// A [`BulkLoad`] of a [`TypedIndex`].
#[must_use = "the entries reach the index only in `finish`"]
pub struct TypedBulkLoad<K, V> {
    raw: BulkLoad,
    codecs: PhantomData<fn() -> (K, V)>,
}

/// Loading.
impl<K: Canonical, V: Codec> TypedIndex<K, V> {
    /// Starts loading any number of entries as one commit: see
    /// [`HashIndex::bulk_load`](crate::HashIndex::bulk_load).
    pub fn bulk_load(&self, memory_bytes: usize) -> TypedBulkLoad<K, V> {
        TypedBulkLoad { raw: self.raw().bulk_load(memory_bytes), codecs: PhantomData }
    }
}

impl<K: Canonical, V: Codec> TypedBulkLoad<K, V> {
    /// Says what to do with keys that have a value.
    pub fn on_existing(self, on_existing: OnExisting) -> Self {
        Self { raw: self.raw.on_existing(on_existing), ..self }
    }

    /// Sets aside one entry.
    pub fn push(&mut self, key: K::Input<'_>, value: V::Input<'_>) -> Result<()> {
        self.raw.push(encode::<K>(key)?.as_ref(), encode::<V>(value)?.as_ref())
    }

    /// Inserts all of the entries or none: see [`BulkLoad::finish`].
    pub fn finish(self) -> Result<Commit> {
        self.raw.finish()
    }
}

impl<K, V> fmt::Debug for TypedBulkLoad<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedBulkLoad").field(&self.raw).finish()
    }
}
