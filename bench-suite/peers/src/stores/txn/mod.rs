//! The stores' own transactions and snapshots.

mod fjall;
mod lmdb;
mod redb;
mod surrealkv;

use dbparts_bench::harness::Plan;
use dbparts_bench::suites::txn::{Contender, Work, declare_with};

use super::fjall::Fjall;
use super::lmdb::Lmdb;
use super::redb::Redb;
use super::surrealkv::SurrealKv;
use crate::versions::version;

/// An LSM store keeps a whole transaction in memory, and is not meant for one so large.
const LOAD: &[Work] = &[Work::Load];
/// For a second mode, which reads as the first does.
const LOAD_AND_READS: &[Work] = &[Work::Load, Work::Get, Work::SnapshotGet];

pub fn declare(plan: &mut Plan) {
    let setup = "one writer at a time; a writable map, or on the disk the better of that and writes; \
                 NO_SYNC unless Sync";
    plan.peer("lmdb", super::lmdb::version(), setup);
    plan.peer("redb", version("redb"), "one writer at a time; Durability::None unless Sync");
    let setup = "single-writer transactions; its journal is buffered unless Sync";
    plan.peer("fjall", version("fjall"), setup);
    let setup = "snapshot isolation, which is serializable where all that is read is written; \
                 the better of two tokio runtimes; Durability::Eventual unless Sync";
    plan.peer("surrealkv", version("surrealkv"), setup);
    let surrealkv = |runs_on_callers| SurrealKv { runs_on_callers };
    #[allow(unused_mut, reason = "the native peer may be missing")]
    let mut peers = vec![
        Contender::new("peer:lmdb:write-map", Lmdb { maps_writably: true }),
        Contender::new("peer:lmdb:writes", Lmdb { maps_writably: false }).skipping(&[
            Work::Transfer,
            Work::BesideScan,
            Work::Get,
            Work::SnapshotGet,
        ]),
        Contender::new("peer:redb", Redb),
        Contender::new("peer:fjall", Fjall).skipping(LOAD),
        Contender::new("peer:surrealkv:multi-thread", surrealkv(false)).skipping(LOAD),
        Contender::new("peer:surrealkv:current-thread", surrealkv(true)).skipping(LOAD_AND_READS),
    ];

    #[cfg(rocksdb)]
    {
        use super::native::txn::{OPTIMISTIC, PESSIMISTIC};

        let setup = "the better of its optimistic and pessimistic transactions, with \
                     GetForUpdate, on mapped files; no log unless Sync";
        plan.peer("rocksdb", OPTIMISTIC.version(), setup);
        peers.extend([
            Contender::new("peer:rocksdb:optimistic", OPTIMISTIC).skipping(LOAD),
            Contender::new("peer:rocksdb:pessimistic", PESSIMISTIC).skipping(LOAD_AND_READS),
        ]);
    }
    #[cfg(not(rocksdb))]
    plan.missing_peer("rocksdb", "sudo apt-get install g++ librocksdb-dev");

    declare_with(plan, &peers);
}
