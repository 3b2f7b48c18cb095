//! The benchmarks of `dbparts-bench`, with other projects' libraries beside the arms.

#[cfg(feature = "hashjoin")]
mod joins;
#[cfg(feature = "lockmgr")]
mod locks;
#[cfg(feature = "wal")]
mod logs;
#[cfg(feature = "buftable")]
mod maps;
#[cfg(feature = "pagecache")]
mod pools;
#[cfg(feature = "hashidx")]
mod stores;
mod versions;

use std::process::ExitCode;

use dbparts_bench::harness::Suite;
use dbparts_bench::suites;

fn main() -> ExitCode {
    let suites: Vec<_> = suites::ALL.iter().copied().map(with_peers).collect();
    dbparts_bench::main(&suites)
}

fn with_peers(suite: Suite) -> Suite {
    match suite.name() {
        #[cfg(feature = "buftable")]
        "buftable" => suite.with_peers(maps::declare),
        #[cfg(feature = "hashidx")]
        "hashidx" => suite.with_peers(stores::declare),
        #[cfg(feature = "hashjoin")]
        "hashjoin" => suite.with_peers(joins::declare),
        #[cfg(feature = "lockmgr")]
        "lockmgr" => suite.with_peers(locks::declare),
        #[cfg(feature = "pagecache")]
        "pagecache" => suite.with_peers(pools::declare),
        #[cfg(feature = "rows")]
        "rows" => suite.with_peers(stores::declare_rows),
        #[cfg(feature = "txn")]
        "txn" => suite.with_peers(stores::txn::declare),
        #[cfg(feature = "wal")]
        "wal" => suite.with_peers(logs::declare),
        _ => suite,
    }
}
