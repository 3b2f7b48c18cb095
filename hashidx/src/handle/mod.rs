//! The public handles, which put the parts of an index together.

mod index;
pub(crate) mod options;
mod together;

pub use index::HashIndex;
pub use together::commit_together;
