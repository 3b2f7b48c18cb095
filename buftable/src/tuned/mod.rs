//! The tuned table: cache-line buckets of fingerprints and frame ids, and keys stored by frame.

mod arrays;
mod bucket;
mod calls;
mod chain;
mod fast_path;
mod frames;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod resize;
mod shape;
mod slow_path;

pub(crate) use self::arrays::Tuned;
