//! Reading. A reader holds the bucket's primary page shared, and at most two more of its pages.

pub(crate) mod bucket;
pub(crate) mod cursor;
mod get;
pub(crate) mod streams;
