//! The metapage and the file's tallies: an index's settings, its present shape, and its counts.

use std::fmt;
use std::mem::offset_of;
use std::ops::{Add, RangeInclusive};

use pagecache::Body;
use static_assertions::const_assert_eq;
use wal::Tally;
use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::chain::{Found, load_of};
use super::entry::Key;
use super::hash::{KEPT_BITS, KeyHash, StoredKey, ValueHash, hash, random};
use super::heap::HEAP_BYTES;
use super::page::{Kind, Malformed};
use super::pointer::Checksum;

/// 16 TiB of them. Splits stop here, and chains grow instead.
pub(crate) const BUCKETS_MAX: u32 = 1 << 31;

pub(crate) const FILL_PERCENTS: RangeInclusive<u8> = 10..=100;
pub(crate) const FILL_PERCENT_DEFAULT: u8 = 70;

/// What an index stores of its keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keys {
    /// The whole key, so every answer is exact.
    #[default]
    Exact,
    /// A 64-bit hash, as PostgreSQL's index stores one of 32 bits. Keys may have any length, and
    /// the values found are candidates, whose keys the caller checks. A scan yields the hashes.
    HashOnly,
}

/// All of it is stored, so every platform finds the same buckets.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub seed: u64,
    /// The bits of a hash that count: all of them in any index that this crate creates.
    pub hash_mask: u64,
    pub keys: Keys,
    pub fill_percent: u8,
}

/// Without the seed: whoever reads it in a log could choose keys that collide.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut settings = f.debug_struct("Settings");
        settings.field("keys", &self.keys).field("fill_percent", &self.fill_percent);
        settings.finish_non_exhaustive()
    }
}

impl Default for Settings {
    /// With a random seed.
    fn default() -> Self {
        let fill_percent = FILL_PERCENT_DEFAULT;
        Self { seed: random(), hash_mask: u64::MAX, keys: Keys::Exact, fill_percent }
    }
}

impl Settings {
    /// The caller's key as pages store it.
    #[inline]
    pub fn stored_key<'k>(&self, key: &'k [u8]) -> StoredKey<'k> {
        match self.keys {
            Keys::Exact => StoredKey::Exact(key),
            Keys::HashOnly => {
                StoredKey::Hashed((hash(self.seed, key) & self.hash_mask).to_le_bytes())
            }
        }
    }

    #[inline]
    pub fn hash(&self, stored_key: &[u8]) -> KeyHash {
        KeyHash(hash(self.seed, stored_key) & self.hash_mask & KEPT_BITS)
    }

    /// The hash of the key of an entry in a bucket.
    #[inline]
    pub fn hash_of(&self, key: Key<'_>) -> KeyHash {
        KeyHash(key.hash(|key| self.hash(key).0))
    }

    #[inline]
    pub fn value_hash(&self, value: &[u8]) -> ValueHash {
        ValueHash(hash(self.seed, value) & KEPT_BITS)
    }

    /// What a narrow pointer knows of its record's value.
    #[inline]
    pub fn checksum(&self, value: &[u8]) -> Checksum {
        Checksum(hash(self.seed, value) as u32)
    }

    /// The hash of the value of a member of a tree.
    #[inline]
    pub fn member_hash(&self, member: Key<'_>) -> ValueHash {
        ValueHash(member.hash(|value| self.value_hash(value).0))
    }

    /// The load that one bucket takes at the fill factor.
    pub fn bucket_load(&self) -> i64 {
        HEAP_BYTES as i64 * i64::from(self.fill_percent) / 100
    }

    /// By how much `load` is more than `buckets` buckets take at the fill factor.
    pub fn excess(&self, load: i64, buckets: u32) -> i64 {
        load.saturating_sub(self.bucket_load() * i64::from(buckets))
    }
}

pub(crate) const ENTRIES: Tally = Tally::new(0);
pub(crate) const LOAD: Tally = Tally::new(1);
/// Raised by the commit that writes an index's first pages. Without it, a metapage that damage
/// has zeroed would look like that of an index whose creation a crash cut short.
pub(crate) const INITIALISED: Tally = Tally::new(2);
/// Beyond that 1, the same tally counts the trees that have no values and are yet to be freed.
pub(crate) const EMPTY_TREES: Tally = INITIALISED;
/// The bytes of value pages that no live record takes, whether they were ever used or not.
pub(crate) const DEAD_BYTES: Tally = Tally::new(3);

