//! Keys, and how they are stored in atomic words.

use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::sync::atomic::AtomicU32;
use crate::wide::{quad_equals, store_quad};

/// A key of fixed size with no padding. Two keys are equal if their bytes are.
///
/// Integers, arrays of them and [`pagecache::PageId`] are keys. So is any `Copy` struct that
/// derives `zerocopy`'s `FromBytes`, `IntoBytes` and `Immutable`.
///
/// ```
/// use buftable::{BufTable, FrameId};
/// use zerocopy::{FromBytes, Immutable, IntoBytes};
///
/// #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
/// #[repr(C)]
/// struct Block { relation: u64, number: u64 }
///
/// let table = BufTable::new(64)?;
/// table.insert(&Block { relation: 7, number: 42 }, FrameId::new(0))?;
/// assert_eq!(table.lookup(&Block { relation: 7, number: 43 }), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Key: Copy + FromBytes + IntoBytes + Immutable + Send + Sync + 'static {}

impl<K: Copy + FromBytes + IntoBytes + Immutable + Send + Sync + 'static> Key for K {}

/// The `index`th `N` bytes of `key`, padded with zeros.
#[inline]
pub(crate) fn chunk<K: Key, const N: usize>(key: &K, index: usize) -> [u8; N] {
    let rest = key.as_bytes().get(index * N..).unwrap_or_default();
    let len = rest.len().min(N);
    let mut chunk = [0; N];
    chunk[..len].copy_from_slice(&rest[..len]);
    chunk
}

/// The number of words that hold a `K`.
pub(crate) const fn words<K>() -> usize {
    size_of::<K>().div_ceil(size_of::<u32>())
}

// The words are relaxed: a lock or a bucket's version tells a reader whether they belong together.

#[inline]
pub(crate) fn store<K: Key>(slot: &[AtomicU32], key: &K) {
    let (quads, rest) = slot[..words::<K>()].as_chunks();
    for (index, quad) in quads.iter().enumerate() {
        store_quad(quad, chunk(key, index));
    }
    for (word, index) in rest.iter().zip(4 * quads.len()..) {
        word.store(u32::from_ne_bytes(chunk(key, index)), Relaxed);
    }
}

#[inline]
pub(crate) fn is_stored<K: Key>(slot: &[AtomicU32], key: &K) -> bool {
    let (quads, rest) = slot[..words::<K>()].as_chunks();
    let mut rest = rest.iter().zip(4 * quads.len()..);
    quads.iter().enumerate().all(|(index, quad)| quad_equals(quad, chunk(key, index)))
        && rest.all(|(word, index)| word.load(Relaxed).to_ne_bytes() == chunk(key, index))
}

pub(crate) fn load<K: Key>(slot: &[AtomicU32]) -> K {
    let mut key = K::new_zeroed();
    for (bytes, word) in key.as_mut_bytes().chunks_mut(size_of::<u32>()).zip(slot) {
        bytes.copy_from_slice(&word.load(Relaxed).to_ne_bytes()[..bytes.len()]);
    }
    key
}
