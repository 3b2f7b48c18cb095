//! Where an index gets its rows.

/// An attempt at a layout met a row that does not fit it.
#[derive(Debug)]
pub struct Conflict;

/// Takes some words, and the value of each.
pub type Visit<'a> = dyn FnMut(&[u64], &[u64]) -> Result<(), Conflict> + 'a;

/// The rows to be indexed, in parts that can be read again and again.
pub trait Source {
    fn parts(&self) -> usize;

    fn read(&self, part: usize, visit: &mut Visit<'_>) -> Result<(), Conflict>;

    /// Like `read`, but saves computing the values.
    fn read_words(&self, part: usize, visit: &mut dyn FnMut(&[u64]));
}