/// The entries of an index, or a change to them. Sums wrap, as a corrupt count may be any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub entries: i64,
    /// The space that they take in chain pages. Records and trees are no load.
    pub load: i64,
}

impl Totals {
    /// What one entry of a chain page counts for.
    pub fn of(found: &Found<'_>) -> Self {
        Self { entries: found.entry.payload.count() as i64, load: load_of(found.bytes.len()) }
    }

    /// As the metapage stores them.
    #[cfg(feature = "reference")]
    pub fn encode(self) -> [I64; 2] {
        [self.entries, self.load].map(I64::new)
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let entries = self.entries.wrapping_add(other.entries);
        Self { entries, load: self.load.wrapping_add(other.load) }
    }
}

pub(crate) const FORMAT_VERSION: u16 = 2;
const MAGIC: [u8; 7] = *b"hashidx";
const XXH3_64: u8 = 1;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Meta {
    kind: u8,
    magic: [u8; 7],
    pub version: U16,
    hash_algorithm: u8,
    hash_only: u8,
    fill_percent: u8,
    /// 1 from the first step of an upgrade until its last.
    pub is_upgrading: u8,
    reserved: [u8; 2],
    seed: U64,
    hash_mask: U64,
    pub buckets: U32,
    /// Where the reference arms, and version 1, take their next new page from.
    pub pages: U32,
    /// With the file's tallies, these add up to the index's totals.
    entries: I64,
    load: I64,
    /// What the index was told to expect. Only a compaction merges it down further.
    pub buckets_min: U32,
}

const_assert_eq!(size_of::<Meta>(), 60);

impl Meta {
    pub const BUCKETS_OFFSET: usize = offset_of!(Self, buckets);
    pub const BUCKETS_MIN_OFFSET: usize = offset_of!(Self, buckets_min);
    #[cfg(feature = "reference")]
    pub const PAGES_OFFSET: usize = offset_of!(Self, pages);
    /// Of `entries`, which `load` follows.
    #[cfg(feature = "reference")]
    pub const TOTALS_OFFSET: usize = offset_of!(Self, entries);

    /// The metapage of an index with one bucket in `pages` pages.
    pub fn new(settings: Settings, pages: u32) -> Self {
        Self {
            kind: Kind::Meta as u8,
            magic: MAGIC,
            version: FORMAT_VERSION.into(),
            hash_algorithm: XXH3_64,
            hash_only: (settings.keys == Keys::HashOnly).into(),
            fill_percent: settings.fill_percent,
            seed: settings.seed.into(),
            hash_mask: settings.hash_mask.into(),
            buckets: 1.into(),
            pages: pages.into(),
            ..Self::new_zeroed()
        }
    }

    /// The format version, which every version keeps in the same place.
    pub fn version(body: &Body) -> Result<u16, Malformed> {
        let meta = Self::view(body);
        let is_meta = Kind::Meta.is(body) && meta.magic == MAGIC;
        is_meta.then(|| meta.version.get()).ok_or(Malformed("not the metapage of an index"))
    }

    pub fn of(body: &Body) -> Result<&Self, Malformed> {
        let meta = Self::view(body);
        let is_sound = (1..=FORMAT_VERSION).contains(&Self::version(body)?)
            && meta.hash_algorithm == XXH3_64
            && meta.hash_only <= 1
            && FILL_PERCENTS.contains(&meta.fill_percent)
            && (1..=BUCKETS_MAX).contains(&meta.buckets.get());
        is_sound.then_some(meta).ok_or(Malformed("the metapage holds impossible values"))
    }

    /// Whether the file has nothing left of an earlier version.
    pub fn is_current(&self) -> bool {
        self.version == FORMAT_VERSION && self.is_upgrading == 0
    }

    pub fn settings(&self) -> Settings {
        Settings {
            seed: self.seed.get(),
            hash_mask: self.hash_mask.get(),
            keys: if self.hash_only == 1 { Keys::HashOnly } else { Keys::Exact },
            fill_percent: self.fill_percent,
        }
    }

    pub fn totals(&self) -> Totals {
        Totals { entries: self.entries.get(), load: self.load.get() }
    }

    fn view(body: &Body) -> &Self {
        Self::ref_from_prefix(body).expect("a body is larger than the metapage's fields").0
    }
}
