//! Which arm each crate runs.

use buftable::TableOptions;
use hashidx::IndexOptions;
use hashjoin::JoinOptions;
use lockmgr::LockOptions;
use pagecache::PageId;
use wal::{Durability, LogOptions, StoreOptions};

const CACHE_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arm {
    Baseline,
    Patched,
    Tuned,
}

impl Arm {
    /// A crate's own name for this arm, or none for its default.
    fn reference<T>(self, baseline: T, patched: T) -> Option<T> {
        match self {
            Self::Baseline => Some(baseline),
            Self::Patched => Some(patched),
            Self::Tuned => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Parts {
    buftable: Arm,
    hashidx: Arm,
    hashjoin: Arm,
    lockmgr: Arm,
    wal: Arm,
    pub takes_locks: bool,
}

impl Parts {
    /// Every crate on the same arm.
    pub fn uniform() -> Vec<(String, Self)> {
        let arms = [("baseline", Arm::Baseline), ("patched", Arm::Patched), ("tuned", Arm::Tuned)];
        arms.map(|(name, arm)| (name.to_owned(), Self::all(arm))).into()
    }

    /// The baseline, with one crate after the other tuned.
    pub fn one_tuned() -> impl Iterator<Item = (String, Self)> {
        let arms = Self::switched(Arm::Tuned).into_iter();
        arms.map(|(name, parts)| (format!("baseline:tuned-{name}"), parts))
    }

    /// The baseline, with one proposed patch after the other.
    pub fn one_patched() -> impl Iterator<Item = (String, Self)> {
        let arms = Self::switched(Arm::Patched).into_iter().filter(|(name, _)| *name != "wal");
        arms.map(|(name, parts)| (format!("baseline:patched-{name}"), parts))
    }

    /// All tuned, and with a lock manager that costs nothing.
    pub fn without_locks() -> (String, Self) {
        ("limit:no-locks".to_owned(), Self { takes_locks: false, ..Self::all(Arm::Tuned) })
    }

    fn all(arm: Arm) -> Self {
        Self {
            buftable: arm,
            hashidx: arm,
            hashjoin: arm,
            lockmgr: arm,
            wal: arm,
            takes_locks: true,
        }
    }

    fn switched(arm: Arm) -> [(&'static str, Self); 5] {
        let baseline = Self::all(Arm::Baseline);
        [
            ("buftable", Self { buftable: arm, ..baseline }),
            ("hashidx", Self { hashidx: arm, ..baseline }),
            ("hashjoin", Self { hashjoin: arm, ..baseline }),
            ("lockmgr", Self { lockmgr: arm, ..baseline }),
            ("wal", Self { wal: arm, ..baseline }),
        ]
    }

    pub fn store(self) -> StoreOptions {
        use buftable::reference::Arm::{Baseline, Patched};
        let mut pool = hashidx::pool_options(CACHE_BYTES);
        if let Some(arm) = self.buftable.reference(Baseline, Patched) {
            pool = pool.lookup_cache(false).page_table(move |size| {
                Ok(Box::new(TableOptions::from(size).reference(arm).build::<PageId>()?))
            });
        }
        let log = match self.wal {
            Arm::Tuned => LogOptions::new(),
            _ => LogOptions::new().reference(wal::reference::Arm::Baseline),
        };
        hashidx::store_options(CACHE_BYTES).pool(pool).log(log).durability(Durability::Buffered)
    }

    pub fn index(self) -> IndexOptions {
        use hashidx::reference::Arm::{Baseline, Patched};
        let arm = self.hashidx.reference(Baseline, Patched);
        arm.into_iter().fold(IndexOptions::new().seed(1), IndexOptions::reference)
    }

    pub fn locks(self) -> LockOptions {
        use lockmgr::reference::Arm::{Baseline, Patched};
        let arm = self.lockmgr.reference(Baseline, Patched);
        arm.into_iter().fold(LockOptions::new(), LockOptions::reference)
    }

    pub fn join(self) -> JoinOptions {
        use hashjoin::reference::Arm::{Baseline, Patched};
        let arm = self.hashjoin.reference(Baseline, Patched);
        arm.into_iter().fold(JoinOptions::new(), JoinOptions::reference)
    }
}
