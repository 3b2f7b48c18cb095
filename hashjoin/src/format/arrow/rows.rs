//! The contents of a piece.

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;

use super::keys::Keys;
use super::narrow::NarrowColumn;
use crate::format::Keyed;

#[derive(Debug, Default)]
pub struct ArrowRows {
    /// One for each slot.
    pub columns: Vec<ArrayRef>,
    /// Empty in rows that are on their way to a file.
    pub keys: Keys,
    /// In rows that are kept: each slot that may be packed.
    pub narrow: Vec<Option<NarrowColumn>>,
    /// In rows that are on their way to a file: see [`bare`](super::codec::bare).
    pub bare: Option<Vec<Buffer>>,
}

impl Keyed for ArrowRows {
    fn words(&self) -> &[u64] {
        &self.keys.words
    }
}
