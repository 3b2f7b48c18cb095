//! Rows that are the columns of Arrow record batches.

mod assemble;
pub mod codec;
mod compare;
mod dictionary;
pub mod gather;
pub mod input;
mod kernel;
pub mod key_class;
pub mod key_column;
pub mod keys;
mod lanes;
mod narrow;
mod nested;
mod packing;
mod rows;
mod short_keys;
pub mod spacers;
pub mod weight;

pub use kernel::Arrow;
