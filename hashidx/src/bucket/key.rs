//! Finding what a bucket that is latched exclusively holds for one key.

use smallvec::SmallVec;
use wal::Held;

use super::chain::Chain;
use crate::error::Result;
use crate::file::Latched;
use crate::format::{Found, HEAP_BYTES, Key, KeyHash, Payload, Pointer, Slot, Stub, load_of};
use crate::values::Record;

/// Past this weight a key's values move to a tree. A quarter of a page is little enough to keep
/// neighbours fast, and enough that trees do not make the file many times larger than its data.
pub(crate) const WEIGHT_MAX: i64 = HEAP_BYTES as i64 / 4;

/// That of a value in a record. Finding one of a key's values may read all of those.
pub(crate) const RECORD_WEIGHT: i64 = WEIGHT_MAX / 16;

#[derive(Default)]
pub(crate) struct KeyEntries {
    /// Those of the values in the chain that were wanted.
    pub values: SmallVec<[InChain; 2]>,
    /// Of all the values in the chain.
    pub count: usize,
    pub weight: i64,
    pub tree: Option<StubAt>,
}

/// A value in a page of the chain, or a pointer to one.
#[derive(Clone, Copy)]
pub(crate) struct InChain {
    pub held: Held,
    pub slot: Slot,
    pub offset: usize,
    pub bytes: usize,
    pub load: i64,
    pub pointer: Option<Pointer>,
}

impl InChain {
    #[inline]
    pub fn of(held: Held, found: &Found<'_>) -> Self {
        let Found { entry, slot, bytes, payload_offset: offset } = *found;
        let (load, pointer) = (load_of(bytes.len()), entry.key.pointer());
        Self { held, slot, offset, bytes: entry.payload.bytes().len(), load, pointer }
    }

    pub fn weight(&self) -> i64 {
        if self.pointer.is_some() { RECORD_WEIGHT } else { self.load }
    }
}

/// A copy of a stub, and where it is.
#[derive(Clone, Copy)]
pub(crate) struct StubAt {
    pub stub: Stub,
    pub at: Latched,
    pub slot: Slot,
    pub offset: usize,
    pub load: i64,
    /// The record of its key, if that is too long for a bucket.
    pub long_key: Option<Pointer>,
}

impl StubAt {
    /// `None` if `found` is no stub.
    pub fn of(at: Latched, found: &Found<'_>) -> Option<Self> {
        let Payload::Tree(&stub) = found.entry.payload else { return None };
        let InChain { slot, offset, load, pointer: long_key, .. } = InChain::of(at.held, found);
        Some(Self { stub, at, slot, offset, load, long_key })
    }
}

/// Which of a key's values a search is after.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<F> {
    /// None, and their count may include records of other keys with the same hash. No record is read.
    Nothing,
    /// All that are in records, and those in the chain that pass this test.
    Values(F),
}

impl KeyEntries {
    /// Searches the whole chain, as a hole in an early page says nothing about later ones. Keeps
    /// the pages with the stub and the wanted values, and those that [`Chain::search`] does.
    #[inline]
    pub fn find(
        &mut self,
        chain: &mut Chain,
        (hash, key): (KeyHash, &[u8]),
        room_bytes: Option<usize>,
        wanted: Wanted<impl Fn(&[u8]) -> bool>,
    ) -> Result<()> {
        let mut long_stubs = Vec::new();
        chain.search(room_bytes, |at, page| {
            let mut keep = false;
            for found in page.find(hash, key) {
                let found = found?;
                let (Payload::Value(value), stored) = (found.entry.payload, found.entry.key) else {
                    match StubAt::of(at, &found) {
                        Some(stub) if stub.long_key.is_some() => long_stubs.push(stub),
                        stub => self.tree = stub.or(self.tree),
                    }
                    keep = true;
                    continue;
                };
                let in_chain = InChain::of(at.held, &found);
                (self.count, self.weight) = (self.count + 1, self.weight + in_chain.weight());
                if let Wanted::Values(is_wanted) = &wanted
                    && (matches!(stored, Key::Outside(_)) || is_wanted(value))
                {
                    self.values.push(in_chain);
                    keep = true;
                }
            }
            Ok(keep)
        })?;
        if !long_stubs.is_empty() || self.values.iter().any(|value| value.pointer.is_some()) {
            self.drop_other_keys(chain, key, &long_stubs)?;
        }
        Ok(())
    }

    /// Reads the records that were found by their hash.
    fn drop_other_keys(&mut self, chain: &mut Chain, key: &[u8], stubs: &[StubAt]) -> Result<()> {
        let file = chain.file;
        let mut is_ours = |pointer: Option<Pointer>| {
            pointer.map_or(Ok(true), |pointer| Record::is_of_key(file, chain, pointer, key))
        };
        for &stub in stubs {
            self.tree = if is_ours(stub.long_key)? { Some(stub) } else { self.tree };
        }
        for at in (0..self.values.len()).rev() {
            if !is_ours(self.values[at].pointer)? {
                self.forget(at);
            }
        }
        Ok(())
    }

    /// Takes one of the wanted values out of the list and the counts.
    pub fn forget(&mut self, at: usize) -> InChain {
        let value = self.values.swap_remove(at);
        (self.count, self.weight) = (self.count - 1, self.weight - value.weight());
        value
    }

    /// The tree and the counts of `key`, found afresh. Lets go of what earlier searches kept.
    pub fn of(chain: &mut Chain, key: &[u8]) -> Result<Self> {
        Self::afresh(chain, key, Wanted::<fn(&[u8]) -> bool>::Nothing)
    }

    /// Like [`KeyEntries::of`], but it reads records to count only those of `key`.
    pub fn exactly_of(chain: &mut Chain, key: &[u8]) -> Result<Self> {
        Self::afresh(chain, key, Wanted::Values(|_: &[u8]| false))
    }

    fn afresh(
        chain: &mut Chain,
        key: &[u8],
        wanted: Wanted<impl Fn(&[u8]) -> bool>,
    ) -> Result<Self> {
        let (mut entries, hash) = (Self::default(), chain.file.settings.hash(key));
        chain.reset();
        entries.find(chain, (hash, key), None, wanted).map(|()| entries)
    }

    /// Whether the values in the chain should move to a tree.
    pub fn outgrow_the_bucket(&self) -> bool {
        self.weight > WEIGHT_MAX && self.count > 1
    }
}
