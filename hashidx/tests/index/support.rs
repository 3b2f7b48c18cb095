//! Opening small indexes on a simulated disk, and comparing them with a model.

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use hashidx::reference::Arm;
use hashidx::{DEFAULT_NAME, Durability, Error, HashIndex, IndexOptions};
use pagecache::fs::SimDisk;
use pagecache::{PAGE_BYTES, PageNo};
use wal::{LogOptions, Store, StoreOptions};

use crate::pages;

/// Expands functions of a [`Setup`] into a test for each arm.
macro_rules! on_every_arm {
    ($($test:ident),+ $(,)?) => {
        on_every_arm!(@arm baseline, Some(hashidx::reference::Arm::Baseline), $($test)+);
        on_every_arm!(@arm patched, Some(hashidx::reference::Arm::Patched), $($test)+);
        on_every_arm!(@arm tuned, None, $($test)+);
    };
    (@arm $module:ident, $arm:expr, $($test:ident)+) => {
        mod $module {
            $(#[test]
            fn $test() {
                crate::support::within_time(|| super::$test(crate::support::Setup::of($arm)));
            })+
        }
    };
}

/// Expands functions of a [`Setup`] into a test each, on the tuned arm under a constant hash.
macro_rules! when_all_keys_collide {
    ($($test:ident),+ $(,)?) => {
        mod colliding {
            $(#[test]
            fn $test() {
                let setup = crate::support::Setup::tuned().hash_mask(0);
                crate::support::within_time(move || super::$test(setup));
            })+
        }
    };
}

pub const DIR: &str = "/db";
pub const SEED: u64 = 7;

/// The longest value that stays in the bucket beside a [`key`], and how many inserts of it fill a page.
pub const FAT: usize = 56;
pub const PER_PAGE: u64 = 94;

/// A hash mask that puts all keys in one chain, and leaves them their tags.
pub const ONE_BUCKET: u64 = 0xffff << 48;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub arm: Option<Arm>,
    pub cache_pages: usize,
    pub hash_mask: u64,
    pub fill_percent: u8,
}

impl Setup {
    pub fn of(arm: Option<Arm>) -> Self {
        Self { arm, cache_pages: 2048, hash_mask: u64::MAX, fill_percent: 75 }
    }

    pub fn tuned() -> Self {
        Self::of(None)
    }

    pub fn cache_pages(self, cache_pages: usize) -> Self {
        Self { cache_pages, ..self }
    }

    pub fn hash_mask(self, hash_mask: u64) -> Self {
        Self { hash_mask, ..self }
    }

    pub fn fill_percent(self, fill_percent: u8) -> Self {
        Self { fill_percent, ..self }
    }

    /// A tenth of `count` under a constant hash, where each call walks over all entries.
    pub fn scaled(self, count: u64) -> u64 {
        if self.hash_mask == 0 { count / 10 } else { count }
    }

    /// The patch loses counts by design.
    pub fn counts_exactly(self) -> bool {
        self.arm != Some(Arm::Patched)
    }

    /// No threads and a small log, so that the same calls make the same I/O.
    pub fn store_options(self, disk: &SimDisk) -> StoreOptions {
        hashidx::store_options(self.cache_pages * PAGE_BYTES)
            .file_system(disk.file_system())
            .log(LogOptions::new().segment_bytes(256 << 10).ring_bytes(64 << 10))
            .durability(Durability::Buffered)
            .background(false)
    }

    /// They lack the hash mask, which [`Setup::open_with`] adds.
    pub fn index_options(self) -> IndexOptions {
        let options = IndexOptions::new().seed(SEED).fill_percent(self.fill_percent);
        self.arm.map_or(options.clone(), |arm| options.reference(arm))
    }

    pub fn open_in(self, store: &Store, name: &str) -> Result<HashIndex, Error> {
        self.open_with(self.index_options(), store, name)
    }

    /// No option sets the hash mask, so this writes it to the metapage of an index that is new.
    pub fn open_with(
        self,
        options: IndexOptions,
        store: &Store,
        name: &str,
    ) -> Result<HashIndex, Error> {
        let index = options.open_in(store, name)?;
        if self.hash_mask == u64::MAX {
            return Ok(index);
        }
        let (file, metapage) = (store.file(name).unwrap(), PageNo::new(pages::META));
        if number(&file.read(metapage)?[pages::HASH_MASK_OFFSET..]) != u64::MAX {
            return Ok(index);
        }
        assert!(index.is_empty()?, "its entries were placed without the mask");
        let mut change = store.change();
        let held = change.latch(&file, metapage)?;
        change.write(held, pages::HASH_MASK_OFFSET, &self.hash_mask.to_le_bytes());
        change.commit()?;
        options.open_in(store, name)
    }

