//! Finding what a bucket that is latched exclusively holds for one key.

use smallvec::SmallVec;
use wal::Held;

use super::chain::Chain;
use super::list::List;
use crate::error::Result;
use crate::format::{Found, HEAP_BYTES, Payload, Slot, Tag, load_of};

/// Past this load a key's values move to a list. A quarter of a page is little enough to keep
/// neighbours fast, and enough that lists do not make the file many times larger than its data.
pub(crate) const INLINE_LOAD_MAX: i64 = HEAP_BYTES as i64 / 4;

#[derive(Default)]
pub(crate) struct KeyEntries {
    /// Those of the values in the chain's own pages that were wanted.
    pub values: SmallVec<[Inline; 2]>,
    pub inline_count: usize,
    pub inline_load: i64,
    pub list: Option<List>,
}

/// A value in a page of the chain.
#[derive(Clone, Copy)]
pub(crate) struct Inline {
    pub held: Held,
    pub slot: Slot,
    pub offset: usize,
    pub bytes: usize,
    pub load: i64,
}

impl KeyEntries {
    /// Searches the whole chain, as a hole in an early page says nothing about later ones. Keeps
    /// the pages with the stub and the wanted values, and those that [`Chain::search`] does.
    #[inline]
    pub fn find(
        &mut self,
        chain: &mut Chain,
        tag: Tag,
        key: &[u8],
        room_bytes: Option<usize>,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        chain.search(room_bytes, |at, page| {
            let mut keep = false;
            for found in page.find(tag, key) {
                let Found { entry, slot, bytes, payload_offset: offset } = found?;
                let load = load_of(bytes.len());
                match entry.payload {
                    Payload::Stub(&stub) => {
                        (self.list, keep) = (Some(List { stub, at, slot, offset, load }), true);
                    }
                    Payload::Value(value) => {
                        self.inline_count += 1;
                        self.inline_load += load;
                        if is_wanted(value) {
                            let (held, bytes) = (at.held, value.len());
                            self.values.push(Inline { held, slot, offset, bytes, load });
                            keep = true;
                        }
                    }
                }
            }
            Ok(keep)
        })
    }

    /// What the bucket holds of `key`, found afresh. Lets go of what earlier searches kept.
    pub fn of(chain: &mut Chain, key: &[u8]) -> Result<Self> {
        let (mut entries, tag) = (Self::default(), chain.tag(key));
        chain.reset();
        entries.find(chain, tag, key, None, |_| false).map(|()| entries)
    }

    /// Whether the values in the chain should move to a list.
    pub fn outgrow_the_bucket(&self) -> bool {
        self.inline_load > INLINE_LOAD_MAX && self.inline_count > 1
    }
}

/// Visits each list with its key, and then lets go of all pages but the primary.
pub(crate) fn for_each_list(
    chain: &mut Chain,
    mut visit: impl FnMut(&mut Chain, &[u8], List) -> Result<()>,
) -> Result<()> {
    let keys = chain.collect(|_, page| {
        let mut keys = Vec::new();
        for found in page.entries() {
            let entry = found?.entry;
            keys.extend(matches!(entry.payload, Payload::Stub(_)).then(|| entry.key.to_vec()));
        }
        Ok(keys)
    })?;
    for key in keys {
        if let Some(list) = KeyEntries::of(chain, &key)?.list {
            visit(chain, &key, list)?;
        }
    }
    chain.reset();
    Ok(())
}
