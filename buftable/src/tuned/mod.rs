//! The tuned table: a dense array of fingerprints, and beside it slots that hold keys and frames.

mod arrays;
mod bucket;
mod calls;
mod chain;
mod claims;
mod fast_path;
mod header;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod queues;
mod resize;
mod shape;
mod slow_path;

pub(crate) use self::arrays::Tuned;
#[cfg(test)]
pub(crate) use self::shape::Place;
