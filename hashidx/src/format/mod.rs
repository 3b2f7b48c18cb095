//! The bytes of an index file, as `docs/formats.md` describes them.
//!
//! Nothing here latches or does I/O. A page may hold any bytes, even with a valid checksum, so
//! every reader returns [`Malformed`] instead of trusting an offset or a length.

mod chain;
mod entry;
mod fixed;
mod hash;
mod heap;
mod meta;
pub(crate) mod ops;
mod page;
mod pointer;
mod record;
mod slots;
mod tree;
mod types;
mod value_page;

pub(crate) use chain::{ChainPage, Found, Room, load_of};
pub(crate) use entry::{
    Entry, INLINE_BYTES_MAX, Key, LIST_STUB_BYTES, Payload, Stub, put_length, take_length,
};
pub(crate) use fixed::{BITMAP_SPAN, DirectoryPage, META_PAGE, bitmap_covering, is_fixed};
pub(crate) use hash::{Bucket, HashRange, KeyHash, StoredKey, ValueHash, ValueHasher, random};
pub(crate) use heap::HEAP_BYTES;
pub use meta::Keys;
pub(crate) use meta::{BUCKETS_MAX, DEAD_BYTES, EMPTY_TREES, ENTRIES, INITIALISED, LOAD, Totals};
pub(crate) use meta::{FILL_PERCENT_DEFAULT, FILL_PERCENTS, FORMAT_VERSION, Meta, Settings};
pub(crate) use page::{Kind, Link, Malformed, ensure, view, view_mut};
pub(crate) use pointer::{Extent, Pointer};
pub use record::{ENTRY_BYTES_MAX, KEY_BYTES_MAX, VALUE_BYTES_MAX};
pub(crate) use record::{Head, LINKS_PER_TABLE, PART_BYTES, PartHeader, PartPage, Shape};
pub(crate) use slots::{Slot, SlotSet, Tag};
pub(crate) use tree::{BranchPage, CHILDREN_MAX, Child, copies, encode_copies};
pub use types::TypeNames;
pub(crate) use value_page::{
    FRAGMENTS_BYTES, Fragment, NARROW_BYTES_MAX, Owner, ValuePage, WideHeader,
};
