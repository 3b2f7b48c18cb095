//! The crates and arms that the commands go through.

/// The folders of the published crates. Each holds the package `dbparts-<folder>`.
pub const CRATES: [&str; 6] = ["pagecache", "buftable", "wal", "lockmgr", "hashjoin", "hashidx"];

pub const ARMS: [&str; 3] = ["baseline", "patched", "tuned"];
