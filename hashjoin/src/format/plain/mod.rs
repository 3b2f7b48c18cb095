//! Rows that are a key and a `u64`.

mod columns;
mod kernel;
mod key;
mod packing;
mod rows;

pub use columns::{Columns, ROW_BYTES};
pub use kernel::Plain;
pub use key::{Integer, Key};
pub use rows::{Match, Matches, Rows};
