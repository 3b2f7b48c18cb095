//! Views of an index that take and give Rust values. Each encodes its arguments, makes the call of
//! the same name on the byte-level handle, and decodes the answer.

mod bulk;
mod codec;
mod convert;
mod index;
mod open;
mod plain;
#[cfg(feature = "serde")]
mod serde;
mod snapshot;
mod transaction;
mod tuple;

#[cfg(feature = "serde")]
pub use self::serde::{Serde, SerdeKey};
pub use bulk::TypedBulkLoad;
pub use codec::{Canonical, Codec, CodecError};
pub use index::TypedIndex;
pub use snapshot::TypedSnapshot;
pub use transaction::TypedTransaction;
