//! The public handles, which put the parts of an index together.

mod index;
mod options;
mod together;

pub use index::HashIndex;
pub use options::IndexOptions;
pub use together::commit_together;
