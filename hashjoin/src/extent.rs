//! The range that some numbers span.

/// The least and greatest of some numbers, if there were any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent<T>(pub Option<(T, T)>);

impl<T: Copy + Ord> Extent<T> {
    #[inline]
    pub fn of(mut numbers: impl Iterator<Item = T>) -> Self {
        let widen = |(min, max): (T, T), number: T| (min.min(number), max.max(number));
        Self(numbers.next().map(|first| numbers.fold((first, first), widen)))
    }

    pub fn add(&mut self, other: Self) {
        *self = Self::of(self.0.into_iter().chain(other.0).flat_map(|(min, max)| [min, max]));
    }

    pub fn widened<U: From<T>>(self) -> Extent<U> {
        Extent(self.0.map(|(min, max)| (min.into(), max.into())))
    }
}
