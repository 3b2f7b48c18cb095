//! What a manager is built of, by arm.

use crate::LockTag;
use crate::ledger::{AnyLedger, StackLedger};
#[cfg(feature = "reference")]
use crate::reference::{self, Arm, TableLedger};

/// Everything in which the arms differ.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Design {
    Tuned,
    #[cfg(feature = "reference")]
    Reference(Arm),
}

impl Design {
    pub(crate) fn partitions(self) -> usize {
        match self {
            Self::Tuned => 1024,
            #[cfg(feature = "reference")]
            Self::Reference(_) => reference::PARTITIONS,
        }
    }

    pub(crate) fn fast_path_slots(self) -> usize {
        match self {
            Self::Tuned => usize::MAX,
            #[cfg(feature = "reference")]
            Self::Reference(_) => reference::FAST_PATH_SLOTS,
        }
    }

    pub(crate) fn ledger<T: LockTag>(self) -> AnyLedger<T> {
        match self {
            Self::Tuned => AnyLedger::Tuned(StackLedger::new()),
            #[cfg(feature = "reference")]
            Self::Reference(arm) => AnyLedger::Reference(TableLedger::new(arm)),
        }
    }
}
