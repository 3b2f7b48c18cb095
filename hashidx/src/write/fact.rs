//! What a transaction has read of a key, and must still be true when it commits.

/// A bound on a number of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fact {
    /// Whether it counts the copies of one value, and not all values of the key.
    pub is_of_value: bool,
    /// If not, there may be more.
    pub is_exact: bool,
    pub count: u64,
}

impl Fact {
    pub const ABSENT: Self = Self { is_of_value: false, is_exact: true, count: 0 };
    pub const HAS_VALUE: Self = Self { is_of_value: true, is_exact: false, count: 1 };

    #[inline]
    pub fn holds(self, found: u64) -> bool {
        found == self.count || !self.is_exact && found > self.count
    }

    /// Counting further could not change the verdict.
    pub fn enough(self) -> u64 {
        self.count.saturating_add(self.is_exact.into())
    }
}
