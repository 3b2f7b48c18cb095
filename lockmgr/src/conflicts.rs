//! A checked conflict table as bit masks, which keeps the user's mode type out of the core.

use std::ops::{BitAnd, BitOrAssign};

use crate::{LockMode, MODES_MAX, ModeError};

/// A mode's place in [`LockMode::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ModeNo(u8);

impl ModeNo {
    #[inline]
    pub(crate) fn of<M: LockMode>(mode: M) -> Option<Self> {
        M::ALL.iter().position(|&listed| listed == mode).map(|place| Self(place as u8))
    }

    pub(crate) fn mode<M: LockMode>(self) -> M {
        M::ALL[self.index()]
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        // The remainder changes nothing, but saves the bounds checks.
        usize::from(self.0) % MODES_MAX
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ModeSet(u16);

impl ModeSet {
    pub(crate) const ALL: Self = Self(u16::MAX);

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) fn meets(self, other: impl Into<Self>) -> bool {
        self.0 & other.into().0 != 0
    }

    #[inline]
    pub(crate) fn without(self, other: impl Into<Self>) -> Self {
        Self(self.0 & !other.into().0)
    }

    pub(crate) fn iter(mut self) -> impl Iterator<Item = ModeNo> {
        std::iter::from_fn(move || {
            let lowest = (!self.is_empty()).then(|| ModeNo(self.0.trailing_zeros() as u8))?;
            self = self.without(lowest);
            Some(lowest)
        })
    }
}

impl From<ModeNo> for ModeSet {
    #[inline]
    fn from(mode: ModeNo) -> Self {
        Self(1 << mode.index())
    }
}

impl<S: Into<ModeSet>> BitOrAssign<S> for ModeSet {
    #[inline]
    fn bitor_assign(&mut self, other: S) {
        self.0 |= other.into().0;
    }
}

impl<S: Into<ModeSet>> FromIterator<S> for ModeSet {
    fn from_iter<I: IntoIterator<Item = S>>(sets: I) -> Self {
        Self(sets.into_iter().fold(0, |union, set| union | set.into().0))
    }
}

impl BitAnd for ModeSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Conflicts {
    rows: [ModeSet; MODES_MAX],
    pub(crate) weak: ModeSet,
    /// The modes that conflict with a weak one.
    pub(crate) strong: ModeSet,
}

impl Conflicts {
    pub(crate) fn new<M: LockMode>() -> Result<Self, ModeError<M>> {
        if !(1..=MODES_MAX).contains(&M::ALL.len()) {
            return Err(ModeError::Count(M::ALL.len()));
        }
        let modes = || (0..).map(ModeNo).zip(M::ALL.iter().copied());
        let mut table = Self::default();
        for (row, mode) in modes() {
            if ModeNo::of(mode) != Some(row) {
                return Err(ModeError::Repeated(mode));
            }
            for (column, other) in modes().filter(|&(_, other)| mode.conflicts_with(other)) {
                if !other.conflicts_with(mode) {
                    return Err(ModeError::Asymmetric(mode, other));
                }
                if mode.is_weak() && other.is_weak() {
                    return Err(ModeError::WeakConflict(mode, other));
                }
                table.rows[row.index()] |= column;
            }
            if mode.is_weak() {
                table.weak |= row;
                table.strong |= table.of(row);
            }
        }
        Ok(table)
    }

    /// The modes that conflict with `mode`.
    #[inline]
    pub(crate) fn of(&self, mode: ModeNo) -> ModeSet {
        self.rows[mode.index()]
    }

    /// Whether `mode` keeps out everything that `other` does.
    pub(crate) fn covers(&self, mode: ModeNo, other: ModeNo) -> bool {
        self.of(other).without(self.of(mode)).is_empty()
    }
}
