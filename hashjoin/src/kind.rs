//! The sides and the kinds of a join.

use std::fmt;

use crate::role::Tracking;

/// One of a join's two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The input whose columns come first.
    Left,
    /// The input whose columns come second.
    Right,
}

impl Side {
    /// The opposite side.
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Left => "left",
            Self::Right => "right",
        })
    }
}

/// Which rows a join returns. Two rows *match* if their keys are equal and the residual filter, if
/// there is one, accepts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JoinKind {
    /// Every matching pair.
    #[default]
    Inner,
    /// Every matching pair, and each left row that has no match.
    Left,
    /// Every matching pair, and each right row that has no match.
    Right,
    /// Every matching pair, and each row of either side that has no match.
    Full,
    /// Each row of this side that has a match, once: `EXISTS`.
    Semi(Side),
    /// Each row of this side that has no match: `NOT EXISTS`.
    Anti(Side),
    /// Every row of this side, once, with a mark that says whether it has a match.
    Mark(Side),
    /// Like [`JoinKind::Anti`], but a NULL key on either side counts as equal to every key:
    /// `NOT IN`. It takes one key column.
    NullAwareAnti(Side),
}

impl JoinKind {
    /// The only side that is returned, if the join returns no pairs.
    pub(crate) fn subject(self) -> Option<Side> {
        match self {
            Self::Inner | Self::Left | Self::Right | Self::Full => None,
            Self::Semi(side) | Self::Anti(side) | Self::Mark(side) | Self::NullAwareAnti(side) => {
                Some(side)
            }
        }
    }

    pub(crate) fn tracking(self, side: Side) -> Tracking {
        match self {
            Self::Left if side == Side::Left => Tracking::Unmatched,
            Self::Right if side == Side::Right => Tracking::Unmatched,
            Self::Full => Tracking::Unmatched,
            Self::Semi(subject) if subject == side => Tracking::Matched,
            Self::Anti(subject) if subject == side => Tracking::Unmatched,
            Self::Mark(subject) if subject == side => Tracking::Marked,
            Self::NullAwareAnti(subject) if subject == side => Tracking::NotIn,
            _ => Tracking::Untracked,
        }
    }
}
