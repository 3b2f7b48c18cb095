//! What a case does, and to which rows.

use std::time::Duration;

use crate::suites::hashidx::Preload;
use crate::suites::rows::Table;

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Transfers that do not sync.
    Transfer,
    /// Those, while another thread scans snapshots.
    BesideScan,
    /// Transfers that each wait for the disk.
    TransferSync,
    /// Lookups, as in the `hashidx` suite.
    Get,
    /// Those, through a snapshot.
    SnapshotGet,
    /// Filling an empty store in one transaction.
    Load,
}

/// The rows and sizes of all cases.
#[derive(Clone, Debug)]
pub(super) struct Inputs {
    pub accounts: Preload,
    /// How long the transfers go on.
    pub duration: Duration,
    pub looked_up: Preload,
    pub lookups: usize,
    pub loaded: Table,
}
