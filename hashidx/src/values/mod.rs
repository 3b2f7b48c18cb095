//! Keys and values that are too large for a bucket, as records in value pages.
//!
//! A record belongs to the bucket whose entry points to it, and that bucket's latch keeps it in
//! place. Many buckets share a value page, so a thread waits for one only while it holds no other.

mod append;
mod garbage;
mod peek;
mod record;
mod spill;
mod usage;
mod value;

pub(crate) use append::Appender;
pub(crate) use garbage::Garbage;
pub(crate) use peek::Peek;
pub(crate) use record::{Pages, PartLink, Record};
pub(crate) use spill::Spilled;
pub(crate) use usage::Usage;
pub(crate) use value::{Placement, Value};
