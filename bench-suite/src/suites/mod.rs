//! The suites, each behind the cargo feature of its name.

#[cfg(feature = "buftable")]
pub mod buftable;
#[cfg(feature = "engine")]
pub mod engine;
#[cfg(feature = "hashidx")]
pub mod hashidx;
#[cfg(feature = "hashjoin")]
pub mod hashjoin;
#[cfg(feature = "lockmgr")]
pub mod lockmgr;
#[cfg(feature = "pagecache")]
pub mod pagecache;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "rows")]
pub mod rows;
#[cfg(feature = "sharing")]
pub mod sharing;
#[cfg(feature = "txn")]
pub mod txn;
#[cfg(feature = "wal")]
pub mod wal;

use crate::harness::Suite;

/// The suites of this build, in the order in which they run.
pub const ALL: &[Suite] = &[
    #[cfg(feature = "hashidx")]
    hashidx::SUITE,
    #[cfg(feature = "rows")]
    rows::SUITE,
    #[cfg(feature = "txn")]
    txn::SUITE,
    #[cfg(feature = "buftable")]
    buftable::SUITE,
    #[cfg(feature = "pagecache")]
    pagecache::SUITE,
    #[cfg(feature = "lockmgr")]
    lockmgr::SUITE,
    #[cfg(feature = "hashjoin")]
    hashjoin::SUITE,
    #[cfg(feature = "wal")]
    wal::SUITE,
    #[cfg(feature = "engine")]
    engine::SUITE,
    #[cfg(feature = "sharing")]
    sharing::SUITE,
    #[cfg(feature = "postgres")]
    postgres::SUITE,
];
