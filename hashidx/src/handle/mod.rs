//! The public handles, which put the parts of an index together.

mod index;
pub(crate) mod options;
mod snapshot;
mod together;
mod transaction;
mod txn_index;

pub use index::HashIndex;
pub use snapshot::Snapshot;
pub use together::commit_together;
pub use transaction::Transaction;
pub use txn_index::TransactionIndex;
