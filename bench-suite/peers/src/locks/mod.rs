//! Lock managers beside `lockmgr`.

#[cfg(berkeleydb)]
mod berkeleydb;

use anyhow::Result;
use dbparts_bench::harness::{Case, Plan};
use dbparts_bench::suites::lockmgr::{Locker, OtherLocks, Request, Workload, declare_with};
use lock_db::{LockManager, LockMode, ResourceId, TxnId};

/// Each peer runs with all of these, and the report keeps its best for the case.
const PARTITIONS: [u32; 3] = [1, 8, 64];

pub fn declare(plan: &mut Plan) {
    #[cfg(berkeleydb)]
    plan.peer("berkeleydb", berkeleydb::version(), "one lock_vec to lock, and one to release");
    #[cfg(not(berkeleydb))]
    plan.missing_peer("berkeleydb", "sudo apt-get install g++ libdb-dev");
    plan.peer(
        "lock-db",
        crate::versions::version("lock-db"),
        "never waits: a conflict ends the transaction",
    );
    declare_with(plan, &|case, workload| {
        #[cfg(berkeleydb)]
        enter::<berkeleydb::Environment>("berkeleydb", case, workload);
        enter::<LockDb>("lock-db", case, workload);
    });
}

fn enter<L: OtherLocks>(name: &str, case: &mut Case, workload: &Workload) {
    for partitions in PARTITIONS {
        case.arm(format!("peer:{name}:{partitions}-part"), workload.arm::<L>(partitions));
    }
}

struct LockDb(LockManager);

struct LockDbLocker<'a>(&'a LockManager, TxnId);

impl OtherLocks for LockDb {
    fn new(partitions: u32) -> Result<Self> {
        Ok(Self(LockManager::with_shards(partitions as usize)))
    }

    fn locker(&self, number: usize) -> Result<impl Locker> {
        Ok(LockDbLocker(&self.0, TxnId::new(number as u64)))
    }
}

impl Locker for LockDbLocker<'_> {
    fn lock(&mut self, request: &Request, _: bool) -> Result<bool> {
        let mode =
            if request.is_exclusive { LockMode::Exclusive } else { LockMode::IntentionShared };
        let mut objects = request.objects.iter().map(|&object| ResourceId::new(object));
        Ok(objects.all(|object| self.0.try_acquire(self.1, object, mode).is_ok()))
    }

    fn release_all(&mut self) -> Result<()> {
        self.0.release_all(self.1);
        Ok(())
    }
}
