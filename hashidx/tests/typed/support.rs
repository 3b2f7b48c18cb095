//! Stores on a simulated disk.

use hashidx::{Canonical, Codec, HashIndex, IndexOptions, TypedIndex};
use pagecache::fs::SimDisk;
use wal::{Store, StoreOptions};

pub const DIR: &str = "/db";

pub fn options(disk: &SimDisk) -> StoreOptions {
    hashidx::store_options(4 << 20).file_system(disk.file_system()).background(false)
}

pub fn store() -> Store {
    options(&SimDisk::new(1)).open(DIR).unwrap()
}

pub fn raw(store: &Store) -> HashIndex {
    IndexOptions::new().open_in(store, "rows").unwrap()
}

pub fn open<K: Canonical, V: Codec>(store: &Store) -> hashidx::Result<TypedIndex<K, V>> {
    TypedIndex::open_in(store, "rows")
}

pub fn create<K: Canonical, V: Codec>() -> TypedIndex<K, V> {
    open(&store()).unwrap()
}

pub fn bytes<C: Codec>(input: C::Input<'_>) -> Vec<u8> {
    C::encode(input).unwrap().as_ref().to_vec()
}

pub fn sorted<T: Ord>(items: impl Iterator<Item = hashidx::Result<T>>) -> Vec<T> {
    let mut items: Vec<_> = items.map(Result::unwrap).collect();
    items.sort();
    items
}
