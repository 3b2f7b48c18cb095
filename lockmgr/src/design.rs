//! What a manager is built of, by arm.

use crate::LockTag;
use crate::local::LocalStack;
#[cfg(feature = "reference")]
use crate::reference::{self, Arm, ResourceOwners};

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
            Self::Reference(arm) => arm.fast_path_slots(),
        }
    }

    pub(crate) fn local_locks<T: LockTag>(self) -> AnyLocalLocks<T> {
        match self {
            Self::Tuned => AnyLocalLocks::Tuned(LocalStack::new()),
            #[cfg(feature = "reference")]
            Self::Reference(arm) => AnyLocalLocks::Reference(ResourceOwners::new(arm)),
        }
    }
}

/// The local locks of the manager's arm.
pub(crate) enum AnyLocalLocks<T> {
    Tuned(LocalStack<T>),
    #[cfg(feature = "reference")]
    Reference(ResourceOwners<T>),
}

/// Calls a method of `LocalLocks` through a match, which unlike `dyn` lets every arm inline.
macro_rules! dispatch {
    ($local:expr, $method:ident($($argument:expr),*)) => {
        match $local {
            $crate::design::AnyLocalLocks::Tuned(local) => {
                $crate::local::LocalLocks::$method(local, $($argument),*)
            }
            #[cfg(feature = "reference")]
            $crate::design::AnyLocalLocks::Reference(local) => {
                $crate::local::LocalLocks::$method(local, $($argument),*)
            }
        }
    };
}

pub(crate) use dispatch;