    pub fn try_open(self, disk: &SimDisk) -> Result<HashIndex, Error> {
        self.open_in(&self.store_options(disk).open(DIR)?, DEFAULT_NAME)
    }

    pub fn open(self, disk: &SimDisk) -> HashIndex {
        self.try_open(disk).unwrap()
    }

    pub fn create(self) -> HashIndex {
        self.open(&SimDisk::new(SEED))
    }

    /// Checks the structure, the contents and, where the arm promises it, the count.
    #[track_caller]
    pub fn assert_holds(self, index: &HashIndex, model: &Model) {
        assert_sound(index);
        assert!(Model::of(index) == *model, "the index differs from the model");
        if self.counts_exactly() {
            assert_eq!(index.len().unwrap(), model.len());
        }
    }
}

#[track_caller]
pub fn assert_sound(index: &HashIndex) {
    let report = index.check().unwrap();
    assert_eq!(report.problems, []);
    assert!(report.is_complete);
}

/// The values of each key, sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model(pub BTreeMap<Vec<u8>, Vec<Vec<u8>>>);

impl Model {
    pub fn of(index: &HashIndex) -> Self {
        index.scan().map(Result::unwrap).collect()
    }

    /// The entries that [`fill`] inserts.
    pub fn numbered(numbers: impl IntoIterator<Item = u64>, value_bytes: usize) -> Self {
        numbers.into_iter().map(|number| (key(number), value(number, value_bytes))).collect()
    }

    pub fn len(&self) -> u64 {
        self.0.values().map(Vec::len).sum::<usize>() as u64
    }

    pub fn values(&self, key: &[u8]) -> &[Vec<u8>] {
        self.0.get(key).map_or(&[], |values| values)
    }

    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        let values = self.0.entry(key.to_vec()).or_default();
        values.insert(values.partition_point(|other| other[..] <= *value), value.to_vec());
    }

    pub fn remove(&mut self, key: &[u8]) -> u64 {
        self.0.remove(key).map_or(0, |values| values.len() as u64)
    }

    pub fn remove_value(&mut self, key: &[u8], value: &[u8]) -> u64 {
        let Some(at) = self.values(key).iter().position(|other| other == value) else { return 0 };
        if self
            .0
            .get_mut(key)
            .is_some_and(|values| values.drain(at..=at).count() == 1 && values.is_empty())
        {
            self.0.remove(key);
        }
        1
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&[u8], &[u8]) -> bool) -> u64 {
        let before = self.len();
        self.0.retain(|key, values| {
            values.retain(|value| keep(key, value));
            !values.is_empty()
        });
        before - self.len()
    }
}

impl FromIterator<(Vec<u8>, Vec<u8>)> for Model {
    fn from_iter<I: IntoIterator<Item = (Vec<u8>, Vec<u8>)>>(entries: I) -> Self {
        let mut model = Self::default();
        entries.into_iter().for_each(|(key, value)| model.0.entry(key).or_default().push(value));
        model.0.values_mut().for_each(|values| values.sort_unstable());
        model
    }
}

pub fn key(number: u64) -> Vec<u8> {
    number.to_le_bytes().to_vec()
}

/// `number`, repeated to fill `bytes`.
pub fn value(number: u64, bytes: usize) -> Vec<u8> {
    let mut value = number.to_le_bytes().repeat(bytes.div_ceil(8));
    value.truncate(bytes);
    value
}

/// The number at the start of a key or a value.
pub fn number(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().unwrap())
}

pub fn fill(index: &HashIndex, numbers: impl IntoIterator<Item = u64>, value_bytes: usize) {
    for number in numbers {
        index.insert(&key(number), &value(number, value_bytes)).unwrap();
    }
}

pub fn sorted_values(index: &HashIndex, key: &[u8]) -> Vec<Vec<u8>> {
    let mut values: Vec<_> = index.values(key).unwrap().map(Result::unwrap).collect();
    values.sort_unstable();
    values
}

/// The hash that an index with [`SEED`] gives `key`.
pub fn hash(key: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(SEED, key)
}

/// Turns a deadlock or an endless walk into a failure.
pub fn within_time(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = channel::<()>();
    let thread = std::thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_ne!(
        ended.recv_timeout(Duration::from_secs(200)),
        Err(RecvTimeoutError::Timeout),
        "it hangs"
    );
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Bytes that differ from place to place, and from seed to seed.
pub fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

/// How many pages `work` asks the cache for.
pub fn page_requests(index: &HashIndex, work: impl FnOnce()) -> u64 {
    let requests = || {
        let stats = index.store().pool().stats();
        stats.hits + stats.misses
    };
    let before = requests();
    work();
    requests() - before
}
