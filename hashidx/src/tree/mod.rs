//! The tree of a key that has many values. The latch of the key's bucket guards all of it.
//!
//! Finding, adding or removing one value reads one page of each level, and changes one leaf and the
//! stub. A value's hash is its place for life, so a stream needs nothing else to go on from.

mod members;
mod reshape;
mod search;
mod stub;

pub(crate) use members::{MEMBER_BYTES_MAX, Members};
pub(crate) use search::{Path, copies_of};
pub(crate) use stub::Tree;
