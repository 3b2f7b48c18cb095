//! The bytes of an index file, as `docs/formats.md` describes them.
//!
//! Nothing here latches or does I/O. A page may hold any bytes, even with a valid checksum, so
//! every reader returns [`Malformed`] instead of trusting an offset or a length.

mod chain;
mod entry;
mod hash;
mod heap;
mod list;
mod maps;
mod meta;
pub(crate) mod ops;
mod page;
mod slots;

pub(crate) use chain::{ChainPage, Found, Room, load_of};
pub use entry::ENTRY_BYTES_MAX;
pub(crate) use entry::{Entry, Payload, Stub};
pub(crate) use hash::{Bucket, HashRange, KeyHash, StoredKey, random};
pub(crate) use heap::HEAP_BYTES;
pub(crate) use list::{LIST_BYTES, ListHeader, ListPage};
pub(crate) use maps::{Bitmap, DirectoryPage, META_PAGE, PAGES_MAX, is_fixed};
pub use meta::Keys;
pub(crate) use meta::{DISSOLVED_LISTS, ENTRIES, INITIALISED, LOAD, Totals};
pub(crate) use meta::{FILL_PERCENT_DEFAULT, FILL_PERCENTS, FORMAT_VERSION, Meta, Settings};
pub(crate) use page::{Kind, Link, Malformed};
pub(crate) use slots::{Slot, SlotSet, Tag};
