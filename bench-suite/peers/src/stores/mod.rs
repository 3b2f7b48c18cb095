//! Key-value stores beside `hashidx`.

mod fjall;
mod lmdb;
#[cfg(any(rocksdb, tkrzw))]
mod native;
mod redb;
#[cfg(feature = "rows")]
mod surrealkv;
mod traits;
#[cfg(feature = "txn")]
pub mod txn;

use dbparts_bench::harness::Plan;
use dbparts_bench::suites::hashidx::{Contender, declare_with};

use crate::versions::version;

#[cfg(rocksdb)]
const ROCKSDB_MODES: [(&str, native::Native); 3] = [
    ("peer:rocksdb:block-cache", native::ROCKSDB),
    ("peer:rocksdb:mapped", native::ROCKSDB_MAPPED),
    ("peer:rocksdb:plain-table", native::ROCKSDB_HASHED),
];

pub fn declare(plan: &mut Plan) {
    let lmdb_setup = "a writable map, or for Sync the better of that and writes; one read \
                      transaction a run; NO_SYNC unless Sync";
    plan.peer("lmdb", lmdb::version(), lmdb_setup);
    plan.peer("redb", version("redb"), "one read transaction a run; Durability::None unless Sync");
    let fjall_setup = "hashed data blocks, no compression; its journal is flushed by hand for \
                       Buffered, written for Written, and fdatasynced for Sync";
    plan.peer("fjall", version("fjall"), fjall_setup);
    #[allow(unused_mut, reason = "the native peers may be missing")]
    let mut peers = vec![
        Contender::new("peer:lmdb:write-map", lmdb::Lmdb { maps_writably: true }),
        Contender::new("peer:lmdb:writes", lmdb::Lmdb { maps_writably: false }),
        Contender::new("peer:redb", redb::Redb),
        Contender::new("peer:fjall", fjall::Fjall),
    ];

    #[cfg(rocksdb)]
    {
        let setup = "the best of its block cache and its two set-ups for memory; Bloom filters, no \
                     compression, MultiGet; its log is off for Buffered (disableWAL), written at \
                     each commit for Written, and synced for Sync";
        plan.peer("rocksdb", native::ROCKSDB.version(), setup);
        peers.extend(ROCKSDB_MODES.map(|(name, mode)| Contender::new(name, mode)));
    }
    #[cfg(not(rocksdb))]
    plan.missing_peer("rocksdb", "sudo apt-get install g++ librocksdb-dev");

    #[cfg(tkrzw)]
    {
        let setup = "HashDBM, mapped, with two buckets for each final row; it has no log and no \
                     atomic batch, and syncs the file for Sync";
        plan.peer("tkrzw", native::TKRZW.version(), setup);
        peers.push(Contender::new("peer:tkrzw", native::TKRZW));
    }
    #[cfg(not(tkrzw))]
    plan.missing_peer("tkrzw", "sudo apt-get install g++ libtkrzw-dev");

    declare_with(plan, &peers);
}

#[cfg(feature = "rows")]
pub fn declare_rows(plan: &mut Plan) {
    use dbparts_bench::suites::rows::{Contender, declare_with};

    plan.peer("lmdb", lmdb::version(), "NO_SYNC; the better of a writable map and writes");
    plan.peer("redb", version("redb"), "Durability::None");
    let setup = "hashed data blocks, no compression, large values apart";
    plan.peer("fjall", version("fjall"), setup);
    let setup =
        "4 KiB blocks, no compression, large values apart; the better of two tokio runtimes";
    plan.peer("surrealkv", version("surrealkv"), setup);
    #[allow(unused_mut, reason = "the native peer may be missing")]
    let mut peers = vec![
        Contender::new("peer:lmdb:write-map", lmdb::Lmdb { maps_writably: true }),
        Contender::new("peer:lmdb:writes", lmdb::Lmdb { maps_writably: false }),
        Contender::new("peer:redb", redb::Redb),
        Contender::new("peer:fjall", fjall::Fjall),
        Contender::new(
            "peer:surrealkv:multi-thread",
            surrealkv::SurrealKv { runs_on_callers: false },
        ),
        Contender::new(
            "peer:surrealkv:current-thread",
            surrealkv::SurrealKv { runs_on_callers: true },
        ),
    ];

    #[cfg(rocksdb)]
    {
        let setup = "its block cache, or if the data fits, the best of that and its two set-ups for \
                     memory; Bloom filters, no compression, MultiGet, large values apart, no log";
        plan.peer("rocksdb", native::ROCKSDB.version(), setup);
        peers.extend(ROCKSDB_MODES.map(|(name, mode)| Contender::new(name, mode)));
    }
    #[cfg(not(rocksdb))]
    plan.missing_peer("rocksdb", "sudo apt-get install g++ librocksdb-dev");

    declare_with(plan, &peers);
}
