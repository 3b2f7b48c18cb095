//! What an input does with a store that has opened. Any call may fail; none may panic or hang.

use arbitrary::Arbitrary;
use hashidx::{Batch, Error, HashIndex, TypedIndex};
use pagecache::fs::SimDisk;
use wal::Store;

use crate::specimen::{key, open_index, store_options, value};

/// Keeps a run short, so that a slow one stands out.
const CALLS_MAX: usize = 8;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Key {
    Any(u8),
    Hot(u8),
}

impl Key {
    fn bytes(self) -> Vec<u8> {
        match self {
            Self::Any(number) => key(number),
            Self::Hot(number) => key(250 + number % 4),
        }
    }
}

#[derive(Arbitrary, Debug)]
pub enum Call {
    GetAll,
    Values(Key),
    Range(Key, u16, u16),
    ContainsValue(Key, u8),
    Count(Key),
    Scan,
    Stats,
    Check,
    Types,
    Retype,
    Insert(Key, u8),
    InsertUnique(Key, u8),
    InsertValues(Key, u8),
    InsertKeys(u8),
    Put(Key, u8),
    PutFrom(Key, u8),
    Reserve(u8),
    Remove(Key),
    RemoveValue(Key, u8),
    Batch(Key, Key, u8),
    BulkLoad(u8),
    Retain(u8),
    Vacuum,
    Compact,
    Checkpoint,
}

impl Call {
    fn run(&self, index: &HashIndex) -> Result<(), Error> {
        let run_from = |first: u8| (0..24).map(move |step| first.wrapping_add(step));
        match *self {
            Self::GetAll => index.get_many(&Vec::from_iter((0..=255).map(key)), |_, _| ()),
            Self::Values(key) => index.values(&key.bytes())?.try_for_each(|it| it.map(drop)),
            Self::Range(key, from, to) => {
                index.get_range(&key.bytes(), u64::from(from)..u64::from(to)).map(drop)
            }
            Self::ContainsValue(key, n) => index.contains_value(&key.bytes(), &value(n)).map(drop),
            Self::Count(key) => index.count(&key.bytes()).map(drop),
            Self::Scan => index.scan().try_for_each(|it| it.map(drop)),
            Self::Stats => index.stats().map(drop),
            Self::Check => index.check().map(drop),
            Self::Types => index.types().map(drop),
            Self::Retype => TypedIndex::<Vec<u8>, Vec<u8>>::retype(index.clone()).map(drop),
            Self::Insert(key, n) => index.insert(&key.bytes(), &value(n)).map(drop),
            Self::InsertUnique(key, n) => index.insert_unique(&key.bytes(), &value(n)).map(drop),
            Self::InsertValues(key, first) => {
                run_from(first).try_for_each(|n| index.insert(&key.bytes(), &value(n)).map(drop))
            }
            Self::InsertKeys(first) => {
                run_from(first).try_for_each(|n| index.insert(&key(n), &value(n)).map(drop))
            }
            Self::Put(key, n) => index.put(&key.bytes(), &value(n)).map(drop),
            Self::PutFrom(key, n) => index.put_from(&key.bytes(), &*value(n)).map(drop),
            Self::Reserve(entries) => index.reserve(u64::from(entries) * 8, 16),
            Self::Remove(key) => index.remove(&key.bytes()).map(drop),
            Self::RemoveValue(key, n) => index.remove_value(&key.bytes(), &value(n)).map(drop),
            Self::Batch(from, to, n) => {
                let mut batch = Batch::new();
                batch.remove_value(&from.bytes(), &value(n)).insert(&to.bytes(), &value(n));
                index.commit(&batch).map(drop)
            }
            Self::BulkLoad(first) => {
                let mut load = index.bulk_load(0);
                run_from(first).try_for_each(|n| load.push(&key(n), &value(n)))?;
                load.finish().map(drop)
            }
            Self::Retain(bits) => {
                index.retain(|_, value| value.first().is_none_or(|n| n & bits == 0)).map(drop)
            }
            Self::Vacuum => index.vacuum(),
            Self::Compact => index.compact(),
            Self::Checkpoint => Ok(index.store().checkpoint()?),
        }
    }
}

/// Makes `calls` on the index in `store`, if that opens.
pub fn make(calls: &[Call], store: &Store) {
    if let Ok(index) = open_index(store) {
        calls.iter().take(CALLS_MAX).for_each(|call| _ = call.run(&index));
    }
}

/// The ways to approach a store's directory.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Approach {
    Open,
    ReadOnly,
    Standby,
    Backup,
    List,
    Salvage,
}

impl Approach {
    pub fn take(self, disk: &SimDisk, dir: &str, calls: &[Call]) {
        let options = store_options(disk);
        let opened = match self {
            Self::Open => options.open(dir),
            Self::ReadOnly => options.read_only(true).open(dir),
            Self::Standby => options.open_standby(dir).and_then(|standby| standby.promote()),
            Self::Backup => {
                let copied = options.open(dir).and_then(|store| store.backup("/copy"));
                copied.and_then(|_| options.open("/copy"))
            }
            Self::List => return drop(options.records(dir).map(Iterator::count)),
            Self::Salvage => options.salvage(dir).and_then(|_| options.open(dir)),
        };
        if let Ok(store) = opened {
            make(calls, &store);
        }
    }
}
